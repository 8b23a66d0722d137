"""The noise that a clip is tested in."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lipbus.clips.layouts import SOUND, VIDEO
from lipbus.clips.manifest import Clip, read_manifest
from lipbus.models.base.arrays import Floats
from lipbus.models.base.errors import InputError
from lipbus.models.base.settings import unknown
from lipbus.models.training import noise
from lipbus.models.training.takes import waveform

NAMED: dict[str, noise.Maker] = {
    "white": noise.white,
    "pink": noise.pink,
    "wind": noise.wind,
    "machine": noise.machine,
    "clatter": noise.clatter,
    "babble": noise.crowd,
    "talker": noise.stranger,
}
MOST_SOURCES = 200


def _recorded(random: np.random.Generator, length: int, sources: Sequence[Floats]) -> Floats:
    return noise.excerpt(random, noise.any_of(random, sources), length)


@dataclass
class Noise:
    name: str
    maker: noise.Maker
    sources: list[Floats]

    def added_to(self, samples: Floats, snr: float, seed: int) -> Floats:
        """The SNR is the ratio of mean powers over the whole clip. Only the gain depends on it."""
        random = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        made = self.maker(random, len(samples), self.sources)
        return samples + noise.at_snr(made, noise.power(samples), snr)


def _sounds(clips: Sequence[Clip], name: str) -> list[Floats]:
    sounds = [waveform(clip.open()[0]) for clip in clips[:: len(clips) // MOST_SOURCES + 1]]
    if not (sounds := [sound for sound in sounds if sound.any()]):
        raise InputError(f"there is no sound to make the noise {name} from")
    return sounds


def find_noise(name: str, clips: Sequence[Clip]) -> Noise:
    """A named noise, a sound file, or a folder or manifest from which each clip draws one file."""
    path = Path(name)
    if name.lower() in NAMED and not path.is_file():
        is_speech = name.lower() in ("babble", "talker")
        return Noise(name.lower(), NAMED[name.lower()], _sounds(clips, name) if is_speech else [])
    if not path.exists():
        raise unknown("noise or file", name, NAMED)
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.suffix.lower() in SOUND | VIDEO)
        sources = [Clip(file) for file in files]
    else:
        sources = (
            read_manifest(path, needs_text=False) if path.suffix.lower() == ".csv" else [Clip(path)]
        )
    return Noise(path.name, _recorded, _sounds(sources, name))
