"""Whether the lips in view and the voice are one speaker's.

Fusion makes something of any two streams. Here their own posteriors are set side by side.
"""

import math
from difflib import SequenceMatcher
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats
from lipbus.models.language.units import SILENCE
from lipbus.models.stages.decoder.cues import Evidence
from lipbus.models.stages.decoder.logistic import Logistic
from lipbus.models.stages.decoder.one_stream import search_alone
from lipbus.models.stages.decoder.search import Path
from lipbus.models.stages.decoder.trail import Trail


class LipCues(NamedTuple):
    speechiness: float
    """The lips' mean score for the sentence, above theirs for silence."""
    liveliness: float
    """The log ratio of their motion in the sentence to that before or after it, from -1 to 1."""
    synchrony: float
    """How much better the streams agree tick for tick than out of step, as a mean log ratio."""
    overlap: float
    """The mean Bhattacharyya coefficient of their posteriors."""
    sureness: float
    """The mean posterior of the likeliest speech, in whichever stream is less sure."""
    objection: float
    """The share of the ticks at which the sound is sure of other speech than the sentence's, and
    the lips' share up to as much again: if they alone object, they may be a stranger's."""
    vagueness: float
    """How much less sure the sound is than a clear voice. Noise or a second voice blurs it."""


class LipCheck(Struct, frozen=True):
    speaking: Logistic = Logistic({"speechiness": 1.0, "liveliness": 2.0, "synchrony": 2.0}, -0.5)
    """Whether the lips were speaking. They need not be read well, so a stranger's pass."""
    conflict: Logistic = Logistic({"sureness": 10.0, "synchrony": -1.0, "vagueness": -10.0}, -1.75)
    """Whether the streams said different things: the surer both are, the better they must agree."""
    contradiction: Logistic = Logistic(
        {"objection": 10.0, "overlap": -10.0, "vagueness": -40.0}, -0.5
    )
    """The same, for sentences that keep in step by chance."""
    objecting_gap: tuple[float, float] = (3.0, 6.0)
    """A stream's objection grows from none to full as its best unit leads the path's by these."""
    agreed_overlap: float = 0.45
    """With this much there is no conflict. A long vowel agrees out of step too."""
    idle_weight: float = 0.9
    """Nor is there if the sound had this much of the weight, since the lips then did no harm."""
    shared_words: float = 0.8
    reach: Annotated[int, Meta(ge=0, le=60)] = 10
    """Nor if, each searched alone within `reach` ticks of the sentence, the sound has all its words
    and the lips this share of them. The picture is then only out of step."""
    most_speechiness: float = 4.0
    fewest_ticks: Annotated[int, Meta(ge=1)] = 4
    slack_ticks: Annotated[int, Meta(ge=0, le=30)] = 1
    """A stream supports the path if it is so many ticks early or late."""
    in_step_ticks: int = 3
    """Ticks any further apart are out of step."""
    before_ticks: int = 30
    faint_motion: float = 0.02
    clear_voice: float = -0.45
    """The mean log posterior of its likeliest unit is at least this."""

    def __post_init__(self) -> None:
        for regression in (self.speaking, self.conflict, self.contradiction):
            regression.check(LipCues)

    def cues(self, trail: Trail, evidence: Evidence) -> LipCues | None:
        """None unless the lips were in view and there was sound."""
        both = [(unit, tick.streams) for unit, tick in evidence.spoken if tick.streams is not None]
        if evidence.motion is None or len(both) < max(self.fewest_ticks, len(evidence.spoken) / 2):
            return None
        units, ticks = np.array([unit for unit, _ in both]), np.arange(len(both))
        logs = np.stack([streams for _, streams in both], axis=1).astype(float).clip(-50, 0)
        # These are all the sound's and then the lips', by ticks.
        posteriors, scores = np.exp(logs), logs - trail.search.units.log_priors
        slack = np.arange(-self.slack_ticks, self.slack_ticks + 1)[:, None]
        support = scores[:, ticks, units.take(ticks + slack, mode="clip")].max(axis=1)
        sureness = posteriors[..., SILENCE + 1 :].max(axis=2)
        objections = sureness * np.interp(scores.max(axis=2) - support, self.objecting_gap, [0, 1])
        sound_objects, lips_object = objections.mean(axis=1).tolist()
        most = self.most_speechiness
        return LipCues(
            speechiness=float((support[1] - scores[1, :, SILENCE]).clip(-most, most).mean()),
            liveliness=self._liveliness(trail, evidence, evidence.motion),
            synchrony=self._synchrony(np.log(np.exp(scores[0]) @ posteriors[1].T)),
            overlap=float(np.sqrt(posteriors.prod(axis=0)).sum(axis=1).mean()),
            sureness=float(sureness.min(axis=0).mean()),
            objection=sound_objects + min(lips_object, sound_objects),
            vagueness=max(self.clear_voice - float(logs[0].max(axis=1).mean()), 0),
        )

    def chance_of_conflict(self, cues: LipCues, audio_weight: float) -> float:
        """With no weight at all on the sound, the user has asked for it to be ignored."""
        is_possible = cues.overlap < self.agreed_overlap and 0 < audio_weight < self.idle_weight
        return max(self.conflict(cues), self.contradiction(cues)) if is_possible else 0.0

    def is_out_of_step(self, trail: Trail, path: Path) -> bool:
        """Whether both streams hold the sentence, though not at the same ticks."""
        heard = search_alone(trail, path, "audio", self.reach, trail.search)
        if heard is None or heard.words != path.words:
            return False
        seen = search_alone(trail, path, "video", self.reach, trail.search)
        shared = SequenceMatcher(a=path.words, b=seen.words).ratio() if seen else 0
        return shared >= self.shared_words

    def _synchrony(self, agreement: Floats) -> float:
        """`agreement` is the sound's ticks by the lips'."""
        ticks = np.arange(len(agreement))
        apart = agreement[abs(ticks - ticks[:, None]) > self.in_step_ticks]
        return float(agreement.diagonal().mean() - apart.mean()) if len(apart) else 0.0

    def _liveliness(self, trail: Trail, evidence: Evidence, motion: float) -> float:
        """It is 1 if the lips were not seen on either side."""
        before = trail.before(evidence.spans[0].start)[-self.before_ticks :]
        after = trail.ticks[evidence.spans[-1].stop : len(trail.history)]
        sides = (
            [tick.motion for tick in side if tick.motion is not None] for side in (before, after)
        )
        calmest = min(
            (np.mean(side) for side in sides if len(side) >= self.fewest_ticks), default=0
        )
        ratio = (max(motion, 0) + self.faint_motion) / (max(float(calmest), 0) + self.faint_motion)
        return min(max(math.log(ratio), -1), 1)
