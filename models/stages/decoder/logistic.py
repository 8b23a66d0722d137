"""A logistic regression on cues that are known by name."""

import math
from typing import Any

from msgspec import Struct


class Logistic(Struct, frozen=True):
    weights: dict[str, float] = {}
    bias: float = 0.0

    def __call__(self, cues: Any, shift: float = 0.0) -> float:
        """`cues` has a field for each weight. `shift` is added to the log odds."""
        log_odds = sum(weight * getattr(cues, name) for name, weight in self.weights.items())
        return 0.5 + 0.5 * math.tanh((log_odds + self.bias + shift) / 2)

    def check(self, kind: Any) -> None:
        """Raise `ValueError` unless every weight is for a field of that named tuple."""
        if unknown := self.weights.keys() - set(kind._fields):
            raise ValueError(f"it weighs unknown cues: {', '.join(sorted(unknown))}")
