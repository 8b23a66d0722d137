"""A stream's features around a tick, as the short vector that a kernel compares."""

import numpy as np
from msgspec import Struct

from lipbus.models.base.arrays import Floats, Stored
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Features, Modality

TRUSTED_TICKS = 10
"""How many ticks of evidence the typical features count for at the start of a stream."""


class Front(Struct):
    modality: Modality
    size: int
    """Features a tick."""
    taps: list[int]
    """The ticks that are looked at, relative to the one being classified."""
    memory: int = 0
    """The time constant, in ticks, of a running mean that is taken off; with 0 it never moves."""
    typical: Stored | None = None
    """Where the running mean starts. Without it, at the first tick."""
    levelled: bool = False
    """Whether to divide by the first feature's size over the taps, which takes out the gain."""
    reduction: Stored | None = None
    """Principal components, applied to each tick."""
    mixing: Stored | None = None
    """Rows of weights over the taps, for differences between ticks."""
    centre: Stored | None = None
    projection: Stored | None = None
    """A matrix, or one scale a feature."""

    @property
    def span(self) -> int:
        return self.taps[-1] - self.taps[0] + 1

    @property
    def width(self) -> int:
        """The length of a row of `History`."""
        return (self.size if self.reduction is None else self.reduction.shape[1]) + self.levelled

    def features_of(self, tick: Features) -> Floats | None:
        features = tick.sound if self.modality == "audio" else tick.lips
        if features is not None and len(features) != self.size:
            raise InputError(f"the model takes {self.size} features a tick, not {len(features)}")
        return features

    def rows(self, features: Floats, means: Floats) -> Floats:
        """What is remembered of each tick. A missing tick is a row of zeros."""
        rows = features - means
        if self.reduction is not None:
            rows = rows @ self.reduction
        if self.levelled:
            rows = np.concatenate((rows, features[..., :1] ** 3), axis=-1)
        return rows

    def stacked(self, tapped: Floats) -> Floats:
        """Ticks by taps by rows, as one long vector a tick."""
        if self.levelled:
            level = np.cbrt(np.abs(tapped[:, :, -1].sum(axis=1)) / len(self.taps)) + 1e-6
            tapped = tapped[:, :, :-1] / level[:, None, None]
        if self.mixing is not None:
            tapped = self.mixing @ tapped
        return tapped.reshape(len(tapped), -1)

    def project(self, stacked: Floats) -> Floats:
        assert self.centre is not None
        assert self.projection is not None
        centred = stacked - self.centre
        return centred @ self.projection if self.projection.ndim == 2 else centred * self.projection


class RunningMean:
    """`start` and `ticks` give it a past: a mean, and how many ticks went into that."""

    def __init__(
        self, front: Front, start: Floats | None = None, ticks: int = TRUSTED_TICKS
    ) -> None:
        self._memory = front.memory
        self._mean = front.typical if start is None else start
        self._ticks = front.memory if self._mean is None else ticks

    def update(self, features: Floats) -> Floats:
        if self._mean is None:
            self._mean = features
        if not self._memory:
            return self._mean
        self._ticks = min(self._ticks + 1, self._memory)
        self._mean = self._mean + (features - self._mean) / self._ticks
        return self._mean


class History:
    """The rows that a front's taps reach, for one stream."""

    def __init__(self, front: Front, ahead: int) -> None:
        self._front, self._mean = front, RunningMean(front)
        self._rows = np.zeros((ahead - front.taps[0] + 1, front.width), np.float32)
        self._taps = np.array([front.taps]) - front.taps[0]

    def push(self, features: Floats | None) -> None:
        self._rows[:-1] = self._rows[1:]
        if features is None:
            self._rows[-1] = 0
        else:
            features = features.astype(np.float32)
            self._rows[-1] = self._front.rows(features, self._mean.update(features))

    def vector(self) -> Floats:
        """For the tick `ahead` before the last one pushed, as a matrix of one row."""
        return self._front.project(self._front.stacked(self._rows.take(self._taps, axis=0)))
