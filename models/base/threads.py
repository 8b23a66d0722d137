"""Keeps BLAS and OpenCV on one thread: on a tick's small arrays, more threads only spin."""

import os
import sys
from collections.abc import Iterator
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


@contextmanager
def one_thread() -> Iterator[None]:
    busy = [(pool, count) for pool in _pools() if (count := pool.get_num_threads()) > 1]
    opencv = cv2.getNumThreads()
    for pool, _ in busy:
        pool.set_num_threads(1)
    if opencv > 1:
        cv2.setNumThreads(0)
    try:
        yield
    finally:
        for pool, count in busy:
            pool.set_num_threads(count)
        if opencv > 1:
            cv2.setNumThreads(opencv)
