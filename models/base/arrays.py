"""Array types shared by every stage."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Picture = NDArray[Any]
"""A grey picture, rows by columns, with values from 0 to 255."""
Stored = np.ndarray[Any, Any]
"""An array field of a model, which the model file keeps as a member of its own."""
STREAM_TICKS = 64
"""The most ticks that a stream is classified in at once. Training takes more."""


def product(rows: Floats, matrix: Floats) -> Floats:
    """A stream's rows are multiplied one by one, since BLAS rounds by how many there are."""
    return rows @ matrix if len(rows) > STREAM_TICKS else (rows[:, None] @ matrix)[:, 0]


def storable(array: Floats) -> Floats:
    """Rounded to what half precision holds, which halves its size in the model file."""
    return array.astype(np.float16).astype(np.float32)
