"""Linear discriminant analysis, on more ticks than fit in memory at once."""

import numpy as np
from scipy import linalg

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.training.data.table import BLOCK, Table, blocks, indicator


def discriminants(
    table: Table, positions: Ints, labels: Ints, units: int, most: int, shrinkage: float
) -> tuple[Floats, Floats, Floats]:
    """The centre, the directions and how well each separates."""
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
