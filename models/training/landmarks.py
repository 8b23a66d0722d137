"""The default SVM: a multi-class kernel machine on a fixed number of landmark vectors (Nystroem).

A least-squares fit, which has a closed form, gives the start. That loss spends the landmarks on
telling apart units that nobody would confuse, so descent on a hinge loss then moves the margin to
where words compete.
"""

import warnings

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import linalg, optimize, sparse
from sklearn.kernel_ridge import KernelRidge

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.recipe import ClassifierSettings
from lipbus.models.stages.classifier.calibration import normalise, temper
from lipbus.models.stages.classifier.machine import KernelMap, Machine
from lipbus.models.training.fronts import blocks, storable

JITTER = 1e-5
"""Added to the diagonal, relative to its mean, to cover the rounding of single precision."""
SQUARES_EXAMPLES = 60_000
FIRST_SCALE, MARGIN = 12.0, 4.0
BATCH, RATE, MOMENTUM, DAMPING = 4096, 7.5, 0.7, 0.01
FIRST_CALIBRATION = np.array([1, 0, -5], np.float32)


def kernel_map(settings: ClassifierSettings, vectors: Floats) -> KernelMap:
    """`sharpness` is relative to the vectors' spread, so one value suits any features."""
    spread = float(vectors.var(axis=0).sum()) + 1e-9
    gamma = settings.sharpness / spread / (1.4 if settings.kernel == "rbf" else 1)
    return KernelMap(settings.kernel, gamma, settings.degree, storable(vectors))


def pick_evenly(random: Generator, labels: Ints, count: int, evenness: float) -> Ints:
    """Examples drawn so that rare units get more than their share."""
    chances = np.bincount(labels)[labels] ** -evenness
    return random.choice(len(labels), min(count, len(labels)), False, chances / chances.sum())


def fit_squares(
    kernel: KernelMap, rows: Floats, targets: sparse.csr_array, cost: float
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
        similarities = kernel(rows[part])
        similarities -= rough
        gram += similarities.T @ similarities
        cross += targets[part].T @ similarities
        total += similarities.sum(axis=0)
    mean, priors = total / len(rows), targets.sum(axis=0) / len(rows)
    gram -= np.outer(total, mean)
    cross -= np.outer(priors, total)
    ridge = KernelRidge(alpha=JITTER * np.trace(gram) / count + 1e-9, kernel="precomputed")
    with warnings.catch_warnings(action="ignore", category=linalg.LinAlgWarning):
        weights = ridge.fit(gram + kernel(kernel.vectors) / cost, cross.T).dual_coef_
    bias = priors - (rough + mean) @ weights
    machine = Machine(
        kernel, weights.astype(np.float32), bias.astype(np.float32), "softmax", FIRST_CALIBRATION
    )
    return machine, (rough + mean).astype(np.float32), (gram / len(rows)).astype(np.float32)


def steps_for(most: float, examples: int) -> int:
    """Few examples are soon learnt by heart."""
    return round(min(most, 10 + 2 * examples / BATCH))


def fit_landmarks(
    random: Generator,
    settings: ClassifierSettings,
    landmarks: Floats,
    rows: Floats,
    targets: sparse.csr_array,
    symbols: NDArray[np.str_],
    steps: int,
) -> Machine:
    """`targets` is examples by units. Units with different `symbols` must be a margin apart.

    The loss is Crammer and Singer's with its maximum softened, and the steps are preconditioned by
    the covariance of the similarities.
    """
    kernel, few = kernel_map(settings, landmarks), random.permutation(len(rows))[:SQUARES_EXAMPLES]
    start, mean, covariance = fit_squares(kernel, rows[few], targets[few], settings.cost)
    covariance[np.diag_indices(len(mean))] += DAMPING * np.trace(covariance) / len(mean) + 1e-9
    inverse = linalg.inv(covariance, overwrite_a=True)
    shares = targets.sum(axis=0) / len(rows)
    # A common unit's loss curves more sharply, so it takes shorter steps.
    paces = (np.maximum(shares * 240, 1) ** -0.7 / BATCH).astype(np.float32)
    margins = np.float32(MARGIN) * (symbols[:, None] != symbols)
    weights, bias = start.weights * FIRST_SCALE, (start.bias + mean @ start.weights) * FIRST_SCALE
    drift, bias_drift = np.zeros_like(weights), np.zeros_like(bias)
    for step in range(steps):
        batch = random.integers(len(rows), size=BATCH)
        similarities, wanted = kernel(rows[batch]), targets[batch].toarray().astype(np.float32)
        similarities -= mean
        scores = similarities @ weights + bias + margins[wanted.argmax(axis=1)]
        errors = (np.exp(np.maximum(normalise(scores), -30)) - wanted) * paces
        drift = MOMENTUM * drift + inverse @ (similarities.T @ errors)
        bias_drift = MOMENTUM * bias_drift + errors.sum(axis=0)
        rate = RATE * min(1, 2 - 2 * step / steps)
        weights, bias = weights - rate * drift, bias - rate * bias_drift
    stored = storable(weights)
    return replace(start, weights=stored, bias=bias - mean @ stored)


def fit_temperature(decisions: Floats, labels: Ints) -> Floats:
    """The calibration that makes held-out decision values the best probabilities."""
    step = len(labels) // 4000 + 1
    decisions, labels = decisions[::step].astype(float), labels[::step]

    def loss(calibration: Floats) -> float:
        return -float(temper(decisions, *calibration)[np.arange(len(labels)), labels].mean())

    bounds = [(0.2, 3), (-3, 3), (-6, -2)]
    best = optimize.minimize(loss, FIRST_CALIBRATION, bounds=bounds, options={"maxiter": 12})
    return np.asarray(best.x, np.float32)
