"""One node in its own process, seen from inside and from the supervisor."""

import contextlib
import logging
import os
import shutil
import signal
import sys
import threading
import time
import traceback
from collections import deque
from pathlib import Path
from typing import Any

from lipbus.launch.graph import Member
from lipbus.launch.processes import PROCESSES, name_this_process, wait_for_orphanhood
from lipbus.models.base.errors import GraphError, InputError
from lipbus.models.base.threads import one_thread
from lipbus.nodes.loop import Links, Loop, StopRequested
from lipbus.nodes.node import Context
from lipbus.protocol.clocks import RemoteClock
from lipbus.protocol.errors import RecordingError
from lipbus.protocol.sockets import Endpoint, Sockets

CANNOT_WORK = 2
"""The exit status of a node that no restart would help."""
MAX_RESTARTS, RESTART_WINDOW_SECONDS = 5, 60
FIRST_BACK_OFF_SECONDS = 0.1
PULSES, STARTED_NS = 0, 1

log = logging.getLogger("lipbus")


class NodeProcess:
    def __init__(
        self, member: Member, context: Context, links: Links, followed_clock: Endpoint | None
    ) -> None:
        self.member, self.finished, self.restarts = member, False, 0
        self._context = context
        self._shared = PROCESSES.RawArray("q", 2)
        self._arguments = (member, context, links, followed_clock, self._shared, os.getpid())
        self._last_words = _last_words(context)
        self._process: Any = None
        self._start_at = 0.0
        self._failures: deque[float] = deque(maxlen=MAX_RESTARTS + 1)
        self._pulses, self._silent_seconds = 0, 0.0

    @property
    def pid(self) -> int | None:
        return self._process and self._process.pid  # type: ignore[no-any-return]

    @property
    def is_ready(self) -> bool:
        return bool(self._shared[STARTED_NS])

    def tend(self, seconds: float, hang_seconds: float) -> None:
        """Start the node if that is due, and deal with its end. `seconds` have passed."""
        if self.finished:
            return
        if self._process is None:
            if time.monotonic() >= self._start_at:
                self._process = PROCESSES.Process(
                    target=_run, args=self._arguments, name=self.member.name
                )
                self._process.start()
                self._silent_seconds = 0
            return
        is_silent = self._shared[PULSES] == self._pulses
        self._pulses = self._shared[PULSES]
        self._silent_seconds = (self._silent_seconds + seconds) * is_silent
        status = self._process.exitcode
        if status == 0:
            self.finished = True
        elif status is not None or self._silent_seconds > hang_seconds:
            self._fail(status, f"hung for {hang_seconds:g} s")

    def _fail(self, status: int | None, reason: str) -> None:
        self.kill()
        if status is not None:
            reason = f"was ended by signal {-status}" if status < 0 else f"exited with {status}"
        if self._last_words.exists():
            reason = self._last_words.read_text(encoding="utf-8")
            self._last_words.unlink()
        if status == CANNOT_WORK:
            raise GraphError(f"{self.member.name}: {reason}")
        now = time.monotonic()
        self._failures.append(now)
        recent = sum(now - failure < RESTART_WINDOW_SECONDS for failure in self._failures)
        if recent > MAX_RESTARTS:
            raise GraphError(
                f"giving up on {self.member.name}, which failed {recent} times in "
                f"{RESTART_WINDOW_SECONDS} s; the last time it {reason}"
            )
        log.warning("%s %s; restarting it", self.member.name, reason)
        self._start_at = now + FIRST_BACK_OFF_SECONDS * 2 ** (recent - 1)
        self._context.is_restart = True
        self.restarts += 1

    def ask_to_stop(self) -> None:
        if self._process is not None:
            self._process.terminate()

    def kill(self, grace_seconds: float = 0) -> None:
        if self._process is not None:
            self._process.join(max(grace_seconds, 0))
            self._process.kill()
            self._process.join()
            self._process.close()
            self._process = None


def _last_words(context: Context) -> Path:
    return context.scratch / f"{context.name}.error"


def _die_with(supervisor: int, scratch: Path) -> None:
    wait_for_orphanhood(supervisor)
    os.kill(os.getpid(), signal.SIGTERM)
    shutil.rmtree(scratch, ignore_errors=True)
    time.sleep(1)
    os._exit(1)


def _run(
    member: Member,
    context: Context,
    links: Links,
    followed_clock: Endpoint | None,
    shared: Any,
    supervisor: int,
) -> None:
    stop = threading.Event()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The supervisor ends the nodes in order.
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    threading.Thread(target=_die_with, args=[supervisor, context.scratch], daemon=True).start()
    name_this_process(member.name)
    log.addFilter(lambda record: vars(record).update(msg=f"{member.name}: {record.msg}") or True)
    if followed_clock:
        context.clock = RemoteClock(followed_clock)

    def pulse() -> None:
        shared[PULSES] += 1
        if stop.is_set():
            raise StopRequested

    def on_ready() -> None:
        context.started_ns = shared[STARTED_NS] = shared[STARTED_NS] or time.monotonic_ns()

    status, reason = 0, ""
    try:
        with Sockets() as sockets, one_thread():
            Loop(member.node, context, links, sockets, pulse).run(on_ready)
    except StopRequested:
        status, reason = 1, "was asked to stop"
    except (InputError, RecordingError, OSError) as error:
        status, reason = CANNOT_WORK, str(error)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}, line {place.lineno}"
        status, reason = 1, f"crashed with {type(error).__name__}: {error} ({where})"
    if reason:
        with contextlib.suppress(OSError):
            _last_words(context).write_text(reason, encoding="utf-8", errors="replace")
    sys.exit(status)
