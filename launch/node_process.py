"""One node's process, as the supervisor sees it: started, watched, restarted and ended."""

import logging
import time
from collections import deque
from typing import Any

from lipbus.launch.graph import LONG_WORK_SECONDS, Member
from lipbus.launch.node_main import CANNOT_WORK, Job, last_words, pack, run_node
from lipbus.launch.processes import PROCESSES, start
from lipbus.models.base.errors import GraphError
from lipbus.nodes.vitals import Vitals

MAX_RESTARTS, RESTART_WINDOW_SECONDS = 5, 60
FIRST_BACK_OFF_SECONDS = 0.1

log = logging.getLogger("lipbus")


class NodeProcess:
    def __init__(self, member: Member, job: Job) -> None:
        self.member, self.finished, self.restarts = member, False, 0
        self.vitals: Vitals = PROCESSES.RawValue(Vitals)
        self._job = job
        self._last_words = last_words(job.context.scratch, member.name)
        self._process: Any = None
        self._start_at = 0.0
        self._failures: deque[float] = deque(maxlen=MAX_RESTARTS + 1)
        self._pulses, self._silent_seconds = 0, 0.0
        self._lost_commands = ""

    @property
    def pid(self) -> int | None:
        return self._process and self._process.pid  # type: ignore[no-any-return]

    def why_commands_may_be_lost(self) -> str:
        """Empty if none can be. Ask once the process has ended."""
        if self._lost_commands:
            return self._lost_commands
        if self.vitals.missed_words:
            return "missed some words"
        return "was stopped before it had dealt with them" if self.vitals.may_hold_commands else ""

    def tend(self, seconds: float) -> None:
        """Start the node if that is due, and deal with its end. `seconds` have passed."""
        if self.finished:
            return
        vitals, name = self.vitals, self.member.name
        if self._process is None:
            if time.monotonic() >= self._start_at:
                vitals.is_preparing, self._silent_seconds = True, 0
                scratch = self._job.context.scratch
                self._process = start(run_node, name, pack(self._job), name, scratch, vitals)
            return
        limit = max(self.member.hang_seconds, LONG_WORK_SECONDS if vitals.is_preparing else 0)
        self._silent_seconds = (
            self._silent_seconds + seconds if vitals.pulses == self._pulses else 0
        )
        self._pulses = vitals.pulses
        status = self._process.exitcode
        if status == 0:
            self.finished = True
        elif status is not None or self._silent_seconds > limit:
            self._fail(status, f"hung for {limit:g} s")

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
        if self.vitals.may_hold_commands:
            self._lost_commands = reason
            log.error("commands for %s are lost until it is back", self.member.name)
        self._start_at = now + FIRST_BACK_OFF_SECONDS * 2 ** (recent - 1)
        self._job.context.is_restart = True
        self.restarts += 1

    def renew(self, job: Job) -> None:
        """Start it again with another job. That is no failure."""
        if not self.finished:
            self.kill()
            self._job, job.context.is_restart = job, True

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
