"""How much to trust the sound at each tick."""

import math
from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats, Stored
from lipbus.models.base.ticks import Posteriors

DISPERSION_BEST = 4
"""How many of the best posteriors the second paper's dispersion compares."""


class CueSettings(Struct, frozen=True):
    memories: tuple[int, ...] = (1, 5, 25, 120)
    """The time constants of the cues' running means, in ticks. The last is for shares of speech."""
    noise_rise: float = 0.1
    """How fast the estimate of the noise may climb, in decibels a tick."""
    most_snr: float = 30.0
    most_motion: float = 4.0
    prior_speech: float = 0.01
    """Shares of speech start as if this much had been heard, with these sureness and agreement."""
    prior_sureness: float = 0.004
    prior_agreement: float = 0.005
    most_share: float = 1.5


class Cues:
    """Running evidence on each stream's worth: its sureness, its familiarity, their agreement."""

    def __init__(self, settings: CueSettings) -> None:
        self._settings = settings
        self._rates = (1 / np.array(settings.memories)[:, None]).astype(np.float32)
        self._means = np.zeros((len(self._rates), 9), np.float32)
        self._noise_level = math.inf
        self._is_new = True

    def update(self, audio: Posteriors, video: Posteriors, heard: Floats, seen: Floats) -> Floats:
        """`heard` and `seen` are the square roots of the streams' posteriors, less silence."""
        settings = self._settings
        self._noise_level = min(self._noise_level + settings.noise_rise, audio.activity)
        now = np.array(
            [
                heard @ heard,
                seen @ seen,
                heard.max() ** 2,
                seen.max() ** 2,
                heard @ seen,
                audio.familiarity,
                video.familiarity,
                min(audio.activity - self._noise_level, settings.most_snr) / settings.most_snr,
                math.sqrt(min(max(video.activity, 0), settings.most_motion)),
            ],
            np.float32,
        )
        if self._is_new:
            self._means[:, 5:], self._is_new = now[5:], False
        self._means += self._rates * (now - self._means)
        # As shares of the speech so far, these outlast a pause.
        heard_speech, seen_speech, heard_best, seen_best, agreed = self._means[-1, :5].tolist()
        heard_speech, seen_speech = (
            heard_speech + settings.prior_speech,
            seen_speech + settings.prior_speech,
        )
        shares = [
            (heard_best + settings.prior_sureness) / heard_speech,
            (seen_best + settings.prior_sureness) / seen_speech,
            (agreed + settings.prior_agreement) / heard_speech,
            (agreed + settings.prior_agreement) / seen_speech,
        ]
        return np.concatenate(
            (self._means[:-1].ravel(), np.array(shares, np.float32).clip(0, settings.most_share))
        )


class Gate(Struct, dict=True):
    """A small network that predicts, from the cues, the loss of fusing at weights from 0 to 1."""

    hidden: Stored
    hidden_bias: Stored
    output: Stored
    output_bias: Stored
    cues: CueSettings = CueSettings()
    sharpness: float = 20.0
    """The weights are averaged by a softmax of their losses, times this."""
    earned: Annotated[float, Meta(ge=0, le=1)] = 1.0
    """How much the lips get of the weight that the network would give them."""

    @cached_property
    def _weights(self) -> Floats:
        return np.linspace(0, 1, len(self.output_bias), dtype=np.float32)

    def weight(self, cues: Floats) -> float:
        losses = np.maximum(cues @ self.hidden + self.hidden_bias, 0) @ self.output
        losses += self.output_bias
        shares = np.exp((losses.min() - losses) * self.sharpness)
        weight = min(float(shares @ self._weights / shares.sum()), 1.0)
        return weight + (1 - self.earned) * (1 - weight)


def dispersion(log_posteriors: Floats) -> float:
    """The mean gap between each two of the best few log posteriors."""
    best = np.sort(log_posteriors)[-DISPERSION_BEST:]
    return float(np.abs(best[:, None] - best).sum() / (len(best) * (len(best) - 1))) + 1e-6
