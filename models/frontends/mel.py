"""Mel bands and their cosine transform, which both kinds of cepstra are made of."""

from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats
from lipbus.models.frontends.timeline.sound_track import RATE

Count = Annotated[int, Meta(ge=1, le=16_384)]


class MelBands(Struct, frozen=True, dict=True):
    n_bands: Annotated[int, Meta(ge=1, le=256)]
    n_terms: Annotated[int, Meta(ge=1, le=256)]
    """Of the cosine transform."""
    fft_size: Count
    lowest: float = 50.0
    """In hertz."""
    highest: float = 7800.0

    @cached_property
    def edges(self) -> Floats:
        """In hertz, evenly spaced in mels. Band `n` peaks at edge `n + 1`."""
        ends = np.log1p(self.lowest / 700), np.log1p(self.highest / 700)
        return 700 * np.expm1(np.linspace(*ends, self.n_bands + 2))

    @cached_property
    def cosines(self) -> Floats:
        """Bands by terms: the orthonormal DCT-II."""
        bands, terms = np.arange(self.n_bands) + 0.5, np.arange(self.n_terms)
        basis = np.cos(np.pi / self.n_bands * np.outer(bands, terms))
        return np.asarray(basis / np.linalg.norm(basis, axis=0), np.float32)

    @cached_property
    def filters(self) -> Floats:
        return triangles(self.edges, self.fft_size)


def triangles(edges: Floats, fft_size: int) -> Floats:
    """FFT bins by bands, each rising to 1 at the middle of three edges."""
    hertz = np.fft.rfftfreq(fft_size, 1 / RATE)
    filters = [np.interp(hertz, edges[at : at + 3], [0, 1, 0]) for at in range(len(edges) - 2)]
    return np.array(filters, np.float32).T.copy()


def band_power(frames: Floats, filters: Floats) -> Floats:
    """[Blocks by] frames by samples, already tapered, as the same by bands."""
    parts = np.fft.rfft(frames, 2 * (len(filters) - 1)).view(np.float32)
    np.square(parts, out=parts)
    power: Floats = (parts[..., ::2] + parts[..., 1::2]) @ filters
    return power
