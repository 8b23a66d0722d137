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


def storable(array: Floats) -> Floats:
    """Rounded to what half precision holds, which halves its size in the model file."""
    return array.astype(np.float16).astype(np.float32)
