"""A linear SVM over word states, from too few takes to learn more than a direction for each.

A state starts as its mean direction in the encoder's features, whitened by how the varied takes
differ, and a step on the hinge loss then parts the words that are alike. The pretrained SVM
adds the English phoneme states, which no word uses: they stand for all other speech.
"""

import numpy as np

from lipbus.models.base.arrays import Floats, Ints, storable
from lipbus.models.language.units import SILENCE, Units
from lipbus.models.stages.classifier.calibration import log_softmax
from lipbus.models.stages.classifier.machine import Machine
from lipbus.models.training.data.table import indicator, unit_means
from lipbus.models.training.enrolling.states import directions

SHRINKAGE = 1.0
"""How much of the mean variance is added in every direction before whitening."""
SHARPNESS = 12.0
"""What a cosine of 1 scores, in natural logarithms."""
STEP_SIZE, MARGIN, MOST_EXAMPLES = 0.1, 1.0, 6000
OTHER_SHARE, OTHER_BIAS = 0.8, 0.29
"""Other speech scores this share of its cosine with a phoneme state, and this much besides."""
SILENCE_BIAS = -0.2
"""Silence is much alike everywhere, so it would claim the faint edges of another voice's words."""
COMMON_SHARE = 0.25
"""How much of a phoneme state's mean is what all speech has in common."""


def fit_svm(rows: Floats, labels: Ints, units: Units, phonemes: Machine) -> Machine:
    """`rows` are ticks by features. Its units are the given ones, and then those of `phonemes`."""
    is_speech = labels != SILENCE
    means = unit_means(rows, labels, len(units))
    variances, axes = np.linalg.eigh(np.cov((rows - means[labels])[is_speech].T))
    whitening = axes / np.sqrt(variances + SHRINKAGE * variances.mean() + 1e-9)
    whitening /= np.linalg.norm(rows[is_speech] @ whitening, axis=1).mean()
    whitening = whitening.astype(np.float32)

    few = slice(None, None, len(rows) // MOST_EXAMPLES + 1)
    states = _parted(directions(means @ whitening), rows[few] @ whitening, labels[few], units)
    others = directions(_phoneme_means(phonemes, rows[is_speech]) @ whitening)
    weights = SHARPNESS * whitening @ np.vstack([states, OTHER_SHARE * others], dtype=np.float32).T
    bias = np.repeat([0, SHARPNESS * OTHER_BIAS], [len(states), len(others)])
    bias[SILENCE] = SHARPNESS * SILENCE_BIAS
    calibration = np.array([1, 0, phonemes.calibration[2]], np.float32)
    return Machine(None, storable(weights), bias.astype(np.float32), "softmax", calibration)


def _phoneme_means(phonemes: Machine, speech: Floats) -> Floats:
    """A guess at where each phoneme state's ticks lie, of which the SVM keeps only the weights.

    They lie along its weights, and further where the `speech` itself varies most.
    """
    weights = phonemes.weights[:, SILENCE + 1 :].T
    weights = directions(weights - weights.mean(axis=0))
    own = directions(weights + directions(weights @ np.cov(speech.T)))
    means: Floats = own + COMMON_SHARE * directions(speech.mean(axis=0, keepdims=True))
    return means


def _parted(states: Floats, rows: Floats, labels: Ints, units: Units) -> Floats:
    """One step down Crammer and Singer's loss, softened. Every state keeps its length of 1.

    More would part the words by what is peculiar to this voice, and so miss other people's.
    """
    symbols, wanted = np.array(units.symbols), indicator(labels, len(units))
    margins = np.float32(MARGIN) * (symbols[labels, None] != symbols)
    paces = (STEP_SIZE / np.maximum(wanted.sum(axis=1), 1)[:, None]).astype(np.float32)
    chances = np.exp(log_softmax(SHARPNESS * rows @ states.T + margins))
    return directions(states - paces * (chances.T @ rows - wanted @ rows))
