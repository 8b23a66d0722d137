"""How an enrolled model searches and rejects. Two takes cannot teach that, so it is fixed.

The regressions come from enrolments on English digits, played forwards and backwards:
`benchmarks/enrolment.py rejector` fits them anew.
"""

import numpy as np
from msgspec.structs import replace

from lipbus.models.stages.decoder.logistic import Logistic
from lipbus.models.stages.decoder.phoneme_check import InView, PhonemeCheck
from lipbus.models.stages.decoder.rejector import Rejector
from lipbus.models.stages.decoder.search import SearchSettings
from lipbus.models.stages.decoder.stage import DecoderModel

SEARCH = SearchSettings(garbage_cost=5.0, word_cost=1.5, pause_cost=0.4, beam=60.0)
SENTENCE = Logistic({"fit": 2.47}, 3.76)
WORD = Logistic({"margin": 0.98, "fit": 0.38}, -0.87)
STRICTNESS = 1.2
"""Taken from a sentence's log odds, since a false command is worse than a missed one. A person
whose commands are missed can be enrolled."""
ODD_WORD = Logistic({"fit": 3.0}, 11.0)
"""A word among new neighbours may fit far worse than one said alone, and another word worse still.
This lies between the two, as GRID's sentences show them."""
NO_TALK = Logistic(bias=4.0)
"""Only the check's ear for other talk is used. Much of it just before makes the odds even."""
IN_VIEW = InView(clarity=(-1.5, -1.1))
"""Another language is vague to an English ear, even in quiet."""
TRUSTING = Logistic(bias=20.0)


def new_decoder_model(pretrained: DecoderModel, n_units: int) -> DecoderModel:
    assert pretrained.rejector.phonemes is not None
    log_priors = pretrained.rejector.phonemes.log_priors
    any_phoneme = np.ones((n_units, len(log_priors)), np.float32)
    check = PhonemeCheck(any_phoneme, log_priors, NO_TALK, TRUSTING, in_view=IN_VIEW)
    strict = replace(SENTENCE, bias=SENTENCE.bias - STRICTNESS)
    rejector = Rejector(strict, strict, ODD_WORD, WORD, phonemes=check)
    return replace(pretrained, search=SEARCH, rejector=rejector)
