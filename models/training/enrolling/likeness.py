"""Whether two takes say the same, in any language."""

import numpy as np

from lipbus.models.base.arrays import Floats
from lipbus.models.frontends.front_end import Block
from lipbus.models.stages.classifier.machine import Machine
from lipbus.models.training.aligning.spans import speech_odds, speech_span
from lipbus.models.training.enrolling.states import directions


def outline(phonemes: Machine, clip: Block) -> Floats:
    """The ticks of a take's speech, by the encoder's features, each of length 1."""
    loud, spoken = speech_span({"audio": clip}), np.flatnonzero(speech_odds(phonemes, clip) > 0)
    ticks = spoken if len(spoken) >= len(loud) / 2 else np.array(loud)
    return directions(clip.features[ticks].astype(np.float32))


def likeness(one: Floats, other: Floats) -> float:
    """The mean cosine of two outlines along their best time warp. Every tick of both counts."""
    costs = 1 - one @ other.T
    totals = np.full(len(other) + 1, np.inf)
    totals[0] = 0
    for row in costs:
        entered = np.minimum(totals[:-1] + 2 * row, totals[1:] + row)
        along = row.cumsum()
        totals = np.append(np.inf, np.minimum.accumulate(entered - along) + along)
    return float(1 - totals[-1] / (len(one) + len(other)))
