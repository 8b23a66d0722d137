"""Finds a constant offset between sound and picture from when the two streams agree."""

import numpy as np

from lipbus.models.base.arrays import Floats

MAX_LAG = 10
"""In ticks, either way: a third of a second."""
MEMORY_TICKS = 900
EVIDENCE = 1.0
"""How many ticks' worth of agreement another lag must be ahead by, besides `RATIO`."""
RATIO = 1.25


class LagFinder:
    def __init__(self, units: int, lag: int) -> None:
        self.lag = lag
        """How many ticks the picture is behind the sound."""
        self._recent = np.zeros((2, MAX_LAG + 1, units - 1), np.float32)
        self._agreement = np.zeros(2 * MAX_LAG + 1, np.float32)

    def update(self, heard: Floats, seen: Floats) -> None:
        """Takes the square roots of one tick's posteriors, less silence."""
        recent, agreement = self._recent, self._agreement
        recent[:, :-1] = recent[:, 1:]
        recent[0, -1], recent[1, -1] = heard * heard, seen * seen
        agreement *= 1 - 1 / MEMORY_TICKS
        agreement[MAX_LAG:] += (recent[0] @ recent[1, -1])[::-1]
        agreement[:MAX_LAG] += recent[1, :-1] @ recent[0, -1]
        best = int(agreement.argmax())
        if agreement[best] > RATIO * agreement[MAX_LAG + self.lag] + EVIDENCE:
            self.lag = best - MAX_LAG
