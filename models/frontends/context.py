"""The ticks around the one being classified, as one long vector."""

from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from lipbus.models.base.arrays import Flags, Floats, Ints, Stored, product

Tap = Annotated[int, Meta(gt=-100, lt=100)]
TRUSTED_TICKS = 10


class Context(Struct, frozen=True, dict=True):
    taps: Annotated[list[Tap], Meta(min_length=1)]
    """The ticks that are looked at, in order, relative to the one being classified."""
    memory: Annotated[int, Meta(ge=0)] = 0
    """The time constant, in ticks, of a running mean that is taken off; with 0 it never moves."""
    typical: Stored = field(default_factory=lambda: np.zeros(0, np.float32))
    """Where the running mean starts: one value a feature."""
    trusted_ticks: Annotated[int, Meta(ge=0)] = TRUSTED_TICKS
    """How many ticks of evidence `typical` counts for at the start of a stream."""
    levelled: bool = False
    """Whether to divide by the first feature's size over the taps, which takes out the gain."""
    reduction: Stored | None = None
    """Features by principal components, applied to each tick."""
    mixing: Stored | None = None
    """Rows of weights over the taps, for differences between ticks."""

    def __post_init__(self) -> None:
        if self.taps != sorted(self.taps):
            raise ValueError("the taps are out of order")

    @property
    def span(self) -> int:
        return self.taps[-1] - self.taps[0] + 1

    @property
    def width(self) -> int:
        """The length of one of `rows`."""
        n_features = len(self.typical) if self.reduction is None else self.reduction.shape[1]
        return n_features + (1 if self.levelled else 0)

    def rows(self, features: Floats, present: Flags, mean: "RunningMean") -> Floats:
        """What is kept of consecutive ticks: ticks by `width`, with zeros for missing ones."""
        if np.count_nonzero(present) < len(present):
            gapped = np.zeros((len(present), self.width), np.float32)
            gapped[present] = self.rows(features[present], present[present], mean)
            return gapped
        features = features.astype(np.float32)
        rows: Floats = features - mean.follow(features)
        if self.reduction is not None:
            rows = product(rows, self.reduction)
        return np.concatenate((rows, features[:, :1] ** 3), axis=1) if self.levelled else rows

    @cached_property
    def _taps(self) -> Ints:
        return np.array(self.taps)

    def stacked(self, rows: Floats, positions: Ints) -> Floats:
        """One vector for each position in `rows`."""
        tapped = rows.take(positions[:, None] + self._taps, axis=0)
        if self.levelled:
            level = np.cbrt(np.abs(tapped[:, :, -1].sum(axis=1)) / len(self.taps)) + 1e-6
            tapped = tapped[:, :, :-1] / level[:, None, None]
        if self.mixing is not None:
            tapped = self.mixing @ tapped
        return tapped.reshape(len(tapped), tapped.shape[1] * tapped.shape[2])


class RunningMean:
    """With `settled`, it starts as though the features had long stood at those values."""

    def __init__(self, context: Context, settled: Floats | None = None) -> None:
        self._memory = context.memory
        self._mean = context.typical if settled is None else settled
        self._ticks = context.trusted_ticks if settled is None else context.memory

    def follow(self, features: Floats) -> Floats:
        """The mean as it stands after each of the rows."""
        if not self._memory:
            return self._mean
        means = np.empty_like(features)
        for index in range(len(features)):
            self._ticks = min(self._ticks + 1, self._memory)
            means[index] = self._mean = self._mean + (features[index] - self._mean) / self._ticks
        return means
