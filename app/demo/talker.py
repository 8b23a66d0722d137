"""A cartoon mouth with a formant voice. It proves the plumbing, and says nothing about accuracy."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage, signal

from lipbus.models.base.arrays import Floats, Picture
from lipbus.models.base.ticks import Frame
from lipbus.models.frontends.timeline.sound_track import RATE

STEP = 128
"""Samples between the points of the articulation."""
FRAME_RATE, SIDE = 25, 96


class Phone(NamedTuple):
    seconds: float
    first_formant: float
    second_formant: float
    voice: float
    hiss: float
    hiss_hertz: float
    opening: float
    width: float
    teeth: float


PHONES = {
    "_": Phone(0.0, 500, 1500, 0, 0, 3000, 0.05, 0.6, 0),
    "aa": Phone(0.17, 730, 1100, 1, 0, 3000, 1.0, 0.65, 0.2),
    "ae": Phone(0.16, 660, 1750, 1, 0, 3000, 0.8, 0.9, 0.5),
    "ah": Phone(0.12, 620, 1220, 1, 0, 3000, 0.6, 0.65, 0.2),
    "ao": Phone(0.19, 520, 820, 1, 0, 3000, 0.7, 0.3, 0),
    "ih": Phone(0.11, 390, 2000, 0.9, 0, 3000, 0.35, 0.95, 0.7),
    "d": Phone(0.06, 250, 1700, 0.15, 0.1, 3800, 0.25, 0.7, 0.9),
    "f": Phone(0.12, 400, 1100, 0, 0.08, 5000, 0.1, 0.75, 1),
    "l": Phone(0.1, 360, 1100, 0.6, 0, 3000, 0.45, 0.6, 0.4),
    "m": Phone(0.09, 250, 900, 0.3, 0, 3000, 0, 0.5, 0),
    "n": Phone(0.1, 250, 1600, 0.3, 0, 3000, 0.25, 0.7, 0.7),
    "p": Phone(0.1, 400, 900, 0, 0.04, 900, 0, 0.45, 0),
    "r": Phone(0.09, 420, 1250, 0.7, 0, 3000, 0.3, 0.25, 0.3),
    "s": Phone(0.13, 400, 1700, 0, 0.3, 6200, 0.2, 0.9, 1),
    "t": Phone(0.08, 400, 1800, 0, 0.12, 4200, 0.25, 0.75, 0.9),
}
WORDS = {
    "start": "s t aa r t",
    "stop": "s t aa p",
    "fan": "f ae n",
    "pump": "p ah m p",
    "drill": "d r ih l",
    "saw": "s ao",
}
GRAMMAR = """#JSGF V1.0;
grammar workshop;
public <command> = (start | stop) {action} (fan | pump | drill | saw) {machine};
"""
SENTENCES = [(action, machine) for action in ("start", "stop") for machine in list(WORDS)[2:]]


def say(random: Generator, words: Sequence[str]) -> tuple[Floats, list[Frame]]:
    """Sound at 16 kHz and pictures of the mouth, a little different every time."""
    names = ["_", *" ".join(WORDS[word] for word in words).split(), "_"]
    phones = np.array([PHONES[name] for name in names])
    phones *= np.exp(random.normal(size=phones.shape) * 0.05) * [
        random.uniform(0.9, 1.15),
        *[1] * 8,
    ]
    phones[[0, -1], 0] = random.uniform(0.4, 0.7), 0.5
    steps = np.repeat(phones, np.rint(phones[:, 0] * RATE / STEP).astype(int), axis=0)
    mouths = ndimage.gaussian_filter1d(steps[:, 6:], 3, axis=0)
    times = np.arange(len(steps) * STEP * FRAME_RATE // RATE) / FRAME_RATE
    shapes = mouths[(times * RATE / STEP).astype(int)]
    frames = [
        Frame(round(t * 1e9), _draw(random, *shape)) for t, shape in zip(times, shapes, strict=True)
    ]
    return _voice(random, ndimage.gaussian_filter1d(steps[:, 1:6], 1.2, axis=0)), frames


def _voice(random: Generator, steps: Floats) -> Floats:
    length = (len(steps) - 1) * STEP
    pitch = random.uniform(105, 130) * np.linspace(1.1, 0.85, length)
    sources = np.diff(np.floor(np.cumsum(pitch) / RATE), prepend=0), random.normal(size=length) / 25
    hertz, _, (buzz, breath) = signal.stft(sources, RATE, nperseg=4 * STEP, noverlap=3 * STEP)
    first, second, voice, hiss, hiss_hertz = steps.T

    def resonance(centre: Floats | float, width: float) -> Floats:
        return 1 / (1 + ((hertz[:, None] - centre) / width) ** 2)  # type: ignore[no-any-return]

    formants = resonance(first, 90) + 0.5 * resonance(second, 120) + 0.15 * resonance(2600, 200)
    spectra = buzz * voice * formants + breath * (hiss * resonance(hiss_hertz, 900) + 0.002)
    samples = signal.istft(spectra, RATE, nperseg=4 * STEP, noverlap=3 * STEP)[1]
    return np.asarray(samples * 0.25 / np.abs(samples).max(), np.float32)


def _draw(random: Generator, opening: float, width: float, teeth: float) -> Picture:
    picture = np.full((SIDE, SIDE), 175, np.uint8)

    def oval(x: float, y: float, across: float, down: float, grey: int) -> None:
        cv2.ellipse(picture, ((SIDE / 2 + x, y), (across, down), 0), [grey], -1, cv2.LINE_AA)

    across, down = 26 + 34 * width, 1 + 26 * opening
    oval(0, 40, 110, 92 + down, 195)
    for side in (-9, 9):
        oval(side, 10, 10, 6, 90)
    oval(0, 40 + down / 2, across + 12, down + 16, 120)
    oval(0, 40 + down / 2, across, down, 25)
    oval(0, 41 + teeth * min(down, 8) / 2, across * 0.7 * teeth, min(down, 8) * teeth, 235)
    return (picture + random.normal(size=picture.shape) * 1.5).astype(np.uint8)
