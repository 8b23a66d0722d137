"""A take played back with other timing, padding and surroundings, and turned into features."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from lipbus.models.base.arrays import Flags, Floats, Ints
from lipbus.models.base.ticks import TICK_RATE
from lipbus.models.frontends.sound import WINDOWS
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.recipe import Recipe
from lipbus.models.stages.features import Describer
from lipbus.models.training import noise
from lipbus.models.training.takes import Take

PADDING = 5
"""Ticks of quiet around a plain scene, so that even trimmed clips teach what silence is."""
LIP_BLOCK = 12
"""Crops are described this many at a time, which stays inside the processor's cache."""


class Rendering(NamedTuple):
    """One stream of a scene, tick by tick."""

    features: Floats
    present: Flags
    activity: Floats


@dataclass(frozen=True)
class Scene:
    take: Take
    places: Floats
    """Where in the take each tick falls, in ticks. It may lie outside, in the padding."""

    @classmethod
    def plain(cls, take: Take) -> "Scene":
        return cls(take, np.arange(-PADDING, take.ticks + PADDING, dtype=float))

    @classmethod
    def varied(cls, random: Generator, take: Take, labels: Ints, tempo: float) -> "Scene":
        """Faster or slower, with any amount of silence around the speech."""
        first, last = np.flatnonzero(labels)[[0, -1]] - PADDING
        start, stop = first - random.uniform(0, 28), last + 1 + random.uniform(0, 14)
        if random.random() < 0.4:
            start, stop = max(start, random.uniform(-0.5, 0.5)), min(stop, take.ticks)
        step = np.exp(np.clip(random.normal(), -2, 2) * tempo)
        return cls(take, np.arange(start, max(stop, start + 2), step))

    def labels(self, of_plain_scene: Ints) -> Ints:
        ticks: Ints = np.rint(self.places).astype(int) + PADDING
        return of_plain_scene.take(ticks, mode="clip")

    def sound(
        self, recipe: Recipe, change: Callable[[Floats, float], Floats], voice: float = 1.0
    ) -> Rendering:
        """`change` takes the padded samples, and the power of the louder half of the take."""
        size = WINDOWS[recipe.sound.features]
        samples = np.asarray(self.take.sound, np.float32)
        if voice != 1 and len(samples):
            samples = noise.at_speed(samples, voice)
        starts = np.rint(self.places * RATE / TICK_RATE / voice - size / 2).astype(int)
        padded = np.zeros(starts[-1] - starts[0] + size, np.float32)
        part = samples[max(starts[0], 0) : max(starts[0] + len(padded), 0)]
        padded[max(-starts[0], 0) :][: len(part)] = part
        if len(samples):
            padded = change(padded, speech_power(samples))
        windows = sliding_window_view(padded, size)[starts - starts[0]]
        features, levels = Describer(recipe).sound(windows)
        return Rendering(features, windows.any(axis=1), levels)

    def lips(
        self, recipe: Recipe, change: Callable[[Floats], Floats], late: float = 0, hold: int = 1
    ) -> Rendering:
        """The picture is `late` by that many ticks, and a new one comes every `hold` ticks."""
        crops, seen = self.take.crops[::hold], self.take.seen[::hold]
        if not len(crops):
            crops, seen = np.zeros((1, *crops.shape[1:])), np.zeros(1, bool)
        places = ((self.places - late) / hold).clip(0, len(crops) - 1)
        before, after = np.floor(places).astype(int), np.ceil(places).astype(int)
        blends = crops[before].astype(np.float32)
        blends += (crops[after] - blends) * (places - before).astype(np.float32)[:, None, None]
        present, blends, describer = seen[before] & seen[after], change(blends), Describer(recipe)
        if present.any():  # The mouth comes back from a gap as if it had been still.
            blends = blends[np.flatnonzero(present).take(present.cumsum() - present, mode="clip")]
        blocks = [
            describer.lips(blends[at : at + LIP_BLOCK]) for at in range(0, len(blends), LIP_BLOCK)
        ]
        features, motions = map(np.concatenate, zip(*blocks, strict=True))
        return Rendering(features, present, motions)


def speech_power(samples: Floats) -> float:
    blocks = np.square(np.resize(samples, (len(samples) // 320 + 1, 320))).mean(axis=1)
    return float(blocks[blocks >= blocks.max() / 100].mean())


def quiet_room(samples: Floats, power: float) -> Floats:
    """Adds a faint hiss, so that the padding is silence and not a missing stream."""
    return samples + noise.at_snr(noise.white(np.random.default_rng(0), len(samples)), power, 55)


def unchanged(crops: Floats) -> Floats:
    return crops
