"""Fitting the rejector's logistic regressions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from lipbus.models.stages.decoder.cues import CueLimits, WordCues
from lipbus.models.stages.decoder.logistic import Logistic

TRUSTING = Logistic(bias=3.0)
"""For when every example has the same answer."""


class Example(NamedTuple):
    cues: Any
    """A named tuple. More of any cue should speak for a yes."""
    answer: bool
    counts: float = 1.0


def regress(examples: Sequence[Example]) -> Logistic:
    if len({each.answer for each in examples}) < 2:
        return TRUSTING
    cues, answers, counts = map(np.array, zip(*examples, strict=True))
    centre, spread = cues.mean(axis=0), cues.std(axis=0) + 0.1
    is_used = np.ones(len(centre), bool)
    while True:
        fitted = LogisticRegression().fit((cues - centre) / spread * is_used, answers, counts)
        weights = fitted.coef_[0] / spread * is_used
        if (weights >= 0).all():
            named = zip(examples[0].cues._fields, weights.tolist(), strict=True)
            return Logistic(dict(named), float(fitted.intercept_[0] - centre @ weights))
        is_used &= weights >= 0  # A cue that points the wrong way has been fitted to a quirk.


def regress_words(examples: Sequence[Example], limits: CueLimits) -> Logistic:
    """Whatever the examples hold, a tie is as often wrong as right, and a landslide is right."""
    tie, landslide = WordCues(margin=0, fit=-1), WordCues(margin=limits.most_margin**0.5, fit=0)
    return regress([*examples, Example(tie, False), Example(tie, True), Example(landslide, True)])
