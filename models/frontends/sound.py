"""What a window of sound is like, as numbers."""

from functools import cache

import numpy as np

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.frontends.timeline.sound_track import RATE

BANDS, TERMS = 40, 28
COMPRESSION = 0.12
"""A small power instead of a logarithm pays less heed to the quiet bands that noise fills first."""
MFCC_BANDS, MFCC_TERMS = 26, 12
WINDOWS = {"spectrum": 756, "mfcc": 1067, "none": 756}
"""Samples a tick. The spectrum takes three frames of 25 ms; the MFCCs, one of two ticks."""
SILENT_LEVEL = -120.0


def _band_edges(bands: int) -> Floats:
    return 700 * np.expm1(np.linspace(np.log1p(50 / 700), np.log1p(7800 / 700), bands + 2))


@cache
def mel_bank(bands: int, size: int) -> Floats:
    """Triangular filters, evenly spaced in mels, over the bins of an FFT of `size` points."""
    edges, hertz = _band_edges(bands), np.fft.rfftfreq(size, 1 / RATE)
    filters = [np.interp(hertz, edges[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.array(filters, np.float32).T.copy()


@cache
def _cosines(bands: int, terms: int) -> Floats:
    """The orthonormal DCT-II."""
    basis = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(terms)))
    return np.asarray(basis / np.linalg.norm(basis, axis=0), np.float32)


@cache
def _frames() -> tuple[Ints, Floats]:
    return np.arange(400) + np.array([[0], [178], [356]]), np.hanning(400).astype(np.float32)


def _mel_power(frames: Floats, bands: int, size: int) -> Floats:
    parts = np.fft.rfft(frames, size).view(np.float32)
    np.square(parts, out=parts)
    power: Floats = (parts[:, ::2] + parts[:, 1::2]) @ mel_bank(bands, size)
    return power


def levels(windows: Floats) -> Floats:
    """In decibels below full scale."""
    power = np.einsum("ij,ij->i", windows, windows) / windows.shape[1]
    decibels: Floats = 10 * np.log10(power + 10 ** (SILENT_LEVEL / 10))
    return decibels


def mfccs(windows: Floats) -> Floats:
    """Cepstral terms 1 to 12 of each window."""
    tapered = windows * np.hamming(windows.shape[1]).astype(np.float32)
    power = _mel_power(tapered, MFCC_BANDS, 2048)
    power += power.max(axis=1, keepdims=True) * 1e-8 + 1e-30
    return np.log(power) @ _cosines(MFCC_BANDS, MFCC_TERMS + 1)[:, 1:]


def spectrum(windows: Floats) -> Floats:
    """Cepstra of three frames a window, from compressed power rather than its logarithm."""
    indices, taper = _frames()
    frames = windows.take(indices, axis=1) * taper
    power = _mel_power(frames.reshape(-1, len(taper)), BANDS, 512)
    cepstra: Floats = power**COMPRESSION @ _cosines(BANDS, TERMS)
    return cepstra.reshape(len(windows), -1)


def lowering(ratio: float) -> Floats:
    """The matrix that divides every frequency by `ratio` in one frame of `spectrum`."""
    centres, cosines = _band_edges(BANDS)[1:-1], _cosines(BANDS, TERMS)
    moved: Floats = np.array([np.interp(centres * ratio, centres, term) for term in cosines.T])
    return moved @ cosines
