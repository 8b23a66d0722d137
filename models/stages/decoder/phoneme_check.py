"""A sentence weighed against what was really said: any phonemes, in any order."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats, Stored
from lipbus.models.base.errors import InputError
from lipbus.models.language.units import SILENCE
from lipbus.models.stages.decoder.cues import Evidence, worst_run
from lipbus.models.stages.decoder.logistic import Logistic
from lipbus.models.stages.decoder.neighbours import NeighbourCheck, Neighbours
from lipbus.models.stages.decoder.one_stream import by_ear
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
    neighbours: NeighbourCheck = NeighbourCheck()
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
        near = self.neighbours.count(trail, path.spans, len(path.spans))
        chance = self.was_said(evidence, near)
        is_alone = max(near.before, near.after) <= self.neighbours.most_ticks
        if evidence.motion is None or (is_alone and chance >= self.in_view.sure):
            return chance, near
        heard = by_ear(trail, path, evidence, self.in_view.reach)
        near = self.neighbours.count(trail, [*path.spans, *heard.spans], len(path.spans))
        return max(chance, self.was_said(heard, near)), near

    def was_said(self, evidence: Evidence, neighbours: Neighbours) -> float:
        whole, parts = self.cues(evidence)
        chance = self.whole(whole, -self.neighbours.doubt(neighbours, len(evidence.spoken)))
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
