"""A context that takes out what is personal in a mouth: its look, and its range of motion."""

from typing import Annotated, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import asdict

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.frontends.context import Context

MEMORY = 45
"""Ticks: longer than a word, so that the mean is the mouth's look and not its present shape."""


class ScaledContext(Context, kw_only=True, frozen=True):
    """Each long vector is divided by its root mean square."""

    floor: Annotated[float, Meta(gt=0)]
    """Added to that in quadrature, so that a still face stays near zero."""

    @classmethod
    def of(cls, plain: Context, floor: float) -> Self:
        """Its running mean starts from the stream's first picture, not from other people's."""
        fields = asdict(plain)
        fields.update(memory=MEMORY, trusted_ticks=0)
        return cls(**fields, floor=floor)

    def stacked(self, rows: Floats, positions: Ints) -> Floats:
        stacked = super().stacked(rows, positions)
        stacked /= np.sqrt(mean_squares(stacked) + self.floor**2)[:, None]
        return stacked


def mean_squares(rows: Floats) -> Floats:
    means: Floats = np.einsum("ij,ij->i", rows, rows) / rows.shape[1]
    return means
