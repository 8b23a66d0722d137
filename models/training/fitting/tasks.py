"""Fitting the streams side by side, with progress, and stopping them all at Ctrl-C."""

import threading
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import Modality

T = TypeVar("T")
Step = Callable[[str], None]
"""Called often during long work, with what is being done. It raises if the work must stop."""
STREAMS = {"audio": "Sound", "video": "Lips"}


class _StoppedError(Exception):
    pass


def side_by_side(threads: int, work: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
    """As `map`, for many short pieces of work. Ctrl-C drops those that have not begun."""
    with one_thread(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, *arguments))


class Tasks:
    def __init__(self, progress: Callable[[str], None], threads: int) -> None:
        self._progress, self._threads = progress, threads
        self._stop, self._doing = threading.Event(), dict[Modality, str]()

    def step(self, modality: Modality, doing: str) -> None:
        if self._stop.is_set():
            raise _StoppedError
        if self._doing.get(modality) != doing:
            self._doing[modality] = doing
            self._progress(f"{STREAMS[modality]}: {doing}")

    def run(
        self, work: Callable[..., T], modalities: Collection[Modality], *more: Iterable[Any]
    ) -> list[T]:
        each = max(self._threads // len(modalities), 1)
        pool = ThreadPoolExecutor(min(len(modalities), self._threads))
        with one_thread(), threadpool_limits(each), pool:
            try:
                return list(pool.map(work, modalities, *more))
            except BaseException:
                self._stop.set()
                raise
