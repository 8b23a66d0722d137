"""Progress on stderr: a bar on a terminal, and a few plain lines in a log."""

import logging
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
LOGGED_STEPS = 4

log = logging.getLogger("lipbus")


def counted(items: Iterable[T], total: int, doing: str) -> Iterator[T]:
    if total and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        # Without its refreshing thread, so that workers can be forked safely.
        yield from track(items, doing, total, auto_refresh=False, console=Console(stderr=True))
        return
    for done, item in enumerate(items, 1):
        if done == total or (total > 200 and done % -(-total // LOGGED_STEPS) == 0):
            log.info("%s: %d of %d", doing, done, total)
        yield item
