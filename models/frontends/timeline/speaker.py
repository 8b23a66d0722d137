"""Which of several mouths moves with the sound.

Speech grows louder as the jaw drops, most of all around the second formant. A mouth's claim is its
motion just now, multiplied for how well it has kept time with that loudness over the last seconds.
So when there is no sound, or noise hides it, the mouth that moves is read.
"""

import math
from collections.abc import Mapping

import numpy as np

from lipbus.models.base.arrays import Floats
from lipbus.models.frontends.timeline.sound_track import RATE

BAND_HERTZ = 500, 3000
RANGE_DECIBELS, PEAK_FALL = 35.0, 0.05
"""Sound this far below the recent peak is silence. The peak falls by so many decibels a tick."""
LIP_LINE, UPPER_LIP, JAW, HALF_WIDTH = 0.22, -0.4, 0.65, 0.2
"""In face units: where the lips meet, and how far up, down and across they are watched."""
LOUDER, WIDER = 4.0, 0.01
"""Typical of speech: decibels a tick, and face units a tick. Much more counts for no more."""
SMOOTHING_TICKS, MOTION_TICKS, SYNCHRONY_TICKS = 1.5, 5, 60
PRIOR_EFFORT = 0.05
"""Synchrony starts as if there had been this much motion with none."""
SYNCHRONY_GAIN = 8.0
TAKEOVER, LEAST_CLAIM = 1.5, 0.02
"""Another mouth is read once its claim is so many times the present one's, and so much more."""


class _Loudness:
    def __init__(self) -> None:
        self._peak, self._level, self._rise = -math.inf, math.nan, 0.0

    def rise(self, window: Floats | None) -> float:
        """From -1 to 1."""
        level = math.nan
        if window is not None:
            low, high = (hertz * len(window) // RATE for hertz in BAND_HERTZ)
            band = np.fft.rfft(window * np.hanning(len(window)))[low:high]
            level = 10 * math.log10(np.vdot(band, band).real + 1e-12)
            self._peak = max(self._peak - PEAK_FALL, level)
        floor = self._peak - RANGE_DECIBELS
        change = max(level, floor) - max(self._level, floor)
        self._level = level
        self._rise += ((0 if math.isnan(change) else change) - self._rise) / SMOOTHING_TICKS
        return math.tanh(self._rise / LOUDER)


class _Mouth:
    def __init__(self, rows: Floats) -> None:
        """`rows` says how far down the face each row of a crop lies, in face units."""
        self._row_height = float(rows[1] - rows[0])
        half = round(HALF_WIDTH / self._row_height)
        self._columns = slice(max(len(rows) // 2 - half, 0), len(rows) // 2 + half)
        below = rows[1:-1] - LIP_LINE
        self._parts = np.array([(below > UPPER_LIP) & (below < 0), (below > 0) & (below < JAW)])
        self._profile: Floats | None = None
        self._opening = self._motion = self._effort = self._agreement = 0.0

    def claim(self, crop: Floats | None, louder: float) -> float:
        self._opening += (self._speed(crop) - self._opening) / SMOOTHING_TICKS
        wider = math.tanh(self._opening / WIDER)
        self._motion += (wider * wider - self._motion) / MOTION_TICKS
        self._effort += (wider * wider - self._effort) / SYNCHRONY_TICKS
        self._agreement += (wider * louder - self._agreement) / SYNCHRONY_TICKS
        synchrony = self._agreement / (self._effort + PRIOR_EFFORT)
        return self._motion * math.exp(SYNCHRONY_GAIN * synchrony)

    def _speed(self, crop: Floats | None) -> float:
        """How fast the jaw is leaving the upper lip, in face units a tick, by optical flow."""
        before, self._profile = self._profile, None
        if crop is None:
            return 0.0
        profile = crop[:, self._columns].sum(axis=1)
        profile -= profile.sum() / len(profile)
        self._profile = profile / (math.sqrt(profile @ profile / len(profile)) + 1)
        if before is None:
            return 0.0
        both = before + self._profile
        slopes, changes = (both[2:] - both[:-2]) / 4, (before - self._profile)[1:-1]
        upper, jaw = self._parts @ (slopes * changes) / (self._parts @ (slopes * slopes) + 0.02)
        return float(jaw - upper) * self._row_height


class Speaker:
    """It starts on the lowest number. `rows` is as for a mouth."""

    def __init__(self, rows: Floats) -> None:
        self._rows, self._loudness = rows, _Loudness()
        self._mouths: dict[int, _Mouth] = {}
        self.face = 0
        """The number of the face that is read."""

    def choose(self, crops: Mapping[int, Floats | None], window: Floats | None) -> int:
        """Takes one tick: each face's crop, and the sound."""
        if crops and self.face not in crops:
            self.face = min(crops)
        if len(crops) < 2:
            self._mouths.clear()
            return self.face
        if not self._mouths:
            self._loudness = _Loudness()
        self._mouths = {face: self._mouths.get(face) or _Mouth(self._rows) for face in crops}
        louder = self._loudness.rise(window)
        claims = {face: mouth.claim(crops[face], louder) for face, mouth in self._mouths.items()}
        best = max(claims, key=claims.__getitem__)
        if claims[best] > TAKEOVER * claims[self.face] + LEAST_CLAIM:
            self.face = best
        return self.face
