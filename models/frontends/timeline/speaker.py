"""Which of several mouths moves with the sound.

Speech grows louder as the jaw drops, most of all around the second formant. A mouth's claim is its
motion just now, multiplied for how well it has kept time with that loudness over the last seconds.
So when there is no sound, or noise hides it, the mouth that moves is read.
"""

import math
from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from lipbus.models.base.arrays import Floats
from lipbus.models.base.settings import Positive
from lipbus.models.frontends.timeline.sound_track import RATE


class SpeakerSettings(Struct, frozen=True):
    band_hertz: tuple[int, int] = (500, 3000)
    range_decibels: float = 35.0
    peak_fall: float = 0.05
    """Sound `range_decibels` below the recent peak is silence. The peak falls by this a tick."""
    lip_line: float = 0.22
    upper_lip: float = -0.4
    jaw: float = 0.65
    half_width: Positive = 0.2
    """In face units: where the lips meet, and how far up, down and across they are watched."""
    damping: Positive = 0.02
    """A mouth with less texture than this reads as still."""
    louder: Positive = 4.0
    wider: Positive = 0.01
    """Typical of speech: decibels a tick, and face units a tick. Much more counts for no more."""
    smoothing_ticks: Positive = 1.5
    motion_ticks: Positive = 5.0
    synchrony_ticks: Positive = 60.0
    prior_effort: Positive = 0.05
    """Synchrony starts as if there had been this much motion with none."""
    synchrony_gain: float = 8.0
    takeover: float = 1.5
    least_claim: float = 0.02
    """Another mouth is read once it claims `takeover` times the present one, and this much more."""


class _Loudness:
    def __init__(self, settings: SpeakerSettings) -> None:
        self._settings = settings
        self._peak, self._level, self._rise = -math.inf, math.nan, 0.0

    def rise(self, window: Floats | None) -> float:
        """From -1 to 1."""
        settings, level = self._settings, math.nan
        if window is not None:
            low, high = (hertz * len(window) // RATE for hertz in settings.band_hertz)
            band = np.fft.rfft(window * np.hanning(len(window)))[low:high]
            level = 10 * math.log10(np.vdot(band, band).real + 1e-12)
            self._peak = max(self._peak - settings.peak_fall, level)
        floor = self._peak - settings.range_decibels
        change = max(level, floor) - max(self._level, floor)
        self._level = level
        self._rise += (
            (0 if math.isnan(change) else change) - self._rise
        ) / settings.smoothing_ticks
        return math.tanh(self._rise / settings.louder)


class _Mouth:
    def __init__(self, settings: SpeakerSettings, rows: Floats) -> None:
        """`rows` says how far down the face each row of a crop lies, in face units."""
        self._settings, self._row_height = settings, float(rows[1] - rows[0])
        half = round(settings.half_width / self._row_height)
        self._columns = slice(max(len(rows) // 2 - half, 0), len(rows) // 2 + half)
        below = rows[1:-1] - settings.lip_line
        self._parts = np.array(
            [(below > settings.upper_lip) & (below < 0), (below > 0) & (below < settings.jaw)]
        )
        self._profile: Floats | None = None
        self._opening = self._motion = self._effort = self._agreement = 0.0

    def claim(self, crop: Floats | None, louder: float) -> float:
        settings = self._settings
        self._opening += (self._speed(crop) - self._opening) / settings.smoothing_ticks
        wider = math.tanh(self._opening / settings.wider)
        self._motion += (wider * wider - self._motion) / settings.motion_ticks
        self._effort += (wider * wider - self._effort) / settings.synchrony_ticks
        self._agreement += (wider * louder - self._agreement) / settings.synchrony_ticks
        synchrony = self._agreement / (self._effort + settings.prior_effort)
        return self._motion * math.exp(settings.synchrony_gain * synchrony)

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
        texture = self._parts @ (slopes * slopes) + self._settings.damping
        upper, jaw = self._parts @ (slopes * changes) / texture
        return float(jaw - upper) * self._row_height


class Speaker:
    """It starts on the lowest number. `rows` is as for a mouth."""

    def __init__(self, settings: SpeakerSettings, rows: Floats) -> None:
        self._settings, self._rows, self._loudness = settings, rows, _Loudness(settings)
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
        settings = self._settings
        if not self._mouths:
            self._loudness = _Loudness(settings)
        self._mouths = {
            face: self._mouths.get(face) or _Mouth(settings, self._rows) for face in crops
        }
        louder = self._loudness.rise(window)
        claims = {face: mouth.claim(crops[face], louder) for face, mouth in self._mouths.items()}
        best = max(claims, key=claims.__getitem__)
        if claims[best] > settings.takeover * claims[self.face] + settings.least_claim:
            self.face = best
        return self.face
