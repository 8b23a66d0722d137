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
TILE_ROWS, PANEL_SIZE = 4, 250_000
"""OpenBLAS multiplies so many rows by a matrix of up to so many numbers without copying it."""


def product(rows: Floats, matrix: Floats) -> Floats:
    """A stream's rows are multiplied in tiles of one size, since BLAS rounds by their number."""
    (count, depth), width = rows.shape, matrix.shape[1]
    if count > STREAM_TICKS or not matrix.size:
        return rows @ matrix
    tiles = np.zeros((-(-count // TILE_ROWS), TILE_ROWS, depth), rows.dtype)
    tiles.reshape(-1, depth)[:count] = rows
    step = max(PANEL_SIZE // width, 1)
    total: Floats = tiles[..., :step] @ matrix[:step]
    for start in range(step, depth, step):
        total += tiles[..., start : start + step] @ matrix[start : start + step]
    return total.reshape(-1, width)[:count]


def storable(array: Floats) -> Floats:
    """Rounded to what half precision holds, which halves its size in the model file."""
    return array.astype(np.float16).astype(np.float32)
