"""Other rooms, microphones, cameras and lights, imitated at random."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from scipy import fft

from lipbus.models.base.arrays import Floats
from lipbus.models.frontends.timeline.mouth_track import CROP_SIZE
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.training.augmenting import noise

ROOM_TAIL = RATE // 2
PLACES = np.linspace(-1, 1, CROP_SIZE, dtype=np.float32)


def _room(random: Generator, bins: int) -> Floats:
    seconds = np.arange(ROOM_TAIL) / RATE
    echoes = random.normal(size=ROOM_TAIL) * 10 ** (-3 * seconds / random.uniform(0.1, 0.6))
    echoes *= 10 ** (-random.uniform(0, 15) / 20) / np.linalg.norm(echoes)
    echoes[0] = 1
    return np.resize(fft.rfft(echoes, 2 * bins - 2), bins)


def through_channel(random: Generator, samples: Floats) -> Floats:
    """As another microphone would hear it, perhaps across a room, band-limited or overloaded."""
    has_room, is_narrow, is_clipped = random.random(3) < (0.2, 0.12, 0.06)

    def response(hertz: Floats) -> Floats:
        gains = noise.random_gains(random, hertz, 2.5)
        if is_narrow:
            gains = gains * (hertz < random.choice([3700, 3700, 5200]))
        return gains * _room(random, len(hertz)) if has_room else gains

    samples = noise.filtered(samples, response, ROOM_TAIL if has_room else 256)
    limit = np.abs(samples).max() * (random.uniform(0.05, 0.4) if is_clipped else 1)
    return samples.clip(-limit, limit)


def some_noise(random: Generator, bank: Sequence[Floats], length: int) -> Floats:
    picked = noise.excerpt(random, noise.any_of(random, bank), length)
    if random.random() < 0.3:
        return picked
    return noise.filtered(picked, lambda hertz: noise.random_gains(random, hertz, 4))


@cache
def _grain() -> Floats:
    return np.random.default_rng(0).standard_normal((257, CROP_SIZE, CROP_SIZE), np.float32)


def _blotches(random: Generator, cells: int) -> Floats:
    coarse = random.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, (CROP_SIZE,) * 2, interpolation=cv2.INTER_CUBIC))


def through_camera(random: Generator, crops: Floats, strength: float) -> Floats:
    """As another camera would see them. At a strength of about 4, it is another face."""
    matrix = np.eye(2) + random.normal(size=(2, 2)) * 0.018 * strength
    matrix *= np.exp(random.normal() * 0.02 * strength)
    middle, grid = (CROP_SIZE - 1) / 2, np.stack(np.meshgrid(PLACES, PLACES), axis=-1)
    bends = np.stack([_blotches(random, 4), _blotches(random, 4)], axis=-1) * 0.25 * strength
    source = (grid @ matrix + 1) * middle + bends + random.normal(size=2) * 0.55 * strength
    source = source.astype(np.float32)
    light = np.exp(
        (_blotches(random, 2) * 0.1 + _blotches(random, 9) * 0.008 * strength) * strength
    )
    gamma = float(np.exp(random.normal() * 0.2))
    blur = random.uniform(0.4, 0.9) if random.random() < 0.25 else 0
    tremble = random.normal(size=(len(crops), 2)) * random.choice([0, 0.02, 0.05])
    shifts = (tremble + np.cumsum(tremble[::-1], axis=0) / 3).astype(np.float32)
    seen = np.empty_like(crops)
    for index, crop in enumerate(crops):
        places = (source.view(np.complex64) + shifts[index].view(np.complex64)).view(np.float32)
        crop = cv2.remap(crop, places, np.zeros(0), cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        seen[index] = cv2.GaussianBlur(crop, (3, 3), blur) if blur else crop
    lit: Floats = (seen / 255 + 1e-3) ** gamma * (255 * light)
    if random.random() < 0.3:
        lit += _grain()[random.integers(257, size=len(lit))] * np.float32(random.uniform(0.3, 2))
    return lit
