"""A grammar's text together with the files that it draws on, so that it can travel alone."""

import re
from collections.abc import Sequence
from pathlib import Path

from lipbus.models.base.errors import InputError
from lipbus.models.base.text import read_text, spellings_in

MAX_GRAMMAR_CHARACTERS = 4_000_000
MARKER = "#lipbus-included-file "
"""Starts the line that comes before each included file's text, and names the file."""


class Sources:
    """Files come from the end of `text`, or else from `folder`. With no folder, none is read."""

    def __init__(self, text: str, folder: Path | None) -> None:
        self.text, self._folder = "", folder
        self._append(text)
        self.main, *rest = re.split(f"\n{MARKER}(.*)\n", text.removeprefix("\ufeff"))
        self._files = dict(zip(rest[::2], rest[1::2], strict=True))
        self.spellings = spellings_in(self.main)

    def find(self, names: Sequence[str]) -> tuple[str, str]:
        """The name and text of the first of these files that there is."""
        for name in names:
            if name in self._files:
                return name, self._files[name]
            if self._folder and len(name) < 255 and (self._folder / name).is_file():
                text = self._files[name] = read_text(self._folder / name)
                if MARKER in text:
                    raise InputError(f"{name} has included files of its own")
                self._append(f"\n{MARKER}{name}\n{text}")
                return name, text
        if self._folder is None:
            raise InputError(f"it needs {names[0]}, but a grammar given as text reads no files")
        raise InputError(f"there is no file {names[0]} beside the grammar")

    def _append(self, text: str) -> None:
        self.text += text
        if len(self.text) > MAX_GRAMMAR_CHARACTERS:
            raise InputError(f"over the limit of {MAX_GRAMMAR_CHARACTERS:,} characters")
