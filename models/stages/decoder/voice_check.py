"""Whether a voice said the sentence at all, and not a knock, a squeak or a smack of the lips.

Scores are posteriors over priors, and silence has much the largest prior. So a noise that the
encoder half takes for speech can outscore silence for long enough to make a short word.
"""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats
from lipbus.models.stages.decoder.logistic import Logistic


class VoiceCues(NamedTuple):
    sureness: float
    """Less the mean log posterior of silence, over the ticks that are surest to be speech."""


class VoiceCheck(Struct, frozen=True):
    regression: Logistic = Logistic({"sureness": 4.0}, -10.4)
    """The odds are even where those ticks are 93% sure. A word's are mostly over 99%."""
    surest_ticks: Annotated[int, Meta(ge=1)] = 5
    """A short vowel's length. The rest of a word may be as faint as the closure of a "p"."""

    def __post_init__(self) -> None:
        self.regression.check(VoiceCues)

    def __call__(self, log_silences: Floats) -> float:
        """The probability, from the log posterior of silence at each tick of the sentence."""
        return self.regression(VoiceCues(-float(np.sort(log_silences)[: self.surest_ticks].mean())))
