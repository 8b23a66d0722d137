"""Reads a device from a thread, because a driver's call can block for many seconds."""

import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import TypeVar

Piece = TypeVar("Piece")
WAIT_SECONDS = 0.1
STUCK_SECONDS = 60
"""Longer than any driver's own timeout. Only a new process gets out of such a call."""


def in_background(pieces: Generator[Piece, None, None]) -> Iterator[Piece | None]:
    """The pieces, with None ten times a second while there are none. Errors come through."""
    handed: queue.Queue[Piece | Exception] = queue.Queue(2)
    is_unwanted = threading.Event()

    def hand(item: Piece | Exception) -> bool:
        while not is_unwanted.is_set():
            with suppress(queue.Full):
                handed.put(item, timeout=WAIT_SECONDS)
                return True
        return False

    def read() -> None:
        try:
            with closing(pieces):
                for piece in pieces:
                    if not hand(piece):
                        return
        except Exception as error:
            hand(error)

    reader, waits = threading.Thread(target=read, daemon=True), 0
    reader.start()
    try:
        while reader.is_alive() or not handed.empty():
            try:
                item, waits = handed.get(timeout=WAIT_SECONDS), 0
            except queue.Empty:
                waits += 1
                if waits * WAIT_SECONDS > STUCK_SECONDS:
                    raise RuntimeError(f"no answer from the driver in {STUCK_SECONDS} s") from None
                yield None
                continue
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        is_unwanted.set()
        reader.join(3 * WAIT_SECONDS)
