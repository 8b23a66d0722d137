"""The supervising process's part: it keeps the journal, and keeps the page's process alive."""

import ctypes
import logging
import secrets
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from socket import create_server

from msgspec.structs import replace

from lipbus.launch.processes import PROCESSES, start
from lipbus.launch.running import Listing, watch
from lipbus.models.base.errors import fit_to_show
from lipbus.models.model import Model
from lipbus.monitor.journal import Ending, Heard, Journal, NoticeHandler
from lipbus.monitor.process import Job, serve
from lipbus.monitor.state import word_sources
from lipbus.monitor.streams import Layout
from lipbus.protocol.messages import Words

RESTART_EVERY_SECONDS = 1.0
FAREWELL_SECONDS = 1.5
"""The longest that the end of a run waits for open pages to hear of it."""

log = logging.getLogger("lipbus")


@contextmanager
def serving(listing: Listing, model: Model | None) -> Iterator[str]:
    """The page's address, which stays the same if its process has to be restarted."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lipbus-monitor-")))
        listener = stack.enter_context(create_server(("127.0.0.1", 0)))
        secret, pulse = secrets.token_urlsafe(12), PROCESSES.RawValue(ctypes.c_double)
        handler = NoticeHandler(Journal(folder))
        log.addHandler(handler)
        stack.callback(log.removeHandler, handler)
        stack.enter_context(Keeper(Job(listener, secret, folder, listing, Layout.of(model), pulse)))
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/{secret}/"


class Keeper:
    """A thread that goes on noting the words while the page's process is frozen or dead."""

    def __init__(self, job: Job) -> None:
        self._job, self._journal = job, Journal(job.folder)
        self._taps = watch(word_sources(job.listing.nodes))
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self._stop_at = float("inf")

    def __enter__(self) -> None:
        self._start()
        self._note()  # It opens the sockets, which a thread must not be doing as a node is forked.
        self._thread.start()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._stop_at = time.monotonic() + 0.1  # The last words may be on their way.
        self._thread.join()
        reason = fit_to_show(str(error)) if isinstance(error, Exception) else ""
        self._journal.write(Ending(error=reason))
        self._process.join(FAREWELL_SECONDS)
        self._process.kill()
        self._process.join()

    def _start(self) -> None:
        self._job.pulse.value = self._started = time.monotonic()
        self._process = start(serve, "monitor", self._job)

    def _note(self) -> None:
        _, message = next(self._taps) or (None, None)
        if isinstance(message, Words) and message.status != "partial":
            self._journal.write(Heard(words=replace(message, words=[])))

    def _keep(self) -> None:
        while (now := time.monotonic()) < self._stop_at:
            self._job.pulse.value = now
            if not self._process.is_alive() and now > self._started + RESTART_EVERY_SECONDS:
                log.warning("the monitor had stopped; starting it again")
                self._start()
            self._note()
        del self._taps  # Closes its sockets.
