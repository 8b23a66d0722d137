"""Fitting one stream's classifier: its projections and its SVM."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from lipbus.models.base.arrays import Flags, Floats, Ints, storable
from lipbus.models.stages.classifier.decider import Input, Projection, StreamModel
from lipbus.models.stages.classifier.machine import Machine
from lipbus.models.training.data.table import unit_means
from lipbus.models.training.fitting.discriminants import discriminants
from lipbus.models.training.fitting.examples import Examples
from lipbus.models.training.fitting.hinge import fit_hinge
from lipbus.models.training.fitting.nystroem import (
    BASIS_EVENNESS,
    Problem,
    fit_smooth_hinge,
    kernel_map,
    pick_evenly,
)
from lipbus.models.training.fitting.tasks import Step

TRIAL_EFFORT = 0.4
FEWEST_EXAMPLES = 20_000
MOST_DISCRIMINANTS, DISCRIMINANT_EXAMPLES, STANDARDISING_EXAMPLES = 128, 60_000, 10_000
SEPARATION_POWER = 0.35
"""A discriminant's scale grows this slowly with how well it separates the units."""
CAUTION = 15
"""Shrinkage grows by this for each dimension a recorded tick: copies add less than new takes."""
CROWD_DISCRIMINANTS, CROWD_CAUTION = 40, 6
"""For the lips of a few takes by each of several people: finer detail only tells them apart."""
VECTORS_A_UNIT, TICKS_A_VECTOR, FEWEST_VECTORS = 16, 4, 1000
"""More basis vectors than these allow would only learn the takes by heart."""
PHONEME_EXAMPLES = 30_000
ENCODER_EFFORT = 0.35
"""The share of the recipe's vectors and steps that the speech encoder's features need."""


class Fits(NamedTuple):
    trials: list[StreamModel]
    """One for each fold."""
    final: StreamModel
    counts: Ints
    """How many examples each unit had."""
    phonemes_of_units: Floats | None
    """As `PhonemeCheck.expected`."""


def fit_with_trials(
    examples: Examples,
    symbols: Sequence[str],
    left_out: Sequence[Flags],
    phonemes: Machine | None,
    step: Step,
) -> Fits:
    """`left_out` says which takes each trial fit must not see. `phonemes` is for each to keep."""
    fits = []
    for number, out in enumerate([*left_out, np.zeros_like(left_out[0])], 1):
        doing = partial(step, f"fitting SVM {number} of {len(left_out) + 1}")
        # Nothing is left out if that would leave this stream with nothing.
        kept, effort = (
            ~out | out[examples.takes].all(),
            TRIAL_EFFORT if number <= len(left_out) else 1,
        )
        fitted = fit_stream(
            examples, symbols, kept, effort, doing, ENCODER_EFFORT if phonemes else 1
        )
        fits.append(replace(fitted, phonemes=phonemes))
    counts = np.bincount(examples.labels, minlength=len(symbols))
    return Fits(
        fits[:-1],
        fits[-1],
        counts,
        _phonemes_of_units(examples, phonemes, len(symbols)) if phonemes else None,
    )


def fit_stream(
    examples: Examples,
    symbols: Sequence[str],
    kept_takes: Flags,
    effort: float,
    tick: Callable[[], None],
    size: float = 1.0,
) -> StreamModel:
    """`effort` below 1 makes a quicker, slightly worse model. `tick` is called often.

    `size` is the share of the recipe's vectors and steps to use.
    """
    settings, random, n_units = examples.recipe.classifier, examples.random, len(symbols)
    tick()
    chosen: Ints = np.flatnonzero(kept_takes[examples.takes])
    chosen = _some(random, chosen, max(int(len(chosen) * effort), FEWEST_EXAMPLES))
    if settings.loss == "hinge":
        chosen = chosen[pick_evenly(random, examples.labels[chosen], settings.vectors, 1.0)]
    inputs, parts = [], []
    for number, front_end in enumerate(examples.front_ends):
        projection = _projection(examples, number, chosen, n_units, kept_takes)
        inputs.append(Input(front_end, projection))
        parts.append(
            examples.tables[number].vectors(projection, examples.positions[number][chosen])
        )
        tick()
    rows, labels = np.hstack(parts), examples.labels[chosen]
    if settings.loss == "hinge":
        machine = fit_hinge(settings, rows, labels, examples.takes[chosen], n_units, tick)
    else:
        useful = max(
            VECTORS_A_UNIT * n_units, int(examples.spoken.sum()) // TICKS_A_VECTOR, FEWEST_VECTORS
        )
        count = min(int(settings.vectors * size * effort**0.5), useful)
        kernel = kernel_map(settings, rows[pick_evenly(random, labels, count, BASIS_EVENNESS)])
        problem = Problem(rows, examples.targets(chosen, n_units), np.array(symbols), settings.cost)
        machine = fit_smooth_hinge(random, kernel, problem, settings.steps * size * effort, tick)
    return StreamModel(inputs, machine, storable(unit_means(rows, labels, n_units)))


def _projection(
    examples: Examples, number: int, chosen: Ints, n_units: int, kept_takes: Flags
) -> Projection:
    table, positions, random = examples.tables[number], examples.positions[number], examples.random
    shrinkage = examples.front_ends[number].shrinkage
    if shrinkage is None:
        stacked = table.stacked(positions[_some(random, chosen, STANDARDISING_EXAMPLES)])
        spread = stacked.std(axis=0)
        return Projection(stacked.mean(axis=0), 1 / (spread + spread.max() * 1e-3 + 1e-9))
    chosen = _some(random, chosen, DISCRIMINANT_EXAMPLES)
    dimensions = table.context.width * len(table.context.taps)
    shrinkage *= 1 + CAUTION * dimensions / examples.spoken[kept_takes].sum()
    most = MOST_DISCRIMINANTS
    if examples.is_crowd and examples.front_ends[number].modality == "video":
        most, shrinkage = CROWD_DISCRIMINANTS, shrinkage * CROWD_CAUTION
    centre, directions, ratios = discriminants(
        table, positions[chosen], examples.labels[chosen], n_units, most, shrinkage
    )
    return Projection(centre, storable(directions * ratios**SEPARATION_POWER))


def _phonemes_of_units(examples: Examples, svm: Machine, n_units: int) -> Floats:
    chosen = _some(examples.random, np.arange(len(examples.labels)), PHONEME_EXAMPLES)
    rows = examples.tables[0].rows[examples.positions[0][chosen]]
    sums = (
        examples.targets(chosen, n_units).T @ np.exp(svm.log_posteriors(svm.decisions(rows))) + 1e-9
    )
    return storable(sums / sums.max(axis=1, keepdims=True))


def _some(random: Generator, indices: Ints, most: int) -> Ints:
    return indices if len(indices) <= most else np.sort(random.choice(indices, most, replace=False))
