"""Whether a sentence that the search found was really said, and how sure each word is."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from lipbus.models.base.arrays import Floats, Stored
from lipbus.models.language.units import SILENCE
from lipbus.models.stages.decoder.search import Path, Search
from lipbus.models.stages.decoder.viterbi import Tokens

MOST_MARGIN = 25.0
NEARBY_TICKS = 10
VISIBLE_SHARE = 0.8
FADE_DECIBELS, APART_DECIBELS = 0.4, 20.0
SHORT_TICKS = 15
UTTERANCE_SIGNS, WORD_SIGNS = np.array([1, 1, 1, 1, 1, -1]), np.array([1, 1])
"""Whether more of each cue in the evidence speaks for what was heard, or against it."""


class Heard(NamedTuple):
    """One tick, as the decoder keeps it."""

    time_ns: int
    scores: Floats
    """Each unit's score below the best unit's, and then the score of garbage."""
    best: float
    audio_weight: float
    motion: float | None
    level: float
    echo: float
    """The level of the loudest tick since the last command, fading by `FADE_DECIBELS` a tick."""


class Evidence(NamedTuple):
    utterance: Floats
    words: Floats
    motion: float | None
    """The lips' mean motion, or None if they were out of view for much of the time."""

    @property
    def has_lips(self) -> bool:
        return self.motion is not None


def weigh(
    search: Search, ticks: Sequence[Heard], history: Sequence[Tokens], path: Path
) -> Evidence:
    trellis = search.trellis
    columns = trellis.column[path.states].tolist()
    words, spoken = [], []
    for word, start, stop in path.spans:
        fit = [ticks[tick].scores[columns[tick - path.start]] for tick in range(start, stop)]
        spoken += [(score, ticks[start + index]) for index, score in enumerate(fit)]
        tokens, state = history[stop - 1], path.states[stop - 1 - path.start]
        totals = tokens.scores + trellis.leave[tokens.states]
        rivals = [
            totals[index]
            for index in (trellis.exit[tokens.states] == trellis.exit[state]).nonzero()[0]
            if trellis.chains[trellis.chain_of[tokens.states[index]]].word not in (word, "")
        ]
        margin = totals[tokens.states == state][0] - max(rivals, default=-np.inf)
        words.append([math.sqrt(min(max(margin, 0), MOST_MARGIN)), sum(fit) / len(fit)])
    first, last = path.spans[0].start, path.spans[-1].stop
    nearby = [*ticks[max(first - NEARBY_TICKS, 0) : first], *ticks[last : len(history)]]
    utterance = [
        np.mean([score for score, _ in spoken]),
        min(fit for _, fit in words),
        np.mean([score + tick.best for score, tick in spoken]),
        np.mean([min(score - tick.scores[SILENCE], 8) for score, tick in spoken]),
        sum(max(tick.scores[SILENCE], -4) for tick in nearby) / (2 * NEARBY_TICKS),
        _crowding(ticks[: len(history)], first, last),
    ]
    motions = [tick.motion for _, tick in spoken if tick.motion is not None]
    motion = float(np.mean(motions)) if len(motions) >= VISIBLE_SHARE * len(spoken) else None
    return Evidence(np.array(utterance), np.array(words), motion)


def _crowding(ticks: Sequence[Heard], first: int, last: int) -> float:
    """From 0 to 1, how much a sentence seems a scrap of longer talk, loud on either side of it.

    The classifier cannot tell: it has learnt to hear other talk as silence.
    """
    spoken = ticks[first:last]
    before = ticks[max(first - 1, 0)].echo
    around = max([before, *(tick.level for tick in ticks[last + 1 :][-2:])])
    loudness = min(max(1 + (around - max(tick.level for tick in spoken)) / APART_DECIBELS, 0), 1)
    weight = sum(tick.audio_weight for tick in spoken) / len(spoken)
    return loudness * weight**2 * min(SHORT_TICKS / len(spoken), 1)


class Judge(Struct):
    """Logistic regressions on the evidence, each with its offset last."""

    garbage_cost: float
    command: Stored
    """One row for when the lips are out of view, and one for when they are in view."""
    word: Stored
    still_motion: float
    """Lips that move less than this are not the ones that are speaking."""

    def is_command(self, evidence: Evidence) -> float:
        if evidence.motion is not None and evidence.motion < self.still_motion:
            return 0.0
        return float(_logistic(evidence.utterance, self.command[int(evidence.has_lips)]))

    def words_right(self, evidence: Evidence) -> Floats:
        return _logistic(evidence.words, self.word)


def _logistic(cues: Floats, weights: Floats) -> Floats:
    chances: Floats = 0.5 + 0.5 * np.tanh((cues @ weights[:-1] + weights[-1]) / 2)
    return chances
