"""Spreading independent jobs over this machine's cores, or over a Ray cluster."""

import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import partial
from typing import TypeVar

from lipbus.launch.processes import PROCESSES, follow_parent
from lipbus.models.base.errors import GraphError
from lipbus.models.base.threads import cores, one_thread

Job = TypeVar("Job")
Result = TypeVar("Result")

_work: Callable[..., object]


def spread(
    work: Callable[[Job], Result], jobs: Sequence[Job], ray_address: str | None = None
) -> Iterator[Result]:
    """Each job's result, in order. `work` reaches each worker once, with whatever it holds."""
    if ray_address:
        from lipbus.launch.ray_cluster import spread_over_ray

        yield from spread_over_ray(partial(_on_one_thread, work), jobs, ray_address)
        return
    count = min(cores(), len(jobs))
    if count < 2:
        yield from map(partial(_on_one_thread, work), jobs)
        return
    pool = ProcessPoolExecutor(count, PROCESSES, _begin, (work,))
    try:
        yield from pool.map(_do, jobs)  # type: ignore[misc]
    except BrokenExecutor:
        raise GraphError("a worker process died; the machine may be out of memory") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _on_one_thread(work: Callable[[Job], Result], job: Job) -> Result:
    with one_thread():
        return work(job)


def _begin(work: Callable[..., object]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    follow_parent()


def _do(job: object) -> object:
    return _on_one_thread(_work, job)
