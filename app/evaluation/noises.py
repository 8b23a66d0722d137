"""The noise that a clip is tested in."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lipbus.clips.layouts import is_media, visible_files
from lipbus.clips.manifest import Clip, read_manifest
from lipbus.models.base.arrays import Floats
from lipbus.models.base.errors import InputError
from lipbus.models.base.settings import unknown
from lipbus.models.training.augmenting import noise
from lipbus.models.training.data.takes import waveform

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
MOST_DRAWS = 20


def _recorded(random: np.random.Generator, length: int, sources: Sequence[Floats]) -> Floats:
    """Recordings are often padded with silence, which no gain can bring to an SNR."""
    for _ in range(MOST_DRAWS):
        if (excerpt := noise.excerpt(random, noise.any_of(random, sources), length)).any():
            break
    return excerpt


@dataclass
class Noise:
    name: str
    maker: noise.Maker
    sources: list[Floats]

    def added_to(self, samples: Floats, snr: float, seed: int, at_peaks: bool = False) -> Floats:
        """The SNR compares mean powers over the whole clip, or else each one's loudest frame.

        Only the gain depends on it.
        """
        random = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        made = self.maker(random, len(samples), self.sources)
        power = noise.power(samples)
        if at_peaks and made.any():
            power = noise.peak_power(samples) * noise.power(made) / noise.peak_power(made)
        return samples + noise.at_snr(made, power, snr)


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
        sources = [Clip(file) for file in visible_files(path) if is_media(file)]
    else:
        sources = (
            read_manifest(path, needs_text=False) if path.suffix.lower() == ".csv" else [Clip(path)]
        )
    return Noise(path.name, _recorded, _sounds(sources, name))
