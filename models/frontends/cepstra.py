"""Cepstra of three frames a tick, from compressed mel power rather than its logarithm."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.frontends.context import Context
from lipbus.models.frontends.front_end import Block, SoundFrontEnd, SoundSettings
from lipbus.models.frontends.mel import Count, MelBands, band_power

VOICE_RATIOS = [1.06**step for step in range(-5, 6)]
"""From a man's resonances to a woman's, and the other way."""


class Cepstra(SoundFrontEnd, kw_only=True, frozen=True, tag="spectrum"):
    shrinkage = 0.02

    bands: MelBands
    frame_size: Count
    frame_starts: list[int]
    """Where each frame starts in the window."""
    compression: float
    """A small power pays less heed than a logarithm to the quiet bands that noise fills first."""

    @classmethod
    def new(cls, settings: SoundSettings) -> Self:
        return cls(
            context=Context(taps=[-7, -5, -3, -2, -1, 0, 1, 2, 3, 4], memory=45, levelled=True),
            window=756,
            bands=MelBands(n_bands=40, n_terms=28, fft_size=512),
            frame_size=400,
            frame_starts=[0, 178, 356],
            compression=0.12,
        )

    @cached_property
    def _framing(self) -> tuple[Ints, Floats]:
        indices = np.arange(self.frame_size) + np.array(self.frame_starts)[:, None]
        return indices, np.hanning(self.frame_size).astype(np.float32)

    def describe(self, windows: Floats) -> Floats:
        indices, taper = self._framing
        frames = windows.take(indices, axis=1) * taper
        power = band_power(frames.reshape(-1, self.frame_size), self.bands.filters)
        cepstra: Floats = power**self.compression @ self.bands.cosines
        return cepstra.reshape(len(windows), -1)

    def recentred(self, clips: Sequence[Block]) -> Self:
        """The mean starts from nothing, as the gain is unknown and the first tick may be speech."""
        return self.with_context(typical=np.zeros(clips[0].features.shape[1], np.float32))

    def voice_changes(self) -> list[Floats]:
        centres, cosines = self.bands.edges[1:-1], self.bands.cosines
        frames = np.eye(len(self.frame_starts))
        moved = (
            np.array([np.interp(centres * ratio, centres, term) for term in cosines.T])
            for ratio in VOICE_RATIOS
        )
        return [np.kron(frames, each @ cosines) for each in moved]
