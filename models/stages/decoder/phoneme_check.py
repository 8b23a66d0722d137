"""A sentence weighed against what was really said: any phonemes, in any order."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from lipbus.models.base.arrays import Floats, Stored
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import SILENT_LEVEL
from lipbus.models.language.units import SILENCE
from lipbus.models.stages.decoder.cues import Evidence
from lipbus.models.stages.decoder.logistic import Logistic
from lipbus.models.stages.decoder.search import Path
from lipbus.models.stages.decoder.trail import Tick, Trail


class PhonemeCues(NamedTuple):
    """A gap is how far the sentence's phoneme falls short of the likeliest one, at one tick."""

    mean_gap: float
    worst_gap: float
    """The mean over the worst few ticks in a row."""
    worst_word_gap: float
    sureness: float
    """The mean log posterior of the likeliest phoneme. Mere noise fits anything."""
    length: float
    """The logarithm of the number of ticks. Other talk often holds a short command by chance."""


class Neighbours(NamedTuple):
    """How many ticks of the same voice there were, close to the sentence."""

    before: float
    after: float


class PhonemeCheck(Struct, frozen=True):
    expected: Stored
    """Units by phoneme states: how well each state stands for each unit, from 0 to 1."""
    log_priors: Stored
    """The phoneme states'."""
    said: Logistic = Logistic()
    """On `PhonemeCues`: whether the sentence is what was said."""
    worst_ticks: int = 6
    most_gap: float = 12.0
    near_ticks: int = 10
    """Speech this close to a sentence is part of the same utterance."""
    most_neighbours: float = 2.5
    """Fewer ticks of it than this may be a breath, or the edge of a word."""
    room_ticks: int = 60
    """The room is judged by this long before. If it was `room_margin` decibels quieter than the
    sentence, what is no louder than the room is a television or other people."""
    room_margin: float = 5.0
    faintest: float = 28.0
    """A sound this many decibels below the sentence's loudest is not the same voice."""
    trusted_weights: tuple[float, float] = (0.35, 0.65)
    """The check counts for nothing at the first weight of the sound, and in full at the second."""

    def trust(self, evidence: Evidence) -> float:
        weight = sum(tick.audio_weight for _, tick in evidence.spoken) / len(evidence.spoken)
        is_heard = any(tick.phonemes is not None for _, tick in evidence.spoken)
        return float(np.interp(weight, self.trusted_weights, [0, 1])) if is_heard else 0.0

    def cues(self, evidence: Evidence) -> PhonemeCues:
        units = [unit for unit, _ in evidence.spoken]
        posteriors = self._log_posteriors([tick for _, tick in evidence.spoken])
        scores = posteriors - self.log_priors
        likelihoods = np.exp(scores - scores.max(axis=1, keepdims=True))
        fits = (likelihoods * self.expected[units]).max(axis=1)
        gaps = np.log(fits + math.exp(-self.most_gap))
        run = np.full(self.worst_ticks, 1 / self.worst_ticks)
        ends = np.cumsum([span.stop - span.start for span in evidence.spans])
        return PhonemeCues(
            mean_gap=float(gaps.mean()),
            worst_gap=float(np.convolve(gaps, run).min()),
            worst_word_gap=min(float(word.mean()) for word in np.split(gaps, ends[:-1])),
            sureness=float(posteriors.max(axis=1).mean()),
            length=math.log(len(gaps)),
        )

    def neighbours(self, trail: Trail, path: Path) -> Neighbours:
        first, last = path.spans[0].start, path.spans[-1].stop
        earlier, peak = trail.before(first), max(tick.level for tick in trail.ticks[first:last])
        room = [tick.level for tick in earlier[-self.room_ticks : -self.near_ticks]]
        room_level = float(np.percentile(room, 90)) if room else SILENT_LEVEL
        floor = peak - self.faintest
        if room_level < peak - self.room_margin:
            floor = max(floor, room_level + 3)

        def speech(ticks: Sequence[Tick]) -> float:
            loud = [tick for tick in ticks if tick.level > floor and trail.is_after_command(tick)]
            return float(np.sum(1 - np.exp(self._log_posteriors(loud)[:, SILENCE])))

        after = trail.ticks[last : len(trail.history)][: self.near_ticks]
        return Neighbours(speech(earlier[-self.near_ticks :]), speech(after))

    def _log_posteriors(self, ticks: Sequence[Tick]) -> Floats:
        """Ticks by phoneme states. A tick without sound is silence."""
        posteriors = np.full((len(ticks), len(self.log_priors)), -self.most_gap)
        posteriors[:, SILENCE] = 0
        for row, tick in zip(posteriors, ticks, strict=True):
            if tick.phonemes is not None:
                if len(tick.phonemes) != len(row):
                    raise InputError("the phonemes are not this model's")
                row[:] = tick.phonemes
        return posteriors
