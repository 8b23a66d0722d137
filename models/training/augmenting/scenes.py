"""A take played back with other timing, padding and surroundings, and turned into features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.ticks import TICK_RATE
from lipbus.models.frontends.front_end import Block, FrontEnd
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.training.augmenting import noise
from lipbus.models.training.data.takes import Take

PADDING = 5
"""Ticks of quiet around a plain scene, so that even trimmed clips teach what silence is."""
MOST_LEAD, MOST_TRAIL = 28, 14
"""Ticks of quiet before and after the speech of a varied scene."""
UNPADDED_SHARE = 0.4
"""How many varied scenes begin and end where their take does."""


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
        start, stop = first - random.uniform(0, MOST_LEAD), last + 1 + random.uniform(0, MOST_TRAIL)
        if random.random() < UNPADDED_SHARE:
            start, stop = max(start, random.uniform(-0.5, 0.5)), min(stop, take.ticks)
        step = np.exp(np.clip(random.normal(), -2, 2) * tempo)
        return cls(take, np.arange(start, max(stop, start + 2), step))

    def labels(self, of_plain_scene: Ints) -> Ints:
        ticks: Ints = np.rint(self.places).astype(int) + PADDING
        return of_plain_scene.take(ticks, mode="clip")

    def sound(
        self, front_end: FrontEnd, change: Callable[[Floats, float], Floats], voice: float = 1.0
    ) -> Block:
        """`change` takes the padded samples, and the power of the louder half of the take."""
        (size,) = front_end.input_shape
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
        return front_end.describe_clip(windows, windows.any(axis=1))

    def lips(
        self,
        front_end: FrontEnd,
        change: Callable[[Floats], Floats],
        late: float = 0,
        hold: int = 1,
    ) -> Block:
        """The picture is `late` by that many ticks, and a new one comes every `hold` ticks."""
        crops, seen = self.take.crops[::hold], self.take.seen[::hold]
        if not len(crops):
            crops, seen = np.zeros((1, *crops.shape[1:])), np.zeros(1, bool)
        places = ((self.places - late) / hold).clip(0, len(crops) - 1)
        before, after = np.floor(places).astype(int), np.ceil(places).astype(int)
        blends = crops[before].astype(np.float32)
        blends += (crops[after] - blends) * (places - before).astype(np.float32)[:, None, None]
        return front_end.describe_clip(change(blends), seen[before] & seen[after])


def speech_power(samples: Floats) -> float:
    blocks = np.square(np.resize(samples, (len(samples) // 320 + 1, 320))).mean(axis=1)
    return float(blocks[blocks >= blocks.max() / 100].mean())


def quiet_room(samples: Floats, power: float) -> Floats:
    """Adds a faint hiss, so that the padding is silence and not a missing stream."""
    return samples + noise.at_snr(noise.white(np.random.default_rng(0), len(samples)), power, 55)


def unchanged(crops: Floats) -> Floats:
    return crops
