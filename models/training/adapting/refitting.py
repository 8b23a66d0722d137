"""Refitting a taught classifier on new ticks, together with what it believed before."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace
from scipy import linalg, sparse

from lipbus.models.base.arrays import Ints, storable
from lipbus.models.stages.classifier.decider import Input, Projection, StreamModel
from lipbus.models.training.calibrating.calibrate import fit_temperature
from lipbus.models.training.data.table import blocks
from lipbus.models.training.fitting.examples import Examples
from lipbus.models.training.fitting.nystroem import (
    BASIS_EVENNESS,
    Problem,
    fit_smooth_hinge,
    pick_evenly,
)
from lipbus.models.training.fitting.tasks import Step

STEERING_CAUTION = 1500.0
"""How many new ticks weigh as much as keeping the old projection."""
OLD_COPIES = 5
CALIBRATED_EVERY = 4
"""One take in this many is kept out of a first fit, whose posteriors it then calibrates."""


def is_refittable(stream: StreamModel) -> bool:
    projection = stream.inputs[0].projection
    is_steerable = len(stream.inputs) == 1 and projection and projection.weights.ndim == 2
    return bool(is_steerable) and stream.machine.link == "softmax"


def refit(old: StreamModel, symbols: Sequence[str], examples: Examples, step: Step) -> StreamModel:
    """An example's label may be one past the last unit, to say that it is doubtful."""
    is_sure = examples.labels < len(symbols)
    is_held_out = examples.takes % CALIBRATED_EVERY == CALIBRATED_EVERY - 1
    calibration, tried = old.machine.calibration, np.flatnonzero(is_sure & is_held_out)
    if len(tried) and (is_sure & ~is_held_out).any():
        trial = _refit_on(
            old,
            symbols,
            examples,
            np.flatnonzero(is_sure & ~is_held_out),
            partial(step, "calibrating"),
        )
        assert trial.inputs[0].projection is not None
        rows = examples.tables[0].vectors(trial.inputs[0].projection, examples.positions[0][tried])
        calibration = fit_temperature(trial.machine.decide(rows)[0], examples.labels[tried])
    new = _refit_on(
        old, symbols, examples, np.flatnonzero(is_sure), partial(step, "refitting the SVM")
    )
    return replace(new, machine=replace(new.machine, calibration=calibration))


def _refit_on(
    old: StreamModel,
    symbols: Sequence[str],
    examples: Examples,
    chosen: Ints,
    tick: Callable[[], None],
) -> StreamModel:
    random, settings, kernel = examples.random, examples.recipe.classifier, old.machine.kernel_map
    assert kernel is not None
    projection = _steered(old, examples, chosen)
    rows = examples.tables[0].vectors(projection, examples.positions[0][chosen])
    believed = np.exp(old.machine.log_posteriors(old.machine.decide(kernel.vectors)[0]))
    fresh = rows[
        pick_evenly(random, examples.labels[chosen], len(kernel.vectors) // 2, BASIS_EVENNESS)
    ]
    kept = kernel.vectors[random.permutation(len(kernel.vectors))[len(fresh) :]]
    targets = [
        examples.targets(chosen, len(symbols) + 1)[:, :-1],
        *[sparse.csr_array(believed)] * OLD_COPIES,
    ]
    rows = np.vstack([rows, *[kernel.vectors] * OLD_COPIES])
    problem = Problem(rows, sparse.vstack(targets, "csr"), np.array(symbols), settings.cost)
    # The kernel keeps the width that training gave it, which need not be the recipe's.
    kernel = replace(kernel, vectors=storable(np.vstack([fresh, kept])))
    machine = fit_smooth_hinge(random, kernel, problem, settings.steps, tick)
    return replace(old, inputs=[Input(old.inputs[0].front_end, projection)], machine=machine)


def _steered(old: StreamModel, examples: Examples, chosen: Ints) -> Projection:
    """The projection, changed so that the new ticks land where the old ones of their unit did."""
    projection, table, positions = (
        old.inputs[0].projection,
        examples.tables[0],
        examples.positions[0][chosen],
    )
    assert projection is not None
    assert old.unit_centres is not None
    misses = old.unit_centres[examples.labels[chosen]] - table.vectors(projection, positions)
    gram, cross = np.zeros((len(projection.weights),) * 2), np.zeros(projection.weights.shape)
    for part in blocks(np.arange(len(positions))):
        stacked = table.stacked(positions[part]) - projection.centre
        gram += stacked.T @ stacked
        cross += stacked.T @ misses[part]
    gram += (
        np.eye(len(gram)) * np.trace(gram) / len(gram) * STEERING_CAUTION / examples.spoken.sum()
    )
    change = linalg.cho_solve(linalg.cho_factor(gram), cross)
    return replace(projection, weights=storable(projection.weights + change))
