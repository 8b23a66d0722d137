"""Whether a sentence that the search found is a command, and how sure each word is."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from lipbus.models.stages.decoder.cues import (
    CueLimits,
    Evidence,
    OddWordCues,
    SentenceCues,
    WordCues,
    gather,
)
from lipbus.models.stages.decoder.lip_check import LipCheck
from lipbus.models.stages.decoder.logistic import Logistic
from lipbus.models.stages.decoder.phoneme_check import PhonemeCheck
from lipbus.models.stages.decoder.search import Path
from lipbus.models.stages.decoder.trail import Trail
from lipbus.models.stages.decoder.viterbi import Tokens

NO_COMMAND = "it was no command"
STILL_LIPS = "the lips in view were still"
OTHER_SPEAKER = "the lips in view did not move with it"
CONFLICT = "the voice and the lips said different things"
SPEECH_BEFORE, SPEECH_AFTER = "more was said before it", "more was said after it"
OTHER_WORDS = "it sounded like other words"
NO_VOICE = "it did not sound like a voice"
UNHEARD_WORD = "a word of it fell in a gap in the signal"
POOR_MATCH = "it matched too poorly"
UNSURE = "its confidence was too low"
EVEN_ODDS = 0.5


class Verdict(NamedTuple):
    is_command: float
    """The probability."""
    words_right: list[float]
    """Each word's probability, if it is a command."""
    reason: str = ""
    """Why it is rejected, if it is."""
    runs_on: bool = False
    """The same voice went on, so it stands only if what follows is a command too."""

    @property
    def confidence(self) -> float:
        return self.is_command * math.prod(self.words_right)


class Rejector(Struct, frozen=True):
    without_lips: Logistic = Logistic()
    """On `SentenceCues`: whether it is a command, when the lips are out of view."""
    with_lips: Logistic = Logistic()
    odd_word: Logistic = Logistic(bias=20.0)
    """On `OddWordCues`: whether it was said, rather than the same with another word in it."""
    word: Logistic = Logistic()
    """On `WordCues`: whether a word is right."""
    still_motion: float = 0.0
    """Lips that move less than this are not the ones that are speaking."""
    min_confidence: float = 0.05
    phonemes: PhonemeCheck | None = None
    lips: LipCheck = LipCheck()
    limits: CueLimits = CueLimits()

    def __post_init__(self) -> None:
        self.without_lips.check(SentenceCues)
        self.with_lips.check(SentenceCues)
        self.odd_word.check(OddWordCues)
        self.word.check(WordCues)

    def evidence(self, trail: Trail, history: Sequence[Tokens], path: Path) -> Evidence:
        return gather(trail, history, path, self.limits)

    def judge(self, trail: Trail, path: Path, evidence: Evidence) -> Verdict:
        sentence = self.without_lips if evidence.motion is None else self.with_lips
        # Each way of not being a command, with the probability that it is not the case.
        odd_word = self.odd_word(evidence.odd_word) if len(evidence.words) > 1 else 1
        chances, runs_on = {POOR_MATCH: sentence(evidence.sentence) * odd_word}, False
        if self.phonemes and (trust := self.phonemes.trust(evidence)):
            was_said, near = self.phonemes.hear(trail, path, evidence)
            chances[OTHER_WORDS] = 1 - trust * (1 - was_said)
            chances[NO_VOICE] = 1 - trust * (1 - self.phonemes.was_a_voice(evidence))
            if self.phonemes.suffices:
                chances[POOR_MATCH] += trust * (1 - chances[POOR_MATCH])
            if trust * near.before > self.phonemes.neighbours.most_ticks:
                chances = {SPEECH_BEFORE: 0.0} | chances
            runs_on = trust * near.after > self.phonemes.neighbours.most_ticks
        for _, start, stop in evidence.spans:
            if sum(tick.is_missing for tick in trail.ticks[start:stop]) > (stop - start) / 2:
                chances[UNHEARD_WORD] = 0.0
        if reason := self._objection_of_lips(trail, path, evidence):
            chances = {reason: 0.0} | chances
        words_right = [self.word(cues) for cues in evidence.words]
        verdict = Verdict(math.prod(chances.values()), words_right, runs_on=runs_on)
        if verdict.is_command < EVEN_ODDS:
            reason = min(chances, key=chances.__getitem__)
            is_scrap = runs_on and reason == OTHER_WORDS
            return verdict._replace(reason=SPEECH_AFTER if is_scrap else reason)
        return verdict._replace(reason=UNSURE if verdict.confidence < self.min_confidence else "")

    def _objection_of_lips(self, trail: Trail, path: Path, evidence: Evidence) -> str:
        if evidence.motion is not None and evidence.motion < self.still_motion:
            return STILL_LIPS
        if cues := self.lips.cues(trail, evidence):
            if self.lips.speaking(cues) < EVEN_ODDS:
                return OTHER_SPEAKER
            conflict = self.lips.chance_of_conflict(cues, evidence.audio_weight)
            if conflict > EVEN_ODDS and not self.lips.is_out_of_step(trail, path):
                return CONFLICT
        return ""
