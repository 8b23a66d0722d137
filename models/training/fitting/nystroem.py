"""The default SVM: a multi-class kernel machine on a fixed number of basis vectors (Nystroem).

Both steps are our own code, since scikit-learn would hold every example's similarities at once. A
least-squares fit, which has a closed form, gives the start. That loss spends the basis on telling
apart units that nobody would confuse, so descent on a hinge loss then moves the margin to where
words compete.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import linalg, sparse

from lipbus.models.base.arrays import Floats, Ints, storable
from lipbus.models.recipe import ClassifierSettings
from lipbus.models.stages.classifier.calibration import log_softmax
from lipbus.models.stages.classifier.machine import KernelMap, Machine
from lipbus.models.training.data.table import blocks

JITTER = 1e-5
"""Added to the diagonal, relative to its mean, to cover the rounding of single precision."""
SQUARES_EXAMPLES_A_VECTOR = 8
FIRST_SCALE = 12.0
"""Turns the least-squares fit, which runs from 0 to 1, into about a log posterior."""
MARGIN = 4.0
FEWEST_STEPS, MOST_EPOCHS = 10, 2
"""Few examples are soon learnt by heart."""
COMMON_SHARE, PACE_POWER = 1 / 240, 0.7
"""The loss of a unit with more than this share curves more sharply, so it takes shorter steps."""
BASIS_EVENNESS = 0.7
RBF_WIDENING = 1.4
BATCH, STEP_SIZE, MOMENTUM, DAMPING = 4096, 7.5, 0.7, 0.01
FIRST_CALIBRATION = np.array([1, 0, -5], np.float32)


class Problem(NamedTuple):
    rows: Floats
    targets: sparse.csr_array
    """Examples by units."""
    symbols: NDArray[np.str_]
    """Units with different symbols must be a margin apart."""
    cost: float


class Descent(NamedTuple):
    steps: int
    margin: float = MARGIN
    caution: float = 0.0
    """What a mean squared change in the decision values costs, in examples' losses."""


def kernel_map(settings: ClassifierSettings, vectors: Floats) -> KernelMap:
    """`sharpness` is relative to the vectors' spread, so one value suits any features."""
    spread = float(vectors.var(axis=0).sum()) + 1e-9
    gamma = settings.sharpness / spread / (RBF_WIDENING if settings.kernel == "rbf" else 1)
    return KernelMap(settings.kernel, gamma, settings.degree, storable(vectors))


def pick_evenly(random: Generator, labels: Ints, count: int, evenness: float) -> Ints:
    """Examples drawn so that rare units get more than their share."""
    chances = np.bincount(labels)[labels] ** -evenness
    return random.choice(len(labels), min(count, len(labels)), False, chances / chances.sum())


def fit_squares(
    kernel: KernelMap,
    rows: Floats,
    targets: sparse.csr_array,
    cost: float,
    tick: Callable[[], None] = lambda: None,
) -> tuple[Machine, Floats, Floats]:
    """The least-squares SVM, and the mean and covariance of the similarities that it rests on."""
    count = len(kernel.vectors)
    # Sums of roughly centred similarities lose far less to rounding.
    rough = kernel(rows[:: len(rows) // 2000 + 1]).mean(axis=0)
    gram, cross, total = (
        np.zeros((count, count)),
        np.zeros((targets.shape[1], count)),
        np.zeros(count),
    )
    for part in blocks(np.arange(len(rows))):
        tick()
        similarities = kernel(rows[part])
        similarities -= rough
        gram += similarities.T @ similarities
        cross += targets[part].T.toarray().astype(np.float32) @ similarities
        total += similarities.sum(axis=0)
    mean, priors = total / len(rows), targets.sum(axis=0) / len(rows)
    gram -= np.outer(total, mean)
    cross -= np.outer(priors, total)
    system = gram + kernel(kernel.vectors) / cost
    system[np.diag_indices(count)] += JITTER * np.trace(gram) / count + 1e-9
    with warnings.catch_warnings(action="ignore", category=linalg.LinAlgWarning):
        weights = linalg.solve(system, cross.T, overwrite_a=True, assume_a="gen")
    bias = priors - (rough + mean) @ weights
    machine = Machine(
        kernel, weights.astype(np.float32), bias.astype(np.float32), "softmax", FIRST_CALIBRATION
    )
    return machine, (rough + mean).astype(np.float32), (gram / len(rows)).astype(np.float32)


def fit_smooth_hinge(
    random: Generator,
    kernel: KernelMap,
    problem: Problem,
    most_steps: float,
    tick: Callable[[], None] = lambda: None,
) -> Machine:
    """The least-squares fit, and then descent from it. `tick` is called at each step."""
    rows, targets = problem.rows, problem.targets
    steps = round(min(most_steps, FEWEST_STEPS + MOST_EPOCHS * len(rows) / BATCH))
    few = random.permutation(len(rows))[: SQUARES_EXAMPLES_A_VECTOR * len(kernel.vectors)]
    start, mean, covariance = fit_squares(kernel, rows[few], targets[few], problem.cost, tick)
    start = replace(start, weights=start.weights * FIRST_SCALE, bias=start.bias * FIRST_SCALE)
    return descend(random, start, problem, mean, covariance, Descent(steps), tick)


def descend(
    random: Generator,
    start: Machine,
    problem: Problem,
    mean: Floats,
    covariance: Floats,
    descent: Descent,
    tick: Callable[[], None],
) -> Machine:
    """The loss is Crammer and Singer's with its maximum softened.

    The steps are preconditioned by the `covariance` of the similarities, which is overwritten.
    """
    rows, targets, symbols, _ = problem
    covariance[np.diag_indices(len(mean))] += DAMPING * np.trace(covariance) / len(mean) + 1e-9
    inverse = linalg.inv(covariance, overwrite_a=True)
    shares = targets.sum(axis=0) / len(rows)
    paces = (np.maximum(shares / COMMON_SHARE, 1) ** -PACE_POWER).astype(np.float32)
    margins = np.float32(descent.margin) * (symbols[:, None] != symbols)
    first_bias = start.bias + mean @ start.weights
    weights, bias, pull = start.weights, first_bias, descent.caution / len(rows)
    drift, bias_drift = np.zeros_like(weights), np.zeros_like(bias)
    for step in range(descent.steps):
        tick()
        batch = random.integers(len(rows), size=BATCH)
        similarities = start.kernel_map(rows[batch]) if start.kernel_map else rows[batch]
        wanted = targets[batch].toarray().astype(np.float32)
        # The mean is taken off the small products, which saves a pass over the similarities.
        scores = similarities @ weights + (bias - mean @ weights) + margins[wanted.argmax(axis=1)]
        errors = (np.exp(np.maximum(log_softmax(scores), -30)) - wanted) / BATCH
        gradient = similarities.T @ errors - np.outer(mean, errors.sum(axis=0))
        slope = inverse @ gradient + pull * (weights - start.weights)
        drift = MOMENTUM * drift + paces * slope
        bias_slope = errors.sum(axis=0) + pull * (bias - first_bias)
        bias_drift = MOMENTUM * bias_drift + paces * bias_slope
        rate = STEP_SIZE / (1 + STEP_SIZE * pull) * min(1, 2 - 2 * step / descent.steps)
        weights, bias = weights - rate * drift, bias - rate * bias_drift
    stored = storable(weights)
    return replace(start, weights=stored, bias=bias - mean @ stored)
