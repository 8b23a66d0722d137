"""How much to trust the sound at each tick."""

import math

import numpy as np
from msgspec import Struct

from lipbus.models.base.arrays import Floats, Stored
from lipbus.models.base.ticks import Posteriors

WEIGHTS = np.linspace(0, 1, 11, dtype=np.float32)
RATES = np.array([[1], [1 / 5], [1 / 25], [1 / 120]], np.float32)
DISPERSION_BEST = 4


class Cues:
    """Running evidence on each stream's worth: its sureness, its familiarity, their agreement."""

    def __init__(self) -> None:
        self._means = np.zeros((len(RATES), 9), np.float32)
        self._noise_level = math.inf
        self._is_new = True

    def update(self, audio: Posteriors, video: Posteriors, heard: Floats, seen: Floats) -> Floats:
        """`heard` and `seen` are the square roots of the streams' posteriors, less silence."""
        self._noise_level = min(self._noise_level + 0.1, audio.activity)
        now = np.array(
            [
                heard @ heard,
                seen @ seen,
                heard.max() ** 2,
                seen.max() ** 2,
                heard @ seen,
                audio.familiarity,
                video.familiarity,
                min(audio.activity - self._noise_level, 30) / 30,
                math.sqrt(min(max(video.activity, 0), 4)),
            ],
            np.float32,
        )
        if self._is_new:
            self._means[:, 5:], self._is_new = now[5:], False
        self._means += RATES * (now - self._means)
        # As shares of the speech so far, these outlast a pause.
        heard_speech, seen_speech, heard_best, seen_best, agreed = self._means[-1, :5].tolist()
        heard_speech, seen_speech = heard_speech + 0.01, seen_speech + 0.01
        shares = [
            (heard_best + 0.004) / heard_speech,
            (seen_best + 0.004) / seen_speech,
            (agreed + 0.005) / heard_speech,
            (agreed + 0.005) / seen_speech,
        ]
        return np.concatenate((self._means[:-1].ravel(), np.array(shares, np.float32).clip(0, 1.5)))


class Gate(Struct):
    """A small network that predicts, from the cues, the loss of fusing at each of `WEIGHTS`."""

    hidden: Stored
    hidden_bias: Stored
    output: Stored
    output_bias: Stored

    def weight(self, cues: Floats) -> float:
        losses = np.maximum(cues @ self.hidden + self.hidden_bias, 0) @ self.output
        losses += self.output_bias
        shares = np.exp((losses.min() - losses) * 20)
        return min(float(shares @ WEIGHTS / shares.sum()), 1.0)


def dispersion(log_posteriors: Floats) -> float:
    """The mean gap between each two of the best few log posteriors."""
    best = np.sort(log_posteriors)[-DISPERSION_BEST:]
    return float(np.abs(best[:, None] - best).sum() / (len(best) * (len(best) - 1))) + 1e-6
