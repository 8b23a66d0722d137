"""The evidence, in a model's own scores, that a sentence which the search found was said."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from lipbus.models.base.ticks import SILENT_LEVEL
from lipbus.models.language.grammar import WILDCARD
from lipbus.models.language.units import SILENCE
from lipbus.models.stages.decoder.search import FREE_SPEECH, Path, Span
from lipbus.models.stages.decoder.trail import Tick, Trail
from lipbus.models.stages.decoder.viterbi import Tokens, Trellis


class CueLimits(Struct, frozen=True):
    """Past each limit, more of a cue says no more."""

    most_margin: float = 25.0
    most_speechiness: float = 8.0
    most_intrusion: float = 4.0
    nearby_ticks: int = 10
    visible_share: float = 0.8
    """The lips count as in view if they were for this much of the sentence."""
    fade_decibels: float = 0.4
    """How much less, for each tick, an earlier sound counts as crowding."""
    apart_decibels: float = 20.0
    """A sound this far below the sentence does not crowd it."""
    short_ticks: int = 15
    """A longer sentence is less likely to be a scrap of other talk."""


class WordCues(NamedTuple):
    margin: float
    """The root of its lead over the best other word that ends at the same tick and node."""
    fit: float
    """Its mean score below the best unit."""


class SentenceCues(NamedTuple):
    fit: float
    worst_word_fit: float
    likelihood: float
    speechiness: float
    """Its mean score above silence."""
    quiet_around: float
    """The score of silence just before and after it."""
    apartness: float
    """From -1 to 0: lower if it seems a scrap of longer talk, loud on either side of it."""


class OddWordCues(NamedTuple):
    fit: float
    """That of the word which fits worst."""
    against_rest: float
    """The same, less the whole sentence's."""
    worst_run: float
    """Less the root of the most log likelihood that any run of ticks lost, pauses included."""
    quiet_around: float
    """As the sentence's. A first or last word that is another is left outside it."""


class Evidence(NamedTuple):
    """More of any cue speaks for the sentence. The wildcard's ticks play no part."""

    sentence: SentenceCues
    odd_word: OddWordCues
    words: list[WordCues]
    spoken: list[tuple[int, Tick]]
    """Each tick of its words, with the unit that the path was in."""
    spans: list[Span]
    motion: float | None
    """The lips' mean motion, or None if they were out of view for much of the time."""

    @property
    def audio_weight(self) -> float:
        return sum(tick.audio_weight for _, tick in self.spoken) / len(self.spoken)


def gather(trail: Trail, history: Sequence[Tokens], path: Path, limits: CueLimits) -> Evidence:
    trellis, ticks = trail.search.trellis, trail.ticks
    spans = [span for span in path.spans if span.word != WILDCARD]
    units = trellis.column[path.states].tolist()
    words, spoken = [], []
    for word, start, stop in spans:
        own = [(units[index - path.start], ticks[index]) for index in range(start, stop)]
        margin = _margin(trellis, history[stop - 1], path.states[stop - 1 - path.start], word)
        fit = sum(tick.scores[unit] for unit, tick in own) / len(own)
        words.append(WordCues(math.sqrt(min(max(margin, 0), limits.most_margin)), float(fit)))
        spoken += own
    first, last = path.spans[0].start, path.spans[-1].stop
    nearby = [*ticks[max(first - limits.nearby_ticks, 0) : first], *ticks[last : len(history)]]
    fits = np.array([tick.scores[unit] for unit, tick in spoken])
    silences = np.array([tick.scores[SILENCE] for _, tick in spoken])
    quiet = sum(max(tick.scores[SILENCE], -limits.most_intrusion) for tick in nearby)
    sentence = SentenceCues(
        fit=float(fits.mean()),
        worst_word_fit=min(word.fit for word in words),
        likelihood=float(np.mean(fits + [tick.best for _, tick in spoken])),
        speechiness=float(np.minimum(fits - silences, limits.most_speechiness).mean()),
        quiet_around=float(quiet / (2 * limits.nearby_ticks)),
        apartness=-_crowding(trail, first, last, len(history), limits),
    )
    motions = [tick.motion for _, tick in spoken if tick.motion is not None]
    motion = float(np.mean(motions)) if len(motions) >= limits.visible_share * len(spoken) else None
    passed = zip(units[first - path.start :], ticks[first:last], strict=False)
    along = [tick.scores[unit] + tick.best for unit, tick in passed if unit != FREE_SPEECH]
    worst = sentence.worst_word_fit
    odd_word = OddWordCues(worst, worst - sentence.fit, worst_run(along), sentence.quiet_around)
    return Evidence(sentence, odd_word, words, spoken, spans, motion)


def worst_run(log_likelihoods: Iterable[float]) -> float:
    """Less the root of the most that any run of them adds up to below zero."""
    totals = np.cumsum([0, *log_likelihoods])
    return -math.sqrt((np.maximum.accumulate(totals) - totals).max())


def _margin(trellis: Trellis, tokens: Tokens, state: int, word: str) -> float:
    totals = tokens.scores + trellis.exit_weight[tokens.states]
    rivals = [
        totals[index]
        for index in (trellis.exit[tokens.states] == trellis.exit[state]).nonzero()[0]
        if trellis.chains[trellis.chain_of[tokens.states[index]]].word not in (word, "")
    ]
    return float(totals[tokens.states == state][0] - max(rivals, default=-np.inf))


def _crowding(trail: Trail, first: int, last: int, now: int, limits: CueLimits) -> float:
    """From 0 to 1. A taught classifier cannot tell: it has learnt to hear other talk as silence."""
    spoken, earlier = trail.ticks[first:last], trail.before(max(first - 1, 0))
    echoes = [
        tick.level - limits.fade_decibels * age
        for age, tick in enumerate(reversed(earlier), 1)
        if trail.is_after_command(tick)
    ]
    after = [tick.level for tick in trail.ticks[last + 1 : now][-2:]]
    below = max(tick.level for tick in spoken) - max([SILENT_LEVEL, *echoes, *after])
    loudness = min(max(1 - below / limits.apart_decibels, 0), 1)
    weight = sum(tick.audio_weight for tick in spoken) / len(spoken)
    return loudness * weight**2 * min(limits.short_ticks / len(spoken), 1)
