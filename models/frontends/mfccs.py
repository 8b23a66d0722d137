"""The second paper's sound features: twelve MFCCs of two ticks' sound, and their derivatives."""

from typing import Self

import numpy as np

from lipbus.models.base.arrays import Floats
from lipbus.models.frontends.context import Context
from lipbus.models.frontends.front_end import SoundFrontEnd, SoundSettings
from lipbus.models.frontends.mel import MelBands, band_power

DERIVATIVES = np.array([[0, 0, 4, 0, 0], [0, -2, 0, 2, 0], [1, 0, -2, 0, 1]], np.float32) / 4
"""Rows give the value, its first derivative and its second, from the five ticks around it."""


class Mfccs(SoundFrontEnd, kw_only=True, frozen=True, tag="mfcc"):
    bands: MelBands
    floor: float
    """Added to each band's power, as a share of the strongest band's."""

    @classmethod
    def new(cls, settings: SoundSettings) -> Self:
        return cls(
            context=Context(taps=[-2, -1, 0, 1, 2], mixing=DERIVATIVES),
            window=1067,
            bands=MelBands(n_bands=26, n_terms=13, fft_size=2048),
            floor=1e-8,
        )

    def describe(self, windows: Floats) -> Floats:
        """Term 0, which is only the gain, is left out."""
        tapered = windows * np.hamming(self.window).astype(np.float32)
        power = band_power(tapered, self.bands.filters)
        power += power.max(axis=1, keepdims=True) * self.floor + 1e-30
        return np.log(power) @ self.bands.cosines[:, 1:]
