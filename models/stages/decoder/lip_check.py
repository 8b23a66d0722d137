"""Whether the lips in view and the voice are one speaker's, saying the sentence that was found.

Fusion always makes something of the two streams. Here each is asked by itself.
"""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.language.units import SILENCE
from lipbus.models.stages.decoder.cues import Evidence
from lipbus.models.stages.decoder.logistic import Logistic
from lipbus.models.stages.decoder.trail import Trail

NEIGHBOURS = np.array([[-1], [0], [1]])
"""A stream supports the path if it is a tick early or late."""
FEWEST_TICKS = 4


class SpeakingCues(NamedTuple):
    """Each is near 0, or below, for lips that are not the speaker's. None needs them read well."""

    speechiness: float
    """The lips' mean score for the sentence, above theirs for silence."""
    synchrony: float
    """How much better the streams agree tick for tick than out of step, as a mean log ratio."""
    liveliness: float
    """The log ratio of their motion in the sentence to that before or after it, from -1 to 1."""


class ConflictCues(NamedTuple):
    sound_objects: float
    """The share of the ticks at which the sound is sure of other speech than the sentence's."""
    lips_object: float
    overlap: float
    """The mean Bhattacharyya coefficient of the two streams' posteriors."""
    vagueness: float
    """How unsure the sound is, beyond a clear voice. A second talker blurs it, as noise does."""


class LipCheck(Struct, frozen=True):
    speaking: Logistic = Logistic({"speechiness": 1, "synchrony": 2, "liveliness": 2}, -0.5)
    """On `SpeakingCues`: whether the lips were speaking."""
    conflict: Logistic = Logistic(
        {"sound_objects": 1, "lips_object": 1, "overlap": -1, "vagueness": -2}, -0.01
    )
    """On `ConflictCues`: whether the streams said different things."""
    most_speechiness: float = 4.0
    in_step_ticks: int = 3
    """Ticks any further apart are out of step."""
    before_ticks: int = 30
    faint_motion: float = 0.02
    objecting_gap: tuple[float, float] = (3.0, 6.0)
    """A stream's objection grows from none to full as its best unit leads the path's by these."""
    clear_vagueness: float = 0.35
    """Less the mean log posterior of a clear voice's likeliest unit."""
    lips_to_sound: float = 5.0
    """The lips object at most this many times as much as the sound. If the sound has no objection,
    they may just be a stranger's, and have done no harm."""
    trusted_weight: float = 0.4
    """With less than this weight in fusion, their objection counts for less."""

    def __post_init__(self) -> None:
        self.speaking.check(SpeakingCues)
        self.conflict.check(ConflictCues)

    def cues(self, trail: Trail, evidence: Evidence) -> tuple[SpeakingCues, ConflictCues] | None:
        """None unless the lips were in view and there was sound."""
        both = [(unit, tick.streams) for unit, tick in evidence.spoken if tick.streams is not None]
        if evidence.motion is None or len(both) < max(FEWEST_TICKS, len(evidence.spoken) / 2):
            return None
        units: Ints = np.array([unit for unit, _ in both])
        logs = np.stack([streams for _, streams in both], axis=1).astype(float).clip(-50, 0)
        # These are all streams by ticks, and then by units.
        log_priors, ticks = trail.search.units.log_priors, np.arange(len(units))
        posteriors, scores = np.exp(logs), logs - log_priors
        support = scores[:, ticks, units.take(ticks + NEIGHBOURS, mode="clip")].max(axis=1)
        objection = np.interp(scores.max(axis=2) - support, self.objecting_gap, [0, 1])
        sound, lips = (objection * posteriors[..., SILENCE + 1 :].max(axis=2)).mean(axis=1)
        lips *= min((1 - evidence.audio_weight) / self.trusted_weight, 1)
        most = self.most_speechiness
        speaking = SpeakingCues(
            speechiness=float((support[1] - scores[1, :, SILENCE]).clip(-most, most).mean()),
            synchrony=self._synchrony(np.log(np.exp(scores[0]) @ posteriors[1].T)),
            liveliness=self._liveliness(trail, evidence, evidence.motion),
        )
        return speaking, ConflictCues(
            sound_objects=float(sound),
            lips_object=float(min(lips, self.lips_to_sound * sound)),
            overlap=float(np.sqrt(posteriors.prod(axis=0)).sum(axis=1).mean()),
            vagueness=max(-float(logs[0].max(axis=1).mean()) - self.clear_vagueness, 0),
        )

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
        calmest = min((np.mean(side) for side in sides if len(side) >= FEWEST_TICKS), default=0)
        ratio = (max(motion, 0) + self.faint_motion) / (max(float(calmest), 0) + self.faint_motion)
        return min(max(math.log(ratio), -1), 1)
