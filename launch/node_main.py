"""What runs inside a node's process."""

import contextlib
import logging
import os
import pickle
import shutil
import signal
import sys
import threading
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

from lipbus.launch.kinds import LOADED_FILES, load_file
from lipbus.launch.processes import START_METHOD, become_child
from lipbus.models.base.errors import InputError
from lipbus.models.base.threads import one_thread
from lipbus.nodes.loop import Links, Loop, StopRequested
from lipbus.nodes.node import Context, Node
from lipbus.nodes.vitals import Vitals
from lipbus.protocol.clocks import RemoteClock
from lipbus.protocol.errors import OtherModelError, RecordingError
from lipbus.protocol.sockets import Endpoint, Sockets

CANNOT_WORK = 2
"""The exit status of a node that no restart would help."""

log = logging.getLogger("lipbus")


@dataclass
class Job:
    node: Node
    context: Context
    links: Links
    followed_clock: Endpoint | None


def pack(job: Job) -> Job | Path:
    """A forked child has the job already. Any other reads it from the graph's private folder.

    As an argument it would fill a pipe, and hold up the supervisor until the child had read it.
    """
    if START_METHOD == "fork":
        return job
    path = job.context.scratch / f"{job.context.name}.job"
    with path.open("wb") as file:
        pickle.dump(list(LOADED_FILES), file)
        pickle.dump(job, file)
    return path


def _unpack(packed: Job | Path) -> Job:
    if isinstance(packed, Job):
        return packed
    with packed.open("rb") as file:
        for path in pickle.load(file):  # Users' classes must exist before they are unpickled.
            load_file(path)
        job: Job = pickle.load(file)
    job.node.check(job.context)  # Only a node's settings are pickled, not what `check` made.
    return job


def last_words(scratch: Path, name: str) -> Path:
    """Where a node that fails leaves its reason."""
    return scratch / f"{name}.error"


def run_node(packed: Job | Path, name: str, scratch: Path, vitals: Vitals) -> None:
    stop = threading.Event()

    def clear_up() -> None:
        os.kill(os.getpid(), signal.SIGTERM)
        shutil.rmtree(scratch, ignore_errors=True)
        time.sleep(1)

    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    become_child(name, clear_up)
    log.addFilter(lambda record: vars(record).update(msg=f"{name}: {record.msg}") or True)
    status, reason = 0, ""
    try:
        job = _unpack(packed)
        if job.followed_clock:
            job.context.clock = RemoteClock(job.followed_clock)
        with Sockets() as sockets, one_thread():
            Loop(job.node, job.context, job.links, sockets, vitals, stop).run()
    except StopRequested:
        status, reason = 1, "was asked to stop"
    except (InputError, RecordingError, OtherModelError, OSError) as error:
        status, reason = CANNOT_WORK, str(error)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        where = f"{Path(place.filename).name}, line {place.lineno}"
        status, reason = 1, f"crashed with {type(error).__name__}: {error} ({where})"
    if reason:
        with contextlib.suppress(OSError):
            last_words(scratch, name).write_text(reason, encoding="utf-8", errors="replace")
    sys.exit(status)
