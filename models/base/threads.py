"""Keeps BLAS and OpenCV on one thread: on a tick's small arrays, more threads only spin."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import cv2
from threadpoolctl import ThreadpoolController


def cores() -> int:
    """How many this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@cache
def _pools() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _Limit:
    """The settings belong to the process, so only the last thread to leave puts them back."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.counts: dict[Callable[[int], object], int] = {}
        """Each library's setter, and the count that it had."""


_limit = _Limit()
# A child could otherwise inherit the lock from a thread that it does not have.
os.register_at_fork(after_in_child=lambda: setattr(_limit, "lock", threading.Lock()))


@contextmanager
def one_thread() -> Iterator[None]:
    """Any number of threads may be inside at once, and leave in any order."""
    with _limit.lock:
        for pool in _pools():
            if (count := pool.get_num_threads()) > 1:
                _limit.counts.setdefault(pool.set_num_threads, count)
                pool.set_num_threads(1)
        if (count := cv2.getNumThreads()) > 1:
            _limit.counts.setdefault(cv2.setNumThreads, count)
            cv2.setNumThreads(0)
        _limit.holders += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.holders -= 1
            while _limit.counts and not _limit.holders:
                set_count, count = _limit.counts.popitem()
                set_count(count)
