"""Where each word lies, if the transcripts are what a model that spells English hears."""

from collections.abc import Sequence

import numpy as np

from lipbus.models.base.errors import InputError
from lipbus.models.frontends.front_end import Block
from lipbus.models.language.units import SILENCE
from lipbus.models.model import Model
from lipbus.models.training.aligning.forced import align
from lipbus.models.training.data.takes import Take

MOST_GAP, FITTING_SHARE = 3.0, 0.8
"""That share of the takes must be, on average, this near the likeliest phoneme in log likelihood.
A word of another language, or a label that only names the sound, is much further."""


def english_spans(
    english: Model, takes: Sequence[Take], sounds: Sequence[Block]
) -> list[list[range]] | None:
    """The ticks of each word of each take's plain scene, or None if they are not English."""
    svm = english.streams["audio"].machine
    if not all(take.has("audio") for take in takes):
        return None
    decisions = (svm.decisions(each.features.astype(np.float32)) for each in sounds)
    scores = [svm.log_posteriors(each) - english.units.log_priors for each in decisions]
    try:
        units = english.units_for({word for take in takes for word in take.words})
        alignments = align(units, takes, scores)
    except InputError:
        return None
    spans, gaps = [], []
    for take, own, (labels, _, words) in zip(takes, scores, alignments, strict=True):
        spoken = np.flatnonzero(labels != SILENCE)
        assert words is not None
        ticks = [spoken[words[spoken] == number] for number in range(len(take.words))]
        spans.append([range(each[0], each[-1] + 1) for each in ticks])
        gaps.append((own[spoken].max(axis=1) - own[spoken, labels[spoken]]).mean())
    return spans if np.quantile(gaps, FITTING_SHARE) <= MOST_GAP else None
