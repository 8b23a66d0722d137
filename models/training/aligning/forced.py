"""Forced alignment: the best path through the words that were said."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.errors import InputError
from lipbus.models.language.units import SILENCE, Units
from lipbus.models.stages.decoder.search import word_chains
from lipbus.models.stages.decoder.viterbi import Chain, Trellis, trace
from lipbus.models.training.data.takes import Take

BATCH_TICKS = 10_000


class Alignment(NamedTuple):
    """For each tick of a take's plain scene."""

    labels: Ints
    states: Ints
    """Tells two visits to one unit apart."""
    words: Ints | None = None
    """How many of the take's words have been finished."""

    def visits(self) -> list[range]:
        edges = [0, *(np.flatnonzero(np.diff(self.states)) + 1), len(self.states)]
        return [range(start, stop) for start, stop in pairwise(edges)]


def align(units: Units, takes: Sequence[Take], scores: Sequence[Floats]) -> list[Alignment]:
    """`scores` are each take's ticks by units."""
    found: dict[int, Alignment] = {}
    for batch in batches([len(each) for each in scores]):
        made = _align_together(units, [takes[n] for n in batch], [scores[n] for n in batch])
        found |= zip(batch, made, strict=True)
    return [found[index] for index in range(len(takes))]


def _align_together(
    units: Units, takes: Sequence[Take], scores: Sequence[Floats]
) -> list[Alignment]:
    """Many takes at once, as the separate parts of one trellis."""
    chains: list[Chain] = []
    starts, ends, node = [], [], 0
    stacked = np.full((max(map(len, scores)), len(takes), len(units)), -np.inf, np.float32)
    stacked[:, :, SILENCE] = 0
    for index, take in enumerate(takes):
        stacked[: len(scores[index]), index] = scores[index]
        own = [Chain(node + at, node + at, [SILENCE]) for at in range(len(take.words) + 1)]
        for at, word in enumerate(take.words):
            own += [
                c._replace(source=node + at, target=node + at + 1) for c in word_chains(units, word)
            ]
        offset = index * len(units)
        chains += [c._replace(columns=[offset + column for column in c.columns]) for c in own]
        starts.append(node)
        ends.append(node + len(take.words))
        node = ends[-1] + 1
    trellis, rows = Trellis(chains, node), stacked.reshape(len(stacked), -1)
    history = [trellis.start(np.array(starts), rows[0])]
    for row in rows[1:]:
        history.append(trellis.step(history[-1], row))
    sources = np.array([chain.source for chain in trellis.chains])[trellis.chain_of]
    alignments = []
    for take, end, own_scores in zip(takes, ends, scores, strict=True):
        best = trellis.best_exit(history[-1], end)
        if best is None:
            raise InputError(f"{take.name}: the clip is too short for its {len(take.words)} words")
        states = trace(history, best)[: len(own_scores)]
        words = sources[states] - (end - len(take.words))
        alignments.append(Alignment(trellis.column[states] % len(units), states, words))
    return alignments


def batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    batch: list[int] = []
    for index in np.argsort(lengths, kind="stable").tolist():
        if batch and len(batch) * lengths[index] > BATCH_TICKS:
            yield batch
            batch = []
        batch.append(index)
    yield batch
