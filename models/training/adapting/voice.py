"""Moving the SVM on the speech encoder towards one voice, as far as the takes justify."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.language.units import Units
from lipbus.models.stages.classifier.decider import StreamModel
from lipbus.models.training.aligning.forced import Alignment
from lipbus.models.training.fitting.examples import Examples
from lipbus.models.training.fitting.nystroem import MARGIN, Descent, Problem, descend

CAUTION, CAUTION_A_TICK = 250.0, 0.04
"""As `Descent.caution`: at first, and for each tick of speech that was adapted to before."""
STEPS, LINEAR_MARGIN = 30, 1.0
SPREAD_EXAMPLES = 8000
POOLED_VISITS = 10
"""A unit's rate of skips starts from that of all units, as if from this many visits."""


def shares_of(units: Units) -> Floats:
    """The priors that fusion divides by."""
    shares: Floats = np.exp(units.log_priors) / np.exp(units.log_priors).sum()
    return shares


def nudged(
    old: StreamModel,
    units: Units,
    examples: Examples,
    chosen: Ints,
    old_ticks: int,
    tick: Callable[[], None],
) -> StreamModel:
    machine, table, positions = old.machine, examples.tables[0], examples.positions[0][chosen]
    rows = table.vectors(old.inputs[0].projection or (lambda stacked: stacked), positions)
    targets = examples.targets(chosen, len(units))
    some = rows[:: len(rows) // SPREAD_EXAMPLES + 1]
    some = machine.kernel_map(some) if machine.kernel_map else some
    mean = some.mean(axis=0)
    covariance = (some - mean).T @ (some - mean) / len(some)
    # The takes' own priors are lent for the descent, so that a unit that they lack is not unlearnt.
    lent = np.log((targets.sum(axis=0) + 0.1) / len(rows) / shares_of(units)).astype(np.float32)
    margin = MARGIN if machine.kernel_map else LINEAR_MARGIN
    machine = descend(
        examples.random,
        replace(machine, bias=machine.bias + lent),
        Problem(rows, targets, np.array(units.symbols), examples.recipe.classifier.cost),
        mean,
        covariance,
        Descent(STEPS, margin, CAUTION + CAUTION_A_TICK * old_ticks),
        tick,
    )
    return replace(old, machine=replace(machine, bias=machine.bias - lent))


def at_own_pace(units: Units, alignments: Sequence[Alignment]) -> Units:
    """With skips as likely as this person makes them, where that is likelier than they were."""
    visited = [each.labels[[visit.start for visit in each.visits()]] for each in alignments]
    before, after = np.hstack([[each[:-1], each[1:]] for each in visited])
    is_counted = (before >= 0) & (after >= 0) & np.isfinite(units.skip)[before]
    before, has_skipped = before[is_counted], (after != before + 1)[is_counted]
    skips, visits = (
        np.bincount(each, minlength=len(units)) for each in (before[has_skipped], before)
    )
    pooled = (skips.sum() + 1e-9) / (visits.sum() + POOLED_VISITS)
    own = np.log((skips + POOLED_VISITS * pooled) / (visits + POOLED_VISITS))
    skip = np.where(np.isfinite(units.skip), np.maximum(units.skip, own), units.skip)
    return replace(units, skip=skip.astype(np.float32))
