"""A sentence weighed against what was really said: any phonemes, in any order."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats, Stored
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import SILENT_LEVEL
from lipbus.models.language.units import SILENCE
from lipbus.models.stages.decoder.by_ear import by_ear
from lipbus.models.stages.decoder.cues import Evidence, worst_run
from lipbus.models.stages.decoder.logistic import Logistic
from lipbus.models.stages.decoder.search import Path
from lipbus.models.stages.decoder.trail import Tick, Trail
from lipbus.models.stages.decoder.verifier import Claim, ClaimScales, Verifier, claim_of
from lipbus.models.stages.decoder.voice_check import VoiceCheck


class WholeCues(NamedTuple):
    """A gap is how far the sentence's phoneme falls short of the likeliest one, at one tick."""

    tick_gap: float
    phoneme_gap: float
    """The mean over its phonemes, each at its best tick."""
    likelihood: float
    """Its phonemes' mean scaled log likelihood. Mere noise leaves no gap, but favours nothing."""
    length: float
    """The logarithm of the number of ticks. Other talk often holds a short command by chance."""


class PartCues(NamedTuple):
    """A word's gaps or scaled log likelihoods are summed, over the root of its length."""

    worst_word_gap: float
    """Against the sentence's own mean gap, which an accent or a room widens throughout."""
    worst_word_likelihood: float
    worst_run: float
    """Less the root of the most log likelihood that any run of ticks lost."""
    vagueness: float
    """Less the mean log posterior of the likeliest phoneme. In noise every word fits less well."""
    length: float
    """A long sentence has more places to be unclear in."""


class Neighbours(NamedTuple):
    """How many ticks of the same voice there were, close to the sentence."""

    before: float
    after: float
    lately: float
    """In all the time that the room is judged by."""


class InView(Struct, frozen=True):
    """With lips in view, the check counts only as far as the sound is this speaker's, and clear.

    It counts for nothing at the first value of each pair, and in full at the second.
    """

    weight: tuple[float, float] = (0.1, 0.25)
    """The sound's, in fusion."""
    spoken_share: tuple[float, float] = (0.4, 0.7)
    """How much of the sentence is speech to the ear. A mouthed one has none."""
    clarity: tuple[float, float] = (-0.65, -0.5)
    """The opposite of `PartCues.vagueness`."""
    gap_weight: tuple[float, float] = (0.3, 0.6)
    """Gaps need more of the weight, since a second talker leaves clear phonemes of other words."""
    idle_weight: tuple[float, float] = (0.85, 0.95)
    """With this much, the lips vouch for nothing, so the check counts however vague the sound."""
    enough_weight: float = 0.75
    """With this much and clear sound, the sentence is searched again by the sound alone. Before a
    voice begins, the lips have weight, since the command may be mouthed."""
    sure: float = 0.9
    reach: Annotated[int, Meta(ge=0, le=60)] = 8
    """A sentence that is less than `sure` is aligned to the sound alone, within so many ticks."""
    lead: float = 3.0
    """Nearby speech is the speaker's only where both streams put silence this far behind."""


class PhonemeCheck(Struct, frozen=True):
    expected: Stored
    """Units by phoneme states: how well each state stands for each unit, from 0 to 1."""
    log_priors: Stored
    """The phoneme states'."""
    whole: Logistic = Logistic()
    """On `WholeCues`: whether this sentence was said, rather than something quite different."""
    parts: Logistic = Logistic()
    """On `PartCues`: whether it was said, rather than the same with another word in it."""
    verifier: Verifier | None = None
    """Stands in for `parts`, if the units are the phoneme states themselves."""
    close_verifier: Verifier | None = None
    """Beside it, for words that differ by a consonant or two."""
    claim_scales: ClaimScales = ClaimScales()
    voice: VoiceCheck | None = None
    most_gap: float = 12.0
    near_ticks: int = 10
    """Speech this close to a sentence is part of the same utterance."""
    least_speech: float = 0.5
    """A tick that is no likelier than this to be speech is left out, lest doubts add up."""
    most_neighbours: float = 2.5
    """Fewer ticks of speech than this may be a breath, or the edge of a word."""
    touching_ticks: int = 0
    """So many just before it count twice: the rest of a short word may hide in its first."""
    room_ticks: int = 60
    """The room is judged by this long before. If it was `room_margin` decibels quieter than the
    sentence, what is no louder than the room is a television or other people."""
    room_margin: float = 6.5
    short_ticks: int = 30
    short_room_margin: float = 10.0
    """A sentence no longer than that needs this margin, or it may be the stressed word of talk."""
    sure_speech: float = 0.9
    sure_weight: float = 0.7
    """After one, a tick this sure to be speech counts so much, even if no louder than the room.
    The encoder follows the louder voice, and is seldom so sure of another just after it."""
    talk_ticks: float = 12.0
    talk_cost: float = 4.0
    """So many ticks of talk lately lower the log odds by this much: it may be a pause in talk."""
    scrap_ticks: int = 20
    """A longer sentence pays less of that, being unlikely by chance. It may be a second try."""
    faintest: float = 28.0
    """A sound this many decibels below the sentence's loudest is not the same voice."""
    in_view: InView = InView()
    suffices: bool = False
    """Whether, as far as it is trusted, it stands in for the rejector's other regressions."""

    def __post_init__(self) -> None:
        self.whole.check(WholeCues)
        self.parts.check(PartCues)
        if self.verifier and len(self.expected) != len(self.log_priors):
            raise ValueError("its verifier is for other units")

    def trust(self, evidence: Evidence) -> float:
        if all(tick.phonemes is None for _, tick in evidence.spoken):
            return 0.0
        if evidence.motion is None:
            return 1.0
        idleness = np.interp(evidence.audio_weight, self.in_view.idle_weight, [0, 1])
        return max(self._clearness(evidence), float(idleness))

    def needs_no_lips(self, evidence: Evidence) -> bool:
        """Whether the lips had a say in a sentence whose sound has turned out to be enough."""
        is_mostly_heard = self.in_view.enough_weight <= evidence.audio_weight < 1
        return self.suffices and is_mostly_heard and self._clearness(evidence) == 1

    def _clearness(self, evidence: Evidence) -> float:
        posteriors = self._log_posteriors([tick for _, tick in evidence.spoken])
        parts = [
            (evidence.audio_weight, self.in_view.weight),
            (1 - np.exp(posteriors[:, SILENCE]).mean(), self.in_view.spoken_share),
            (posteriors.max(axis=1).mean(), self.in_view.clarity),
        ]
        return min(float(np.interp(value, ends, [0, 1])) for value, ends in parts)

    def cues(self, evidence: Evidence) -> tuple[WholeCues, PartCues]:
        expected = self.expected[[unit for unit, _ in evidence.spoken]]
        posteriors = self._log_posteriors([tick for _, tick in evidence.spoken])
        scores = posteriors - self.log_priors
        fits = (np.exp(scores - scores.max(axis=1, keepdims=True)) * expected).max(axis=1)
        gaps = np.log(fits + math.exp(-self.most_gap))
        phonemes = np.flatnonzero(np.diff(expected, axis=0, prepend=-1).any(axis=1))
        lengths = np.array([span.stop - span.start for span in evidence.spans])
        likelihoods, length = gaps + scores.max(axis=1), math.log(len(gaps))
        whole = WholeCues(
            tick_gap=float(gaps.mean()),
            phoneme_gap=float(np.maximum.reduceat(gaps, phonemes).mean()),
            likelihood=float(likelihoods.mean()),
            length=length,
        )
        words = np.add.reduceat(
            [gaps - gaps.mean(), likelihoods], lengths.cumsum() - lengths, axis=1
        )
        worst_gap, worst_likelihood = (words / np.sqrt(lengths)).min(axis=1).tolist()
        vagueness = -float(posteriors.max(axis=1).mean())
        return whole, PartCues(
            worst_gap, worst_likelihood, worst_run(likelihoods), vagueness, length
        )

    def claim(self, evidence: Evidence) -> Claim:
        units, ticks = zip(*evidence.spoken, strict=True)
        posteriors = self._log_posteriors(ticks)
        lengths = [span.stop - span.start for span in evidence.spans]
        scores = posteriors - self.log_priors
        return claim_of(np.array(units), posteriors, scores, lengths, self.claim_scales)

    def was_a_voice(self, evidence: Evidence) -> float:
        ticks = [tick for _, tick in evidence.spoken]
        return self.voice(self._log_posteriors(ticks)[:, SILENCE]) if self.voice else 1.0

    def hear(self, trail: Trail, path: Path, evidence: Evidence) -> tuple[float, Neighbours]:
        """The probability that the sentence was said, and the speech around it."""
        near = self.neighbours(trail, path, evidence)
        chance = self.was_said(evidence, near)
        is_alone = max(near.before, near.after) <= self.most_neighbours
        if evidence.motion is None or (is_alone and chance >= self.in_view.sure):
            return chance, near
        heard = by_ear(trail, path, evidence, self.in_view.reach)
        near = self.neighbours(trail, path, heard)
        return max(chance, self.was_said(heard, near)), near

    def was_said(self, evidence: Evidence, neighbours: Neighbours) -> float:
        whole, parts = self.cues(evidence)
        doubt = self.talk_cost * min(neighbours.lately / self.talk_ticks, 1)
        doubt *= min(self.scrap_ticks / len(evidence.spoken), 1)
        chance = self.whole(whole, -doubt)
        if self.verifier:
            claim = self.claim(evidence)
            chance *= self.verifier(claim) * (
                self.close_verifier(claim) if self.close_verifier else 1
            )
        else:
            chance *= self.parts(parts)
        if evidence.motion is None:
            return chance
        return 1 - (1 - chance) * float(
            np.interp(evidence.audio_weight, self.in_view.gap_weight, [0, 1])
        )

    def neighbours(self, trail: Trail, path: Path, heard: Evidence) -> Neighbours:
        """Beyond the sentence, both as the path has it and as it was `heard`."""
        spans = [*path.spans, *heard.spans]
        first, last = min(span.start for span in spans), max(span.stop for span in spans)
        earlier, peak = trail.before(first), max(tick.level for tick in trail.ticks[first:last])
        room = [tick.level for tick in earlier[-self.room_ticks : -self.near_ticks]]
        room_level = float(np.percentile(room, 98)) if room else SILENT_LEVEL
        floor = faintest = peak - self.faintest
        is_short = last - first <= self.short_ticks
        if room_level < peak - (self.short_room_margin if is_short else self.room_margin):
            floor = max(floor, room_level + 1)

        def speech(ticks: Sequence[Tick], floor: float, least: float = self.least_speech) -> float:
            """The sum of the ticks' probabilities of speech, where they are over `least`."""
            loud = [tick for tick in ticks if tick.level > floor and trail.is_after_command(tick)]
            own = [
                tick
                for tick in loud
                if tick.motion is None or tick.scores[SILENCE] < -self.in_view.lead
            ]
            chances = 1 - np.exp(self._log_posteriors(own)[:, SILENCE])
            return float(chances[chances > least].sum())

        after = trail.ticks[last : len(trail.history)][: self.near_ticks]
        sure = self.sure_weight * speech(after, faintest, self.sure_speech) if is_short else 0
        before = earlier[-self.near_ticks :]
        if len(path.spans) > 1:  # A word said alone often begins with a hum or a hiss.
            before += earlier[::-1][: self.touching_ticks]
        return Neighbours(
            speech(before, floor),
            max(speech(after, floor), sure),
            speech(earlier[-self.room_ticks :], floor),
        )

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
