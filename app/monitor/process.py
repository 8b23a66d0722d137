"""The page's own process. It has a low priority and reads only taps, so it holds nothing back."""

import ctypes
import os
import shutil
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from socket import socket

from lipbus.launch.processes import become_child
from lipbus.launch.running import ListedNode, Listing, watch
from lipbus.monitor.controls import Controls
from lipbus.monitor.health import CAPTURED
from lipbus.monitor.journal import Journal
from lipbus.monitor.state import State
from lipbus.monitor.streams import Layout
from lipbus.monitor.web import Site
from lipbus.protocol.errors import MalformedFrameError
from lipbus.protocol.messages import Message

READ_EVERY_SECONDS = 0.05
LAST_LOOK_SECONDS = 0.5


@dataclass
class Job:
    listener: socket
    secret: str
    folder: Path
    """Private, and there for as long as the run lasts."""
    listing: Listing
    layout: Layout
    pulse: ctypes.c_double
    """Shared memory: `time.monotonic()` when the supervising process last ran."""


def serve(job: Job) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    become_child("monitor", lambda: shutil.rmtree(job.folder, ignore_errors=True))
    os.nice(5)
    state = State(job.listing.nodes, job.layout, job.pulse)
    news, taps = Journal(job.folder).follow(), _taps(job.listing.nodes)
    Site(job.listener, job.secret, state, Controls(job.listing, job.folder)).start()
    while not state.ending:
        state.add_entries(next(news))
        due = time.monotonic() + READ_EVERY_SECONDS
        while time.monotonic() < due:
            if seen := next(taps):
                state.add_message(*seen)
    if state.is_watched:
        time.sleep(LAST_LOOK_SECONDS)


def _taps(nodes: list[ListedNode]) -> Iterator[tuple[ListedNode, Message] | None]:
    while True:
        with suppress(MalformedFrameError):  # A user's own node may publish anything.
            yield from watch(nodes, statuses_only=CAPTURED)
        yield None
