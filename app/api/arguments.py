"""Checking what a program hands to the API, so that whatever is wrong is an `InputError`."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lipbus.models.base.errors import InputError
from lipbus.models.language.grammar import Grammar
from lipbus.nodes.media.frames import check_rate, check_size

StrPath = str | os.PathLike[str]
MAX_CHANNELS = 64
LIKE_A_PATH = re.compile(r"^\S*$|[/\\]|\.[^\W\d]\w*$")
"""One word, or anything with a folder or an extension."""


@contextmanager
def reading() -> Iterator[None]:
    """A file that is missing or forbidden is bad input."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror or error}") from None


def checked_path(path: object, what: str) -> str:
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not name or "\0" in name:
        raise InputError(f"{what} is given by its path, not by {path!r:.60}")
    return name


def grammar_from(grammar: StrPath) -> Grammar:
    """The grammar in a file, or in the text itself."""
    if isinstance(grammar, str) and not os.path.exists(grammar):
        if "\n" in grammar or grammar.rstrip().endswith(";"):
            return Grammar(grammar)
        hint = "as the text of a grammar, it would end with a newline"
        if LIKE_A_PATH.search(grammar):
            raise InputError(f"there is no grammar file {grammar!r}; {hint}")
        logging.getLogger("lipbus").warning(
            "there is no file %r, so that is taken for the only phrase; %s", grammar, hint
        )
        return Grammar(grammar)
    with reading():
        return Grammar.read(Path(checked_path(grammar, "a grammar file")))


def checked_rate(rate: object) -> int:
    if not isinstance(rate, Real):
        raise InputError(f"a sample rate is a number, not {rate!r:.60}")
    check_rate(float(rate), "feed_sound")
    return int(float(rate))


def checked_time(seconds: object) -> int:
    """In nanoseconds."""
    if not isinstance(seconds, Real) or not abs(float(seconds)) < 4e9:
        raise InputError(f"{seconds!r:.60} is not a time in seconds")
    return round(float(seconds) * 1e9)


def checked_channels(samples: object) -> NDArray[Any]:
    """One row a channel."""
    array = _array(samples)
    if array.dtype.kind in "fiu" and array.ndim == 1:
        return array[None]
    if array.dtype.kind in "fiu" and array.ndim == 2 and 0 < array.shape[1] <= MAX_CHANNELS:
        return array.T
    raise InputError(
        "sound is 16-bit bytes or an array of numbers: samples, or samples by channels"
    )


def checked_picture(picture: object) -> NDArray[np.uint8]:
    array = _array(picture)
    has_shape = array.ndim >= 2 and array.shape[2:] in ((), (1,), (3,), (4,))
    if array.dtype != np.uint8 or not has_shape or not array.size:
        raise InputError("a picture is a uint8 array: rows by columns, then 1, 3 or 4 channels")
    check_size(array.shape[1], array.shape[0], "feed_picture")
    return array


def _array(value: object) -> NDArray[Any]:
    with suppress(ValueError, TypeError):
        return np.asarray(value)
    return np.array(None)
