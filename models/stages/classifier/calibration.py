"""Decision values to probabilities."""

import math

import numpy as np

from lipbus.models.base.arrays import Floats, Ints

LEAST_PROBABILITY = 1e-7


def log_softmax(scores: Floats) -> Floats:
    """Log scores as log probabilities, row by row."""
    scores = scores - scores.max(axis=1, keepdims=True)
    normalised: Floats = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
    return normalised


def log_sigmoid(log_odds: Floats) -> Floats:
    return np.minimum(log_odds, 0) - np.log1p(np.exp(-np.minimum(np.abs(log_odds), 40)))


def temperature_scaled(
    decisions: Floats, scale: float, silence_offset: float, log_doubt: float
) -> Floats:
    """Log posteriors by a softmax, with a share of doubt spread over all units.

    The doubt bounds how strongly a stream that is out of its depth can veto the other.
    """
    scores = decisions * scale
    scores[:, 0] += silence_offset
    shares = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
    doubt = math.exp(log_doubt)
    shares *= (1 - doubt) / shares.sum(axis=1, keepdims=True)
    logs: Floats = np.log(shares + doubt / shares.shape[1])
    return logs


def couple(pairwise: Floats, first: Ints, second: Ints) -> Floats:
    """Class probabilities from each pair's P(first | first or second).

    The second method of Wu, Lin and Weng (2004), as in libsvm, solved exactly.
    """
    classes = int(second[-1]) + 1
    wins = np.zeros((len(pairwise), classes, classes))
    wins[:, first, second] = pairwise.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    wins[:, second, first] = 1 - wins[:, first, second]
    # The minimum of p'Qp with sum(p) = 1 is parallel to the solution of (Q + 11')p = 1.
    system = 1 - wins * wins.swapaxes(1, 2)
    system[:, np.arange(classes), np.arange(classes)] += np.square(wins).sum(axis=1)
    solved = np.linalg.solve(system, np.ones((len(pairwise), classes, 1)))[..., 0]
    probabilities = solved / solved.sum(axis=1, keepdims=True)
    return np.asarray(probabilities.clip(LEAST_PROBABILITY), np.float32)
