"""Finds a constant offset between sound and picture from when the two streams agree."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats

MAX_LAG = 10
"""In ticks, either way: a third of a second."""


class LagSettings(Struct, frozen=True):
    start: Annotated[int, Meta(ge=-MAX_LAG, le=MAX_LAG)] = 0
    """How many ticks the picture was behind the sound in training."""
    memory_ticks: Annotated[int, Meta(ge=1)] = 900
    ratio: float = 1.25
    """Another lag takes over once its agreement is this many times as much, plus `evidence`."""
    evidence: float = 1.0


class LagFinder:
    def __init__(self, units: int, settings: LagSettings) -> None:
        self._settings, self.lag = settings, settings.start
        """How many ticks the picture is behind the sound."""
        self._recent = np.zeros((2, MAX_LAG + 1, units - 1), np.float32)
        self._agreement = np.zeros(2 * MAX_LAG + 1, np.float32)

    def update(self, heard: Floats, seen: Floats) -> None:
        """Takes the square roots of one tick's posteriors, less silence."""
        recent, agreement = self._recent, self._agreement
        recent[:, :-1] = recent[:, 1:]
        recent[0, -1], recent[1, -1] = heard * heard, seen * seen
        agreement *= 1 - 1 / self._settings.memory_ticks
        agreement[MAX_LAG:] += (recent[0] @ recent[1, -1])[::-1]
        agreement[:MAX_LAG] += recent[1, :-1] @ recent[0, -1]
        best = int(agreement.argmax())
        needed = self._settings.ratio * agreement[MAX_LAG + self.lag] + self._settings.evidence
        if agreement[best] > needed:
            self.lag = best - MAX_LAG
