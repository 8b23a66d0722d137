"""Refitting a taught classifier on new ticks, together with what it believed before."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace
from scipy import linalg, sparse

from lipbus.models.base.arrays import Floats, Ints, storable
from lipbus.models.stages.classifier.decider import Input, Projection, StreamModel
from lipbus.models.stages.classifier.machine import Machine
from lipbus.models.training.data.table import blocks
from lipbus.models.training.fitting.examples import Examples
from lipbus.models.training.fitting.nystroem import (
    BASIS_EVENNESS,
    Problem,
    fit_smooth_hinge,
    pick_evenly,
)

STEERING_CAUTION = 1500.0
"""How many new ticks weigh as much as keeping the old projection."""
STEERING_SHARE = 1.0
"""And what each tick that the same person taught before adds to that."""
OLD_COPIES, MOST_OLD_SHARE, MOST_FRESH_SHARE = 3, 0.8, 0.5
RECALL_REACH = 0.3
"""How far a recalled example may lie from one basis vector towards another."""
LEAST_BELIEF = 0.2
"""A posterior below this share of an even one is dropped, to keep the targets sparse."""


def is_refittable(stream: StreamModel) -> bool:
    projection = stream.inputs[0].projection
    is_steerable = len(stream.inputs) == 1 and projection and projection.weights.ndim == 2
    return bool(is_steerable) and stream.machine.link == "softmax"


def refit(
    old: StreamModel,
    symbols: Sequence[str],
    examples: Examples,
    chosen: Ints,
    old_ticks: int,
    tick: Callable[[], None],
) -> tuple[StreamModel, Floats]:
    """Also each unit's share of the targets. `old_ticks` is what this person has taught before."""
    random, settings, kernel = examples.random, examples.recipe.classifier, old.machine.kernel_map
    assert kernel is not None
    projection = _steered(old, examples, chosen, STEERING_CAUTION + STEERING_SHARE * old_ticks)
    rows = examples.tables[0].vectors(projection, examples.positions[0][chosen])
    old_share = min(old_ticks / (old_ticks + examples.spoken.sum()), MOST_OLD_SHARE)
    count = max(OLD_COPIES * len(kernel.vectors), int(len(rows) * old_share / (1 - old_share)))
    # The old takes are gone, but the basis vectors and the places around them stand for them.
    one, other = kernel.vectors[random.integers(len(kernel.vectors), size=(2, count))]
    recalled = one + (other - one) * random.uniform(0, RECALL_REACH, (count, 1)).astype(np.float32)
    believed = [_beliefs(old.machine, recalled[part]) for part in blocks(np.arange(count))]
    targets = sparse.vstack([examples.targets(chosen, len(symbols)), *believed], "csr")
    n_fresh = int(len(kernel.vectors) * min(1 - old_share, MOST_FRESH_SHARE))
    fresh = rows[pick_evenly(random, examples.labels[chosen], n_fresh, BASIS_EVENNESS)]
    kept = kernel.vectors[random.permutation(len(kernel.vectors))[len(fresh) :]]
    problem = Problem(np.vstack([rows, recalled]), targets, np.array(symbols), settings.cost)
    # The kernel keeps the width that training gave it, which need not be the recipe's.
    kernel = replace(kernel, vectors=storable(np.vstack([fresh, kept])))
    machine = fit_smooth_hinge(random, kernel, problem, settings.steps, tick)
    new = replace(old, inputs=[Input(old.inputs[0].front_end, projection)], machine=machine)
    return new, targets.mean(axis=0)


def _beliefs(machine: Machine, rows: Floats) -> sparse.csr_array:
    posteriors = np.exp(machine.log_posteriors(machine.decide(rows)[0]))
    posteriors *= posteriors > LEAST_BELIEF / posteriors.shape[1]
    return sparse.csr_array(posteriors / posteriors.sum(axis=1, keepdims=True))


def _steered(old: StreamModel, examples: Examples, chosen: Ints, caution: float) -> Projection:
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
    gram += np.eye(len(gram)) * np.trace(gram) / len(gram) * caution / examples.spoken.sum()
    change = linalg.cho_solve(linalg.cho_factor(gram), cross)
    return replace(projection, weights=storable(projection.weights + change))
