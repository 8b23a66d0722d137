"""A clip made ready for training: its sound at 16 kHz and its mouth on the tick grid."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from lipbus.models.base.arrays import Flags, Floats, Picture
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import MODALITIES, TICK_RATE, Frame, Modality, Sound, nearest_tick
from lipbus.models.frontends.timeline.grid import Grid, drain
from lipbus.models.frontends.timeline.mouth_track import Area, Roi
from lipbus.models.frontends.timeline.sound_track import RATE, SoundTrack, position_of

MAX_TAKE_SECONDS = 120
BLOCK = RATE // 50
WINDOW = RATE // 20
"""Samples a tick, by which the speaker is told from other faces."""
DOUBTFUL = -1
"""The label of a tick of speech whose unit is not known. Nothing is learnt from it."""


@dataclass(frozen=True)
class Take:
    sound: Floats
    """Empty if the clip has none."""
    crops: Picture
    """One a tick; empty if no mouth was ever in view."""
    seen: Flags
    words: tuple[str, ...] = ()
    name: str = ""
    """How to speak of it in a message."""
    speaker: str = field(default="", kw_only=True)

    @property
    def ticks(self) -> int:
        return max(len(self.crops), -(-len(self.sound) * TICK_RATE // RATE))

    def has(self, modality: Modality) -> bool:
        return len(self.sound if modality == "audio" else self.crops) > 0

    def backwards(self) -> "Take":
        return replace(self, sound=self.sound[::-1], crops=self.crops[::-1], seen=self.seen[::-1])

    def with_picture_earlier(self, ticks: int) -> "Take":
        order = (np.arange(len(self.crops)) + ticks).clip(0, max(len(self.crops) - 1, 0))
        return replace(self, crops=self.crops[order], seen=self.seen[order])


def waveform(sounds: Iterable[Sound]) -> Floats:
    """A stream's samples at 16 kHz from time 0, with zeros in its gaps."""
    track = SoundTrack(BLOCK)
    for sound in sounds:
        track.push(sound)
    track.end()
    length = position_of(track.covered_ns or 0)
    ends = range(BLOCK, length + BLOCK, BLOCK)
    blocks = [track.window(end * 10**9 // RATE, BLOCK) for end in ends]
    return np.concatenate([np.zeros(0, np.float32), *blocks])[:length]


def make_take(sounds: Iterable[Sound], frames: Iterable[Frame], roi: Roi, area: Area) -> Take:
    def limited(piece: Sound | Frame) -> bool:
        if piece.time_ns > MAX_TAKE_SECONDS * 10**9:
            raise InputError(
                f"the clip is over the limit of {MAX_TAKE_SECONDS} s; "
                "pick out each utterance with `start` and `end`"
            )
        return True

    sound = waveform(filter(limited, sounds))
    found = _speakers_crops(sound, filter(limited, frames), roi, area)
    crops = np.zeros((max(found, default=-1) + 1, area.size, area.size), np.uint8)
    seen = np.zeros(len(crops), bool)
    for tick, crop in found.items():
        crops[tick], seen[tick] = crop.round(), True
    return Take(sound if sound.any() else sound[:0], crops, seen)


def _speakers_crops(
    sound: Floats, frames: Iterable[Frame], roi: Roi, area: Area
) -> dict[int, Floats]:
    """By tick. A take is one person's: the one who was read for the most of its sound."""
    grid = Grid(roi, area, WINDOW, MODALITIES, MAX_TAKE_SECONDS * 10**9)
    sounds = [Sound(0, sound, RATE)] if len(sound) else []
    crops: dict[int, dict[int, Floats]] = defaultdict(dict)
    energies: dict[int, float] = defaultdict(float)
    for time_ns, window, crop, face in drain(sounds, frames, grid.lagging, grid.push, grid.end):
        if crop is not None:
            crops[face][nearest_tick(time_ns)] = crop
            energies[face] += 0 if window is None else float(window @ window)
    return crops[max(crops, key=lambda face: (energies[face], len(crops[face])), default=0)]
