"""Each word as a row of states, found by matching the encoder's features across its takes."""

from collections.abc import Sequence

import numpy as np

from lipbus.models.base.arrays import Flags, Floats
from lipbus.models.language.units import Units
from lipbus.models.training.aligning.flat_start import Aligner
from lipbus.models.training.aligning.forced import Alignment
from lipbus.models.training.data.table import Table, unit_means

REACH = 6.0
"""The length given to features and means, which sets how sharply they tell states apart."""


def directions(rows: Floats) -> Floats:
    """Each row at length 1. A row of zeros stays so."""
    scaled: Floats = rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)
    return scaled


class CosineAligner(Aligner):
    """Two takes are too few to learn discriminants from, and the encoder's features need none."""

    most_states = 90

    def _gaussians(
        self, table: Table, present: Sequence[Flags], units: Units, alignments: Sequence[Alignment]
    ) -> tuple[Floats, Floats]:
        places = directions(table.rows)
        rows = np.concatenate(
            [places[start:][: len(each)] for start, each in zip(table.starts, present, strict=True)]
        )
        labels = np.concatenate([each.labels for each in alignments])
        return REACH * places, REACH * directions(unit_means(rows, labels, len(units)))
