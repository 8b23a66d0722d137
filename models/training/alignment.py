"""A unit for every tick, from transcripts alone.

States are first spread evenly over the loud part of each take. Then, round after round, a Gaussian
a state is fitted and the takes are aligned again by Viterbi. Later passes give each word or
phoneme as many states as its length has turned out to need.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.arrays import Flags, Floats, Ints
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Modality
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.language.units import SILENCE, Units, with_equal_transitions
from lipbus.models.stages.classifier.front import Front, RunningMean
from lipbus.models.stages.decoder.viterbi import Chain, Trellis, trace
from lipbus.models.training.fronts import Table, discriminants, indicator
from lipbus.models.training.scenes import PADDING, Rendering
from lipbus.models.training.takes import Take

MAX_UNITS, MAX_STATES_A_SYMBOL = 2000, 14
FIRST_ROUNDS, LATER_PASSES, LATER_ROUNDS = 6, 3, 3
SCALES: dict[Modality, float] = {"audio": 0.3, "video": 0.05}
"""Neighbouring ticks repeat each other, and the lips place a boundary less well than the sound."""
BATCH_TICKS = 10_000


class Alignment(NamedTuple):
    """For each tick of a take's plain scene."""

    labels: Ints
    states: Ints
    """Tells two visits to one unit apart."""

    def visits(self) -> list[range]:
        edges = [0, *(np.flatnonzero(np.diff(self.states)) + 1), len(self.states)]
        return [range(start, stop) for start, stop in pairwise(edges)]


def spell(lexicon: Lexicon, states: dict[str, int]) -> Units:
    """Units for symbols, which are phonemes or whole words, with that many states each."""
    names, of_symbol = ["silence"], {}
    for symbol, count in sorted(states.items()):
        of_symbol[symbol] = range(len(names), len(names) + count)
        names += [f"{symbol}/{state + 1}" for state in range(count)]
    spellings = {
        word: [[unit for symbol in way for unit in of_symbol[symbol]] for way in ways]
        for word, ways in lexicon.items()
    }
    return with_equal_transitions(names, spellings)


def learn_transitions(units: Units, alignments: Sequence[Alignment]) -> Units:
    labels = np.concatenate([each.labels for each in alignments])
    exits = np.concatenate([each.labels[:-1][np.diff(each.states) != 0] for each in alignments])
    ticks, visits = (np.bincount(each, minlength=len(units)) for each in (labels, exits))
    leave = ((visits + 2) / (ticks + 3)).astype(np.float32)
    return replace(units, stay=np.log1p(-leave), leave=np.log(leave))


def speech_span(renderings: dict[Modality, Rendering]) -> range:
    """Where a take is loud or, without sound, where its lips move."""
    if "audio" in renderings and renderings["audio"].present.any():
        levels = renderings["audio"].activity
        active = levels >= max(levels.max() - 20, (levels.max() + np.percentile(levels, 10)) / 2)
    else:
        motions = np.convolve(renderings["video"].activity, np.ones(5), "same")
        active = motions >= 0.45 * motions.max()
    return range(int(active.argmax()), len(active) - int(active[::-1].argmax()))


class Aligner:
    def __init__(
        self,
        takes: Sequence[Take],
        fronts: Sequence[Front],
        plain: Sequence[dict[Modality, Rendering]],
    ) -> None:
        self._takes, self._spans = takes, [speech_span(each) for each in plain]
        self._streams = []
        for front in fronts:
            front = replace(front, taps=[-1, 0, 1], mixing=None)
            renderings = [each[front.modality] for each in plain]
            table = Table(front, [(each, RunningMean(front)) for each in renderings])
            self._streams.append((table, [each.present for each in renderings]))

    def run(
        self, lexicon: Lexicon, are_words: bool, ticks_per_state: float
    ) -> tuple[Units, list[Alignment]]:
        symbols = {symbol for ways in lexicon.values() for way in ways for symbol in way}
        if len(symbols) > MAX_UNITS // 2:
            raise InputError(
                f"over the limit of {MAX_UNITS // 2:,} different words without a lexicon"
            )
        first = min(3, MAX_UNITS // len(symbols)) if are_words else 1
        units = spell(lexicon, dict.fromkeys(symbols, first))
        alignments = [
            _spread(take.ticks, [(span, [u for w in take.words for u in units.spellings[w][0]])])
            for take, span in zip(self._takes, self._spans, strict=True)
        ]
        alignments = self._refine(units, alignments, FIRST_ROUNDS)
        for _ in range(LATER_PASSES):
            units, alignments = self._resize(lexicon, units, alignments, are_words, ticks_per_state)
            alignments = self._refine(units, alignments, LATER_ROUNDS)
        return units, alignments

    def _resize(
        self,
        lexicon: Lexicon,
        units: Units,
        alignments: Sequence[Alignment],
        are_words: bool,
        ticks_per_state: float,
    ) -> tuple[Units, list[Alignment]]:
        """Spreading states evenly again also frees one that has settled on the next word."""
        symbols = set(units.symbols()[1:])
        said = [list(_symbols(units, each)) for each in alignments]
        lengths = defaultdict(list)
        for symbol, span in (each for take in said for each in take):
            lengths[symbol].append(len(span))
        wanted = {s: float(np.median(lengths[s] or [1])) / ticks_per_state for s in sorted(symbols)}
        squeeze = min(1, (MAX_UNITS - 2 * len(symbols)) / sum(wanted.values()))
        states = {
            symbol: int(np.clip(round(count * squeeze), 1 + are_words, MAX_STATES_A_SYMBOL))
            for symbol, count in wanted.items()
        }
        units = spell(lexicon, states)
        own = spell({symbol: [(symbol,)] for symbol in states}, states).spellings
        alignments = [
            _spread(take.ticks, [(span, own[symbol][0]) for symbol, span in parts])
            for take, parts in zip(self._takes, said, strict=True)
        ]
        return units, alignments

    def _refine(self, units: Units, alignments: list[Alignment], rounds: int) -> list[Alignment]:
        for _ in range(rounds):
            scorers = [self._gaussians(*stream, units, alignments) for stream in self._streams]
            units, alignments = learn_transitions(units, alignments), list(alignments)
            for batch in _batches([take.ticks for take in self._takes]):
                scores = [self._scores(index, scorers) for index in batch]
                takes = [self._takes[index] for index in batch]
                for index, aligned in zip(batch, align(units, takes, scores), strict=True):
                    alignments[index] = aligned
        return alignments

    def _gaussians(
        self, table: Table, present: Sequence[Flags], units: Units, alignments: Sequence[Alignment]
    ) -> tuple[Floats, Floats]:
        """Each tick's place among the discriminants, and each unit's mean there."""
        ticks = [np.flatnonzero(each) for each in present]
        positions = np.concatenate(
            [start + at for start, at in zip(table.starts, ticks, strict=True)]
        )
        labels = np.concatenate(
            [each.labels[at] for each, at in zip(alignments, ticks, strict=True)]
        )
        shrinkage = 0.01 + table.front.width * 3 / len(labels)
        centre, directions, _ = discriminants(table, positions, labels, len(units), 40, shrinkage)
        front = replace(table.front, centre=centre, projection=directions.astype(np.float32))
        places = np.zeros((len(table.rows), directions.shape[1]), np.float32)
        places[positions] = table.vectors(front, positions)
        counts = np.bincount(labels, minlength=len(units))[:, None]
        return places, indicator(labels, len(units)) @ places[positions] / np.maximum(counts, 1)

    def _scores(self, index: int, scorers: Sequence[tuple[Floats, Floats]]) -> Floats:
        parts: list[Floats] = []
        for (table, present), (places, means) in zip(self._streams, scorers, strict=True):
            if present[index].any():
                own = places[table.starts[index] :][: len(present[index])]
                fit = (own @ means.T - np.square(means).sum(axis=1) / 2) * present[index][:, None]
                parts.append(fit * (SCALES[table.front.modality] if parts else SCALES["audio"]))
        scores: Floats = np.sum(parts, axis=0)
        span = self._spans[index]
        scores[: max(span.start - 4, PADDING), SILENCE] += 5
        scores[min(span.stop + 6, len(scores) - PADDING) :, SILENCE] += 5
        return scores


def align(units: Units, takes: Sequence[Take], scores: Sequence[Floats]) -> list[Alignment]:
    """Forced Viterbi on many takes at once, as the separate parts of one trellis."""
    chains: list[Chain] = []
    starts, ends, node = [], [], 0
    stacked = np.full((max(map(len, scores)), len(takes), len(units)), -np.inf, np.float32)
    stacked[:, :, SILENCE] = 0
    for index, take in enumerate(takes):
        stacked[: len(scores[index]), index] = scores[index]
        own = [
            Chain(node + at, node + at, [SILENCE], [0], [0]) for at in range(len(take.words) + 1)
        ]
        for at, word in enumerate(take.words):
            own += units.chains(node + at, node + at + 1, word)
        offset = index * len(units)
        chains += [c._replace(columns=[offset + column for column in c.columns]) for c in own]
        starts.append(node)
        ends.append(node + len(take.words))
        node = ends[-1] + 1
    trellis, rows = Trellis(chains, node), stacked.reshape(len(stacked), -1)
    history = [trellis.start(np.array(starts), rows[0])]
    for row in rows[1:]:
        history.append(trellis.step(history[-1], row))
    alignments = []
    for take, end, own_scores in zip(takes, ends, scores, strict=True):
        best = trellis.best_exit(history[-1], end)
        if best is None:
            raise InputError(f"{take.name}: the clip is too short for its {len(take.words)} words")
        states = trace(history, best)[: len(own_scores)]
        alignments.append(Alignment(trellis.column[states] % len(units), states))
    return alignments


def _batches(lengths: Sequence[int]) -> Iterator[list[int]]:
    batch: list[int] = []
    for index in np.argsort(lengths, kind="stable").tolist():
        if batch and len(batch) * lengths[index] > BATCH_TICKS:
            yield batch
            batch = []
        batch.append(index)
    yield batch


def _spread(ticks: int, parts: Sequence[tuple[range, Sequence[int]]]) -> Alignment:
    labels = np.zeros(ticks + 2 * PADDING, int)
    for span, units in parts:
        labels[span] = np.array(units)[np.arange(len(span)) * len(units) // len(span)]
    return Alignment(labels, labels)


def _symbols(units: Units, alignment: Alignment) -> Iterator[tuple[str, range]]:
    """Each symbol that was said, with its ticks."""
    said: list[tuple[str, range]] = []
    for visit in alignment.visits():
        symbol, _, state = units.names[alignment.labels[visit.start]].rpartition("/")
        if state == "1":
            said.append((symbol, visit))
        elif symbol:
            said[-1] = (symbol, range(said[-1][1].start, visit.stop))
    return iter(said)
