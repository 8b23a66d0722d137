"""A unit for every tick, from transcripts alone.

States are first spread evenly over the loud part of each take. Then, round after round, a Gaussian
a state is fitted and the takes are aligned again by Viterbi. Later passes give each word or
phoneme as many states as its length has turned out to need.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.arrays import Flags, Floats
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.context import RunningMean
from lipbus.models.frontends.front_end import Block, FrontEnd
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.language.units import SILENCE, Units, new_units
from lipbus.models.stages.classifier.decider import Projection
from lipbus.models.stages.classifier.machine import Machine
from lipbus.models.training.aligning.forced import Alignment, align, batches
from lipbus.models.training.aligning.spans import speech_odds, speech_span
from lipbus.models.training.augmenting.scenes import PADDING
from lipbus.models.training.data.table import Table, unit_means
from lipbus.models.training.data.takes import Take
from lipbus.models.training.fitting.discriminants import discriminants

MAX_UNITS = 2000
FIRST_ROUNDS, LATER_PASSES, LATER_ROUNDS = 6, 3, 3
SEEDED_ROUNDS = 2
SCALES: dict[Modality, float] = {"audio": 0.3, "video": 0.05}
"""Neighbouring ticks repeat each other, and the lips place a boundary less well than the sound."""
N_DISCRIMINANTS = 40
EVEN_TICKS_PER_STATE = 3.0
"""States that are only spread evenly are placed roughly, so they are no shorter than this."""
SLACK_BEFORE, SLACK_AFTER, SILENCE_BONUS = 4, 6, 5
"""Further than these ticks from that span, silence is favoured by this much."""


def spell(lexicon: Lexicon, n_states: dict[str, int]) -> Units:
    """Units for symbols, which are phonemes or whole words, with that many states each."""
    return new_units(dict(sorted(n_states.items()))).with_words(lexicon)


def learn_transitions(units: Units, alignments: Sequence[Alignment]) -> Units:
    labels = np.concatenate([each.labels for each in alignments])
    exits = np.concatenate([each.labels[:-1][np.diff(each.states) != 0] for each in alignments])
    ticks, visits = (np.bincount(each, minlength=len(units)) for each in (labels, exits))
    leave = ((visits + 2) / (ticks + 3)).astype(np.float32)
    return replace(units, stay=np.log1p(-leave), leave=np.log(leave))


class Aligner:
    """`phonemes` is an SVM on the sound's features, which knows speech when it hears it."""

    most_states = 14
    """Of one word or phoneme."""

    def __init__(
        self,
        takes: Sequence[Take],
        front_ends: Sequence[FrontEnd],
        plain: Sequence[dict[Modality, Block]],
        phonemes: Machine | None = None,
    ) -> None:
        self._takes, self._spans = takes, [speech_span(each) for each in plain]
        self._odds = [speech_odds(phonemes, each["audio"]) for each in plain] if phonemes else []
        for index, odds in enumerate(self._odds):
            if len(spoken := np.flatnonzero(odds > 0)) >= len(self._spans[index]) / 2:
                self._spans[index] = range(spoken[0], spoken[-1] + 1)
        self._streams = []
        self._modalities = [front_end.modality for front_end in front_ends]
        for front_end in front_ends:
            # Rows that come late, as the speech encoder's do, already hold their neighbours.
            taps = [0] if front_end.delay else [-1, 0, 1]
            context = replace(front_end.context, taps=taps, mixing=None)
            clips = [each[front_end.modality] for each in plain]
            table = Table(context, [(clip, RunningMean(context)) for clip in clips])
            self._streams.append((table, [clip.present for clip in clips]))

    def run(
        self,
        lexicon: Lexicon,
        are_words: bool,
        ticks_per_state: float,
        word_spans: Sequence[Sequence[range]] | None = None,
    ) -> tuple[Units, list[Alignment]]:
        """With `word_spans`, each take's words start out where those say."""
        symbols = {symbol for ways in lexicon.values() for way in ways for symbol in way}
        if len(symbols) > MAX_UNITS // 2:
            raise InputError(
                f"over the limit of {MAX_UNITS // 2:,} different words without a lexicon"
            )
        if word_spans and are_words:
            said = self._words_at(word_spans)
            units, alignments = self._resize(lexicon, said, are_words, ticks_per_state)
            return units, self._refine(units, alignments, SEEDED_ROUNDS)
        first = min(3, MAX_UNITS // len(symbols)) if are_words else 1
        units = spell(lexicon, dict.fromkeys(symbols, first))
        alignments = [
            _spread(take.ticks, [(span, [u for w in take.words for u in units.spellings[w][0]])])
            for take, span in zip(self._takes, self._spans, strict=True)
        ]
        alignments = self._refine(units, alignments, FIRST_ROUNDS)
        for _ in range(LATER_PASSES):
            said = [list(_symbols(units, each)) for each in alignments]
            units, alignments = self._resize(lexicon, said, are_words, ticks_per_state)
            alignments = self._refine(units, alignments, LATER_ROUNDS)
        return units, alignments

    def spread(
        self, lexicon: Lexicon, ticks_per_state: float, word_spans: Sequence[Sequence[range]]
    ) -> tuple[Units, list[Alignment]]:
        """Each word's states evenly over its span, with no aligning."""
        ticks_per_state = max(ticks_per_state, EVEN_TICKS_PER_STATE)
        return self._resize(lexicon, self._words_at(word_spans), True, ticks_per_state)

    def _words_at(self, word_spans: Sequence[Sequence[range]]) -> list[list[tuple[str, range]]]:
        pairs = zip(self._takes, word_spans, strict=True)
        return [list(zip(take.words, spans, strict=True)) for take, spans in pairs]

    def _resize(
        self,
        lexicon: Lexicon,
        said: Sequence[Sequence[tuple[str, range]]],
        are_words: bool,
        ticks_per_state: float,
    ) -> tuple[Units, list[Alignment]]:
        """Spreading states evenly again also frees one that has settled on the next word."""
        symbols = {symbol for ways in lexicon.values() for way in ways for symbol in way}
        lengths = defaultdict(list)
        for symbol, span in (each for take in said for each in take):
            lengths[symbol].append(len(span))
        wanted = {s: float(np.median(lengths[s] or [1])) / ticks_per_state for s in sorted(symbols)}
        squeeze = min(1, (MAX_UNITS - 2 * len(symbols)) / sum(wanted.values()))
        states = {
            symbol: int(np.clip(round(count * squeeze), 1 + are_words, self.most_states))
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
            for batch in batches([take.ticks for take in self._takes]):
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
        shrinkage = 0.01 + table.context.width * 3 / len(labels)
        centre, directions, _ = discriminants(
            table, positions, labels, len(units), N_DISCRIMINANTS, shrinkage
        )
        projection = Projection(centre, directions.astype(np.float32))
        places = np.zeros((len(table.rows), directions.shape[1]), np.float32)
        places[positions] = table.vectors(projection, positions)
        return places, unit_means(places[positions], labels, len(units))

    def _scores(self, index: int, scorers: Sequence[tuple[Floats, Floats]]) -> Floats:
        parts: list[Floats] = []
        for modality, (table, present), (places, means) in zip(
            self._modalities, self._streams, scorers, strict=True
        ):
            if present[index].any():
                own = places[table.starts[index] :][: len(present[index])]
                fit = (own @ means.T - np.square(means).sum(axis=1) / 2) * present[index][:, None]
                parts.append(fit * (SCALES[modality] if parts else SCALES["audio"]))
        scores: Floats = np.sum(parts, axis=0)
        if self._odds:
            scores[:, SILENCE] -= self._odds[index]
        span = self._spans[index]
        scores[: max(span.start - SLACK_BEFORE, PADDING), SILENCE] += SILENCE_BONUS
        scores[min(span.stop + SLACK_AFTER, len(scores) - PADDING) :, SILENCE] += SILENCE_BONUS
        return scores


def _spread(ticks: int, parts: Sequence[tuple[range, Sequence[int]]]) -> Alignment:
    labels = np.zeros(ticks + 2 * PADDING, int)
    for span, units in parts:
        labels[span] = np.array(units)[np.arange(len(span)) * len(units) // len(span)]
    return Alignment(labels, labels)


def _symbols(units: Units, alignment: Alignment) -> Iterator[tuple[str, range]]:
    """Each symbol that was said, with its ticks."""
    said: list[tuple[str, range]] = []
    for visit in alignment.visits():
        unit = alignment.labels[visit.start]
        if units.states[unit] == 1:
            said.append((units.symbols[unit], visit))
        elif unit != SILENCE:
            said[-1] = (units.symbols[unit], range(said[-1][1].start, visit.stop))
    return iter(said)
