"""How child processes start, which signals end a program, and how a child follows its parent."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

from lipbus.launch.logs import log_to_stderr

# Forked children start at once, and share the libraries and the model in memory. A program that
# has chosen with `multiprocessing.set_start_method` gets its choice.
START_METHOD = multiprocessing.get_start_method(allow_none=True) or (
    "fork" if sys.platform == "linux" else "spawn"
)
PROCESSES: Any = multiprocessing.get_context(START_METHOD)
FROM_TERMINAL = (signal.SIGINT, signal.SIGHUP)
"""These reach every process of the group at once."""


def start(target: Callable[..., None], name: str, *arguments: object) -> Any:
    """A child that only its parent ends. `target` must begin with `become_child`."""
    if START_METHOD != "fork":
        resource_tracker.ensure_running()  # Starting it would undo the mask.
    process = PROCESSES.Process(target=target, args=arguments, name=name)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, FROM_TERMINAL)
    try:
        process.start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return process


def become_child(name: str, when_orphaned: Callable[[], object] = lambda: None) -> None:
    for number in FROM_TERMINAL:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":  # So that `ps` and `top` can tell the children apart.
        Path("/proc/self/comm").write_text(name, encoding="utf-8")
    follow_parent(when_orphaned)


def follow_parent(when_orphaned: Callable[[], object] = lambda: None) -> None:
    """Log as the parent does, and exit once it is gone."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, FROM_TERMINAL)
    if START_METHOD != "fork":
        log_to_stderr()
    parent = multiprocessing.parent_process()
    assert parent is not None

    def leave() -> None:
        if START_METHOD == "fork":  # Younger siblings hold open the pipe that `join` watches.
            while os.getppid() == parent.pid:
                time.sleep(0.5)
        else:
            parent.join()
        when_orphaned()
        os._exit(1)

    threading.Thread(target=leave, daemon=True).start()


@contextmanager
def on_ending_signals(act: Callable[[int], object]) -> Iterator[None]:
    """Call `act` with the number of a Ctrl-C, a SIGTERM or a hang-up, unless under `nohup`."""
    with ExitStack() as handlers:
        for number in (*FROM_TERMINAL, signal.SIGTERM):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                previous = signal.signal(number, lambda number, _: act(number))
                handlers.callback(signal.signal, number, previous)
        yield
