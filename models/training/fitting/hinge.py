"""Exact SVMs from libsvm, with Platt's sigmoids fitted on cross-validated decision values."""

from collections.abc import Callable

import numpy as np
from sklearn.svm import SVC

from lipbus.models.base.arrays import Flags, Floats, Ints
from lipbus.models.recipe import ClassifierSettings
from lipbus.models.stages.classifier.calibration import log_sigmoid
from lipbus.models.stages.classifier.machine import KernelMap, Machine
from lipbus.models.training.fitting.nystroem import kernel_map

FOLDS = 3
NEWTON_STEPS = 30


def fit_hinge(
    settings: ClassifierSettings,
    rows: Floats,
    labels: Ints,
    takes: Ints,
    units: int,
    tick: Callable[[], None] = lambda: None,
) -> Machine:
    """Folds keep each take's ticks together, because neighbours would flatter each other."""
    order = np.argsort(labels, kind="stable")
    labels, kernel = labels[order], kernel_map(settings, rows[order])
    gram = kernel(kernel.vectors).astype(float)
    is_pairwise = settings.strategy == "one-against-one"
    fit = _one_against_one if is_pairwise else _one_against_all
    folds = np.unique(takes, return_inverse=True)[1][order] % FOLDS
    machines, values, are_first = [], [], []
    for fold in range(FOLDS):
        kept = folds != fold if len(set(labels[folds != fold])) > 1 else folds >= 0
        tick()
        trial = fit(kernel, gram, labels, kept, units, settings.cost)
        for index in np.flatnonzero(folds == fold):
            decisions, label = trial.decisions(gram[None, index])[0], labels[index]
            own, is_first = (
                _pairs_of(label, units)
                if is_pairwise
                else (np.arange(units), np.arange(units) == label)
            )
            machines.append(own)
            values.append(decisions[own])
            are_first.append(is_first)
    tick()
    machine = fit(kernel, gram, labels, folds >= 0, units, settings.cost)
    sigmoids = fit_sigmoids(
        np.concatenate(machines),
        np.concatenate(values),
        np.concatenate(are_first),
        len(machine.bias),
    )
    support = machine.weights.any(axis=1)
    return Machine(
        KernelMap(kernel.kernel, kernel.gamma, kernel.degree, kernel.vectors[support]),
        machine.weights[support].astype(np.float32),
        machine.bias.astype(np.float32),
        machine.link,
        sigmoids,
        np.bincount(labels[support], minlength=units).astype(np.float32) if is_pairwise else None,
    )


def _pair_number(first: Ints, second: Ints, units: int) -> Ints:
    return first * (2 * units - first - 1) // 2 + second - first - 1


def _pairs_of(label: int, units: int) -> tuple[Ints, Flags]:
    others = np.delete(np.arange(units), label)
    return _pair_number(np.minimum(others, label), np.maximum(others, label), units), others > label


def _one_against_all(
    kernel: KernelMap, gram: Floats, labels: Ints, kept: Flags, units: int, cost: float
) -> Machine:
    weights, bias = np.zeros((len(labels), units)), np.full(units, -1.0)
    own = gram[np.ix_(kept, kept)]
    for unit in np.unique(labels[kept]):
        svm = SVC(C=cost, kernel="precomputed").fit(own, labels[kept] == unit)
        weights[np.flatnonzero(kept)[svm.support_], unit] = svm.dual_coef_[0]
        bias[unit] = svm.intercept_[0]
    return Machine(kernel, weights, bias, "platt", np.zeros(0))


def _one_against_one(
    kernel: KernelMap, gram: Floats, labels: Ints, kept: Flags, units: int, cost: float
) -> Machine:
    """libsvm's layout, widened to cover units that have no example."""
    svm = SVC(C=cost, kernel="precomputed").fit(gram[np.ix_(kept, kept)], labels[kept])
    known, support = svm.classes_, np.flatnonzero(kept)[svm.support_]
    sign = -1 if len(known) == 2 else 1  # scikit-learn turns a two-class machine round.
    weights = np.zeros((len(labels), units - 1))
    for unit in known:
        own, others = labels[support] == unit, known[known != unit]
        weights[np.ix_(support[own], others - (others > unit))] = sign * svm.dual_coef_[:, own].T
    first, second = np.triu_indices(units, 1)
    bias = np.isin(first, known).astype(float) - np.isin(second, known)
    bias[np.isin(first, known) & np.isin(second, known)] = sign * svm.intercept_
    return Machine(
        kernel, weights, bias, "pairs", np.zeros(0), np.bincount(labels, minlength=units)
    )


def fit_sigmoids(machines: Ints, values: Floats, are_positive: Flags, count: int) -> Floats:
    """Platt's slope and offset for `count` machines at once, by Newton's method.

    Each decision value comes with the number of its machine. Targets are softened by the class
    sizes, as Platt advises.
    """

    def sums(terms: Floats | Flags) -> Floats:
        return np.asarray(np.bincount(machines, terms, count), float)

    positives, negatives = sums(are_positive), sums(~are_positive)
    high, low = (positives + 1) / (positives + 2), 1 / (negatives + 2)
    targets = np.where(are_positive, high[machines], low[machines])
    sigmoids = np.stack([np.zeros(count), np.log((positives + 1) / (negatives + 1))])
    reach, least = np.ones(count), np.full(count, np.inf)
    best, step = sigmoids, np.zeros_like(sigmoids)
    for _ in range(NEWTON_STEPS):
        log_odds = values * sigmoids[0, machines] + sigmoids[1, machines]
        logs = log_sigmoid(log_odds)
        loss, chance = sums((1 - targets) * log_odds - logs), np.exp(logs)
        error, curve = chance - targets, chance * (1 - chance)
        a, b, c = sums(curve * values**2) + 1e-6, sums(curve * values), sums(curve) + 1e-6
        slope, offset = sums(error * values), sums(error)
        newton = np.stack([c * slope - b * offset, a * offset - b * slope]) / (a * c - b * b)
        # A machine whose loss went up tries half the step from where it last stood.
        is_better = loss <= least
        least, reach = np.minimum(loss, least), np.where(is_better, 1, reach / 2)
        best, step = np.where(is_better, sigmoids, best), np.where(is_better, newton, step)
        sigmoids = best - reach * step
    return best.astype(np.float32)
