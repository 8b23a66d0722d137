"""Many clips' features, laid out so that the ticks around any one can be looked up at once."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.frontends.context import Context, RunningMean
from lipbus.models.frontends.front_end import Block

BLOCK = 4096


class Table:
    """The context's rows of each clip end to end, with the zeros of missing ticks in between."""

    def __init__(self, context: Context, clips: Iterable[tuple[Block, RunningMean]]) -> None:
        self.context = context
        gap = np.zeros((max(map(abs, context.taps)), context.width), np.float32)
        parts, self.starts, end = [gap], [], len(gap)
        for clip, mean in clips:
            parts += [context.rows(clip.features, clip.present, mean), gap]
            self.starts.append(end)
            end += len(clip.present) + len(gap)
        self.rows: Floats = np.concatenate(parts)

    def stacked(self, positions: Ints) -> Floats:
        return self.context.stacked(self.rows, positions)

    def vectors(self, projection: Callable[[Floats], Floats], positions: Ints) -> Floats:
        return np.concatenate([projection(self.stacked(part)) for part in blocks(positions)])


def blocks(positions: Ints) -> list[Ints]:
    return np.array_split(positions, len(positions) // BLOCK + 1)


def indicator(labels: Ints, n_units: int) -> sparse.csr_array:
    """Units by examples, with a 1 at each example's unit."""
    ones = np.ones(len(labels), np.float32)
    return sparse.csr_array((ones, (labels, np.arange(len(labels)))), (n_units, len(labels)))


def unit_means(rows: Floats, labels: Ints, n_units: int) -> Floats:
    """Zeros for a unit with no example."""
    counts = np.bincount(labels, minlength=n_units)[:, None]
    means: Floats = indicator(labels, n_units) @ rows / np.maximum(counts, 1)
    return means
