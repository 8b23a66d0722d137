"""Fitting the rejector to its lessons, at the odds of a false command that it should expect."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from lipbus.models.model import Model
from lipbus.models.stages.decoder.verifier import Claim, Verifier
from lipbus.models.training.calibrating.regression import Example, regress, regress_words
from lipbus.models.training.pretraining.lessons import Lessons
from lipbus.models.training.pretraining.verifier import fit_verifier

UNRELATED_ODDS, NEAR_MISS_ODDS, VERIFIER_ODDS = 0.27, 0.07, 0.16
"""The odds, against a true command, that the rejector expects of each kind of false one."""
CLOSE_ODDS, CLOSE_BY_LENGTH = 0.18, ((1, 0.0), (2, 1.0), (4, 1.0), (6, 0.16), (10, 0.1))
"""The same for a sentence that is a consonant or two off. Talk seldom comes so near a long one, and
a word said alone has no others to show how clear its speaker and its channel are."""
LENGTH_EDGES = [14, 24, 40]
"""In ticks."""


def with_rejector(model: Model, lessons: Lessons, random: Generator) -> Model:
    rejector = model.decoder.rejector
    assert rejector.phonemes is not None
    check = replace(
        rejector.phonemes,
        whole=regress(_balanced(lessons.whole, UNRELATED_ODDS)),
        parts=regress(_balanced(lessons.parts, NEAR_MISS_ODDS)),
        verifier=Verifier(fit_verifier(_balanced(lessons.claims, 1), random), VERIFIER_ODDS),
    )
    if lessons.close_claims:
        weights = fit_verifier(_balanced(lessons.close_claims, 1), random)
        check = replace(check, close_verifier=Verifier(weights, CLOSE_ODDS, CLOSE_BY_LENGTH))
    rejector = replace(rejector, phonemes=check, word=regress_words(lessons.words, rejector.limits))
    return replace(model, decoder=replace(model.decoder, rejector=rejector))


def _balanced(examples: Sequence[Example], odds: float) -> list[Example]:
    """With those odds of a false command at each length, whatever lengths the corpus favours."""
    kinds = [(int(np.digitize(_ticks(each), LENGTH_EDGES)), each.answer) for each in examples]
    counts = Counter(kinds)
    return [
        each._replace(
            counts=(1 if answer else odds)
            * len(examples)
            / len(counts)
            / (counts[length, answer] + 10)
        )
        for each, (length, answer) in zip(examples, kinds, strict=True)
    ]


def _ticks(example: Example) -> float:
    cues = example.cues
    return len(cues.fits) if isinstance(cues, Claim) else float(np.exp(cues.length))
