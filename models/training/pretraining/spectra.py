"""What other mouths and other equipment do to log-mels, imitated at random."""

import numpy as np
from numpy.random import Generator

from lipbus.models.base.arrays import Floats

DECIBEL = 1 / 40
"""In the units of Whisper's log-mels."""
WARPED_SHARE, SUPPRESSED_SHARE, MASKED_SHARE = 0.6, 0.25, 0.3
KNOTS, KNOT_SPREADS = [0, 14, 28, 44, 60, 79], [0, 0.9, 1.4, 1.6, 1.6, 0]
"""Bands that are moved apart from each other, and by how many bands: about 6% in frequency."""


def distorted(random: Generator, mels: Floats) -> Floats:
    """`mels` is ticks by frames by bands."""
    if random.random() < WARPED_SHARE:
        mels = _warped(random, mels)
    if random.random() < SUPPRESSED_SHARE:
        mels = _suppressed(random, mels)
    if random.random() < MASKED_SHARE:
        band = random.integers(mels.shape[-1])
        mels[..., band : band + random.integers(3, 12)] = mels.mean()
    return mels


def _warped(random: Generator, mels: Floats) -> Floats:
    """Each formant moves on its own, as it does from one accent to another."""
    bands = np.arange(mels.shape[-1])
    sources = bands + np.interp(bands, KNOTS, random.normal(0, KNOT_SPREADS))
    shares: Floats = np.maximum(1 - np.abs(bands[:, None] - sources), 0).astype(np.float32)
    return mels @ shares


def _suppressed(random: Generator, mels: Floats) -> Floats:
    """Noise suppressors and coarse codecs lose what is weak, such as the "f" of "five"."""
    threshold = mels.max() - random.uniform(25, 55) * DECIBEL
    levels = mels if random.random() < 0.5 else mels.max(axis=-1, keepdims=True) - 8 * DECIBEL
    loss = np.clip((threshold - levels) * random.uniform(0.5, 3), 0, 25 * DECIBEL)
    lowered: Floats = np.maximum(mels - loss, mels.min()).astype(np.float32)
    return lowered
