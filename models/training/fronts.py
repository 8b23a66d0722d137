"""Fitting a front: which ticks a classifier looks at, and how they are boiled down."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.random import Generator
from scipy import linalg, sparse

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends import lips
from lipbus.models.recipe import Recipe
from lipbus.models.stages.classifier.front import Front, RunningMean
from lipbus.models.stages.classifier.stage import MouthCheck
from lipbus.models.training.scenes import Rendering

SOUND_TAPS = [-7, -5, -3, -2, -1, 0, 1, 2, 3, 4]
LIP_TAPS = [-14, -11, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4]
MEMORY_TICKS = 45
COMPONENTS = 128
LEAST_RESEMBLANCE = 0.3
# Rows give the value, its first derivative and its second, from the ticks around it.
DERIVATIVES = np.array([[0, 0, 4, 0, 0], [0, -2, 0, 2, 0], [1, 0, -2, 0, 1]], np.float32) / 4
DIFFERENCES = np.array([[0, 1], [-1, 1]], np.float32)
BLOCK = 4096


def storable(array: Floats) -> Floats:
    """Rounded to what half precision holds, which halves its size in the model file."""
    return array.astype(np.float16).astype(np.float32)


def all_present(renderings: Iterable[Rendering]) -> Floats:
    return np.concatenate([each.features[each.present] for each in renderings]).astype(np.float32)


def new_front(recipe: Recipe, modality: Modality, samples: Sequence[Rendering]) -> Front:
    """All of a front but its projection, which needs labels."""
    samples = [each for each in samples if each.present.any()]
    samples = samples[:: len(samples) // 700 + 1]
    features = all_present(samples)
    size, typical = features.shape[1], features.mean(axis=0)
    if modality == "audio" and recipe.sound.features != "mfcc":
        # The mean starts from nothing, as the gain is unknown and the first tick may be speech.
        return Front(modality, size, SOUND_TAPS, MEMORY_TICKS, typical * 0, levelled=True)
    if modality == "audio":
        return Front(modality, size, [-2, -1, 0, 1, 2], typical=typical, mixing=DERIVATIVES)
    if recipe.lips.features == "pixels":
        taps, mixing = ([-1, 0], DIFFERENCES) if recipe.lips.deltas else ([0], None)
        return Front(modality, size, taps, typical=typical, mixing=mixing)
    front = Front(modality, size, LIP_TAPS, MEMORY_TICKS, typical)
    changes = Table(front, [(each, RunningMean(front)) for each in samples]).rows
    spreads, directions = np.linalg.eigh(changes.T @ changes / len(changes))
    # Partly whitened: faint directions hold detail, but also most of the noise.
    spreads = np.maximum(spreads[-COMPONENTS:], 0) + spreads[-1] * 1e-5 + 1e-9
    front.reduction = storable(directions[:, -COMPONENTS:] / spreads**0.2)
    return front


def mouth_check(front: Front) -> MouthCheck:
    assert front.typical is not None
    around_mouth = np.zeros((10, lips.ROWS, lips.COLUMNS // 2), bool)
    around_mouth[2:, 2:6, -1] = True  # Any wider, and a narrow jaw would show in it.
    used = around_mouth.ravel()
    template = (front.typical - front.typical[used].mean()) * used
    return MouthCheck(template / (np.linalg.norm(template) + 1e-9), LEAST_RESEMBLANCE)


def any_past(random: Generator, front: Front, rendering: Rendering) -> RunningMean:
    """A running mean as it stands at a cold start, after a rest or after speech."""
    features, kind = rendering.features[rendering.present].astype(np.float32), random.random()
    if not front.memory or not len(features) or kind < 0.5:
        return RunningMean(front)
    start = features[0] if kind < 0.75 else features.mean(axis=0)
    return RunningMean(front, start, front.memory)


class Table:
    """The rows of many renderings end to end, with the zeros of missing ticks in between."""

    def __init__(self, front: Front, renderings: Iterable[tuple[Rendering, RunningMean]]) -> None:
        self.front = front
        gap = np.zeros((front.span, front.width), np.float32)
        parts, self.starts, end = [gap], [], len(gap)
        for (features, present, _), mean in renderings:
            rows = np.zeros((len(present), front.width), np.float32)
            if present.any():
                features = features[present].astype(np.float32)
                rows[present] = front.rows(features, np.array([*map(mean.update, features)]))
            parts += [rows, gap]
            self.starts.append(end)
            end += len(rows) + len(gap)
        self.rows: Floats = np.concatenate(parts)

    def stacked(self, positions: Ints) -> Floats:
        return self.front.stacked(self.rows[positions[:, None] + self.front.taps])

    def vectors(self, front: Front, positions: Ints) -> Floats:
        """`front` is this table's, with a projection."""
        return np.concatenate([front.project(self.stacked(part)) for part in blocks(positions)])


def blocks(positions: Ints) -> list[Ints]:
    return np.array_split(positions, len(positions) // BLOCK + 1)


def indicator(labels: Ints, units: int) -> sparse.csr_array:
    """Units by examples, with a 1 at each example's unit."""
    ones = np.ones(len(labels), np.float32)
    return sparse.csr_array((ones, (labels, np.arange(len(labels)))), (units, len(labels)))


def discriminants(
    table: Table, positions: Ints, labels: Ints, units: int, most: int, shrinkage: float
) -> tuple[Floats, Floats, Floats]:
    """Linear discriminant analysis: the centre, the directions and how well each separates."""
    centre = table.stacked(positions[:: len(positions) // BLOCK + 1]).mean(axis=0)
    total, sums = np.zeros((len(centre), len(centre))), np.zeros((units, len(centre)))
    for part in blocks(np.arange(len(positions))):
        stacked = table.stacked(positions[part]) - centre
        total += stacked.T @ stacked
        sums += indicator(labels[part], units) @ stacked
    counts = np.bincount(labels, minlength=units)
    means = sums / np.maximum(counts, 1)[:, None]
    within = (total - means.T @ sums) / len(labels)
    within += np.eye(len(centre)) * (shrinkage * np.trace(within) / len(centre) + 1e-9)
    # Silence must not outvote the words by sheer length.
    votes = np.minimum(counts, np.percentile(counts[counts > 0], 90))
    spread = (means - votes @ means / votes.sum()) * np.sqrt(votes / votes.sum())[:, None]
    # The scatter between units has low rank, so the eigenproblem is solved among the units.
    solved = linalg.cho_solve(linalg.cho_factor(within), spread.T)
    ratios, mixtures = np.linalg.eigh(spread @ solved)
    kept = np.flatnonzero(ratios > max(ratios[-1] * 1e-6, 1e-12))[::-1][:most]
    return centre, solved @ mixtures[:, kept] / np.sqrt(ratios[kept]), ratios[kept]
