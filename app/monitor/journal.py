"""What has happened in a run, in a private file, so that it outlasts the page's process.

Writing never waits for the reader, and any process may write.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from lipbus.models.base.errors import fit_to_show
from lipbus.protocol.messages import Words

MAX_FILE_BYTES = 4_000_000


class Happening(msgspec.Struct, kw_only=True, tag=str.lower):
    time: float = msgspec.field(default_factory=time.time)
    """Unix time."""


class Heard(Happening, kw_only=True):
    words: Words
    """A final or a rejection."""


class Notice(Happening, kw_only=True):
    text: str


class Ending(Happening, kw_only=True):
    error: str = ""
    """Why the run failed, if it did."""


Entry = Heard | Notice | Ending
_decoder = msgspec.json.Decoder(Entry)


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path, self._older = folder / "journal", folder / "older-journal"

    def write(self, entry: Entry) -> None:
        with suppress(OSError), self._path.open("ab", buffering=0) as file:
            file.write(msgspec.json.encode(entry) + b"\n")

    def follow(self) -> Iterator[list[Entry]]:
        """All that is kept, and then each time what is new. It keeps the files to their limit."""
        with suppress(FileNotFoundError), self._older.open("rb") as older:
            yield _read(older)
        while True:
            self._path.touch()
            with self._path.open("rb") as file:
                while file.tell() < MAX_FILE_BYTES:
                    yield _read(file)
                self._path.replace(self._older)
                yield []  # A writer may have it open still.
                yield _read(file)


def _read(file: BinaryIO) -> list[Entry]:
    *lines, unfinished = file.read().split(b"\n")
    file.seek(file.tell() - len(unfinished))
    entries = []
    for line in lines:
        with suppress(msgspec.DecodeError):  # A full disk cuts lines short.
            entries.append(_decoder.decode(line))
    return entries


class NoticeHandler(logging.Handler):
    """Copies warnings and errors into the journal. Nodes that are forked inherit it."""

    def __init__(self, journal: Journal) -> None:
        super().__init__(logging.WARNING)
        self._journal = journal

    def emit(self, record: logging.LogRecord) -> None:
        self._journal.write(Notice(text=fit_to_show(record.getMessage())))
