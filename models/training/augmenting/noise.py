"""Noise made from nothing, or from the speech at hand, so that training needs no outside files."""

from collections.abc import Callable, Sequence

import numpy as np
import soxr
from numpy.random import Generator
from scipy import fft, ndimage, signal

from lipbus.models.base.arrays import Floats
from lipbus.models.frontends.timeline.sound_track import RATE

FRAME, PEAK_SAMPLES = 512, 2048
Maker = Callable[[Generator, int, Sequence[Floats]], Floats]
"""Takes a length in samples, and speech that it may draw on."""


def power(samples: Floats) -> float:
    return float(samples @ samples) / max(len(samples), 1)


def peak_power(samples: Floats) -> float:
    """That of the loudest frame of `PEAK_SAMPLES`."""
    energies = np.add.reduceat(np.square(samples), np.arange(0, len(samples), PEAK_SAMPLES))
    return float(energies.max()) / PEAK_SAMPLES + 1e-20


def at_snr(noise: Floats, signal_power: float, decibels: float) -> Floats:
    gain = np.sqrt(signal_power / (power(noise) + 1e-20) / 10 ** (decibels / 10))
    return noise * np.float32(gain)


def any_of(random: Generator, sounds: Sequence[Floats]) -> Floats:
    return sounds[int(random.integers(len(sounds)))]


def excerpt(random: Generator, samples: Floats, length: int) -> Floats:
    """From a random place, going round if it is too short."""
    start = int(random.integers(len(samples)))
    return samples.take(np.arange(start, start + length), mode="wrap")


def at_speed(samples: Floats, speed: float) -> Floats:
    """Played faster or slower, and so in a higher or lower voice."""
    return np.asarray(soxr.resample(np.ascontiguousarray(samples), RATE * speed, RATE, "QQ"))


def filtered(samples: Floats, response: Callable[[Floats], Floats], tail: int = 256) -> Floats:
    """`response` gives the complex gain at each frequency in hertz."""
    size = fft.next_fast_len(len(samples) + tail, real=True)
    gains = response(fft.rfftfreq(size, 1 / RATE)).astype(np.complex64)
    return np.asarray(fft.irfft(fft.rfft(samples, size) * gains, size)[: len(samples)], np.float32)


def random_gains(random: Generator, hertz: Floats, decibels: float) -> Floats:
    """A smooth, tilted frequency response."""
    knots = random.normal(size=8) + np.linspace(-1, 1, 8) * random.normal()
    return 10 ** (np.interp(hertz, 300 * np.expm1(np.linspace(0, 3.32, 8)), knots) * decibels / 20)


def white(random: Generator, length: int, _: Sequence[Floats] = ()) -> Floats:
    return random.standard_normal(length, np.float32)


def pink(random: Generator, length: int, _: Sequence[Floats] = ()) -> Floats:
    return filtered(white(random, length), lambda hertz: 1 / np.sqrt(np.maximum(hertz, 40)))


def _swell(random: Generator, length: int, decibels: float) -> Floats:
    knots = random.normal(size=2 + int(length / RATE * random.uniform(0.5, 10))) * decibels
    return 10 ** (np.interp(np.linspace(0, len(knots) - 1, length), range(len(knots)), knots) / 20)


def wind(random: Generator, length: int, _: Sequence[Floats] = ()) -> Floats:
    """Coloured noise that comes and goes, as of traffic or a running tap."""
    hiss = filtered(pink(random, length), lambda hertz: random_gains(random, hertz, 8))
    return (hiss * _swell(random, length, random.uniform(0, 6))).astype(np.float32)


def machine(random: Generator, length: int, _: Sequence[Floats] = ()) -> Floats:
    """The harmonics of a motor or a tune, wandering in pitch."""
    pitch = np.exp(random.uniform(np.log(40), np.log(900))) * _swell(random, length, 0.4)
    pulses = np.diff(np.floor(np.cumsum(pitch) / RATE), prepend=0).astype(np.float32)
    buzz = filtered(pulses, lambda hertz: random_gains(random, hertz, 10) * (hertz > 30))
    return buzz + at_snr(pink(random, length), power(buzz), random.uniform(3, 25))


def clatter(random: Generator, length: int, _: Sequence[Floats] = ()) -> Floats:
    """Knocks and ringing, as of tools or dishes."""
    noise = pink(random, length) * np.float32(0.5)
    for start in random.integers(length, size=1 + int(length / RATE * random.uniform(1, 7))):
        time = np.arange(min(RATE // 3, length - start)) / RATE
        ring = np.sin(2 * np.pi * np.outer(time, random.uniform(150, 6000, 3))).sum(axis=1)
        knock = ring * random.random() + white(random, len(time)) * random.random()
        noise[start : start + len(time)] += knock * np.exp(-time / random.uniform(0.005, 0.08))
    return noise


def revoiced(random: Generator, samples: Floats, hertz: float) -> Floats:
    """The same speech at about another pitch: its spectral envelope, over a new source."""
    samples = np.pad(samples, (0, max(FRAME - len(samples), 0)))
    pitch = hertz * _swell(random, len(samples), 1.0)
    pulses = np.diff(np.floor(np.cumsum(pitch) / RATE), prepend=0) * np.sqrt(RATE / hertz)
    signals = np.array([samples, pulses, white(random, len(samples))], np.float32)
    framing = {"nperseg": FRAME, "noverlap": FRAME * 3 // 4}
    bins, _, (speech, buzz, breath) = signal.stft(signals, RATE, **framing)
    envelope = ndimage.gaussian_filter1d(np.abs(speech) ** 2, 2.5, axis=0)
    is_voiced = envelope[bins < 1000].sum(axis=0) > envelope[bins > 3000].sum(axis=0) * 3
    source = np.where(is_voiced & (bins[:, None] < 4500), buzz, breath)
    _, remade = signal.istft(source * np.sqrt(envelope), RATE, **framing)
    return at_snr(np.asarray(remade[: len(samples)], np.float32), power(samples), 0)


def stranger(random: Generator, length: int, speech: Sequence[Floats]) -> Floats:
    """The speech at hand in another voice, and half the time backwards so that it has no words."""
    parts: list[Floats] = []
    speed = random.choice([random.uniform(0.78, 0.93), *random.uniform(1.07, 1.35, 2)])
    while sum(map(len, parts)) < length:
        part = at_speed(any_of(random, speech), speed)[:: random.choice([1, -1])]
        if random.random() < 0.5 and len(part):  # Without its own silences, the voice runs on.
            loud = np.flatnonzero(np.abs(part) >= 0.15 * np.abs(part).max())
            part = part[max(loud[0] - 800, 0) : loud[-1] + 1600]
        parts += [at_snr(part, 1, 0), np.zeros(random.integers(1, RATE // 3), np.float32)]
    voice = excerpt(random, np.concatenate(parts), length)
    return (
        revoiced(random, voice, 125 * speed * np.exp(random.uniform(-0.25, 0.5)))
        if random.random() < 0.6
        else voice
    )


def chatter(random: Generator, length: int, speech: Sequence[Floats]) -> Floats:
    """Scraps of the speech at hand, run together into talk that has its sounds but no sense."""
    scraps: list[Floats] = []
    while sum(map(len, scraps)) < 1.3 * length:
        said, size = any_of(random, speech), int(random.uniform(0.1, 0.4) * RATE)
        middle = random.choice(np.flatnonzero(np.abs(said) >= 0.2 * np.abs(said).max()))
        scrap = said[max(middle - size // 2, 0) : middle + size // 2][:: random.choice([1, 1, -1])]
        scraps.append(at_snr(scrap * signal.windows.tukey(len(scrap), 0.2), 1, random.normal() * 3))
    talk = at_speed(np.concatenate(scraps).astype(np.float32), random.uniform(0.9, 1.25))[:length]
    return revoiced(random, talk, random.uniform(90, 220)) if random.random() < 0.4 else talk


def crowd(random: Generator, length: int, speech: Sequence[Floats]) -> Floats:
    voices = [stranger(random, length, speech) for _ in range(random.integers(3, 9))]
    return np.sum(voices, axis=0)  # type: ignore[no-any-return]


TRAINING_SHARES: dict[Maker, int] = {
    white: 3, pink: 2, wind: 5, machine: 4, clatter: 3, crowd: 12, stranger: 11
}  # fmt: skip


def bank(random: Generator, speech: Sequence[Floats], copies: int = 2) -> list[Floats]:
    """Stretches of every kind of noise, to draw excerpts from."""
    makers = [maker for maker, share in TRAINING_SHARES.items() for _ in range(copies * share)]
    return [maker(random, 6 * RATE, speech) for maker in makers]
