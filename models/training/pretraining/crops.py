"""Endless training examples: stretches of the corpus in other voices, rooms and noises."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

from lipbus.models.base.arrays import Flags, Floats, Ints
from lipbus.models.base.ticks import TICK_RATE
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.training.augmenting import noise
from lipbus.models.training.augmenting.distortions import through_channel
from lipbus.models.training.augmenting.noise import peak_power
from lipbus.models.training.pretraining.corpus import Utterance
from lipbus.models.training.pretraining.network import WINDOW, whisper_log_mel
from lipbus.models.training.pretraining.spectra import distorted

TICKS = 128
PHRASES_SHARE = 0.35
"""How many crops are a few words at a time, with pauses, as commands are."""
PHRASE_TEMPOS = (-0.45, 0.1)
"""In logarithms. Words that are said alone are slower than those of a sentence."""
SHORT_SHARE, SHORT_WORDS = 0.35, 5
"""How many of those are by the speaker of some utterance of no more words than this."""
CLIPPED_SHARE, CLIPPED_SECONDS = 0.2, 0.1
"""How many phrases lose up to so much of each end, as behind a button or a voice detector."""
LULL_SHARE = 0.12
"""How many have seconds of noise alone, which is most of what a room gives."""
TELEPHONE_SHARE = 0.12
GATED_SHARE = 0.25
"""How many have digital silence in their pauses, as trimmed clips and noise gates do."""
BACKGROUNDS = {
    "hiss": (0.2, (30, 70)),
    "nothing": (0.04, (0, 0)),
    "recorded": (0.33, (-1, 18)),
    "synthetic": (0.15, (0, 20)),
    "crowd": (0.19, (3, 20)),
    "talker": (0.09, (7, 25)),
}
"""Each kind's share of the crops, and its range of SNRs between the loudest moments, in dB."""
FADE = np.linspace(0, 1, 80, dtype=np.float32)


class Crop(NamedTuple):
    mels: Floats
    """Ticks by frames by bands."""
    phonemes: Ints
    """Those that some tick falls in, in order; 0 is a pause."""
    lengths: Ints
    """How many ticks fall in each."""
    is_known: Flags
    """False where another talker is heard before the wanted one, and so could be the wanted one."""


class Cropper:
    def __init__(
        self, utterances: Sequence[Utterance], noises: Sequence[Floats], random: Generator
    ) -> None:
        self._utterances, self._recorded, self._random = utterances, noises, random
        self._seed = int(random.integers(2**32))
        self._log_mel = whisper_log_mel()
        self._by_speaker = defaultdict(list)
        for utterance in utterances:
            self._by_speaker[utterance.speaker].append(utterance)
        spoken = {
            speaker: sum(int(np.diff(each.edges)[each.phonemes > 0].sum()) for each in own)
            for speaker, own in self._by_speaker.items()
        }
        # Many voices teach more than many hours of a few.
        self._speakers, shares = list(spoken), np.array(list(spoken.values())) ** 0.75
        self._shares = shares / shares.sum()
        self._short = [each for each in utterances if len(each.words) <= SHORT_WORDS]
        makers = [noise.white, noise.pink, *[noise.wind, noise.machine, noise.clatter] * 3]
        self._synthetic = [maker(random, 6 * RATE, ()) for maker in makers * 12]

    def reseed(self, step: int) -> None:
        """Each step has its own crops, so a run that was resumed ends as one that was not."""
        self._random = np.random.default_rng([self._seed, step])

    def crop(self) -> Crop:
        random = self._random
        voice = np.exp(np.clip(random.normal(0.01, 0.08), -0.16, 0.2))
        is_phrases = random.random() < PHRASES_SHARE
        tempo = np.exp(
            random.uniform(*PHRASE_TEMPOS)
            if is_phrases
            else np.clip(random.normal(0.04, 0.13), -0.3, 0.3)
        )
        centres = np.arange(TICKS) * (RATE / TICK_RATE * tempo / voice)
        length = int(centres[-1]) + WINDOW + 1
        samples, phonemes, edges = self._speech(int(length * voice) + 64, is_phrases)
        samples = noise.at_speed(samples, voice)[:length]
        places = np.searchsorted(edges, (centres + WINDOW / 2) * voice, "right") - 1
        lengths: Ints
        places, lengths = np.unique(places, return_counts=True)
        kind = str(random.choice(list(BACKGROUNDS), p=[share for share, _ in BACKGROUNDS.values()]))
        is_gated, power = np.abs(samples) < 1e-6, peak_power(samples)
        phonemes = phonemes[places]
        if kind not in ("talker", "nothing") and random.random() < LULL_SHARE:
            is_gated[:] = False
            phonemes, lengths = self._lull(samples, phonemes, lengths, centres + WINDOW / 2)
        samples = self.mixed(samples, kind, power)
        if random.random() < 0.8:
            samples = through_channel(random, samples)
        if random.random() < TELEPHONE_SHARE:
            edge = random.uniform(3300, 4000)
            samples = noise.filtered(samples, lambda hertz: np.clip((edge - hertz) / 200, 0, 1))
        if random.random() < GATED_SHARE:
            samples[is_gated] = 0
        level = random.uniform(-28, -8) if random.random() < 0.7 else random.uniform(-58, -3)
        samples = samples * np.float32(
            10 ** (level / 20) / np.sqrt(max(power, peak_power(samples)))
        )
        windows = sliding_window_view(samples, WINDOW)[centres.astype(int)]
        mels = distorted(random, self._log_mel(windows))
        has_begun = np.repeat(phonemes, lengths).cumsum() > 0
        return Crop(mels, phonemes, lengths, has_begun | (kind != "talker"))

    def _speech(self, length: int, is_phrases: bool) -> tuple[Floats, Ints, Ints]:
        """One speaker's samples, with their phonemes and the sample at which each starts."""
        random = self._random
        speaker = self._speakers[random.choice(len(self._shares), p=self._shares)]
        if is_phrases and self._short and random.random() < SHORT_SHARE:
            speaker = self._short[random.integers(len(self._short))].speaker
        own = self._by_speaker[speaker]
        samples = np.zeros(length, np.float32)
        phonemes, edges = [0], [0]
        at = int(random.uniform(0, 0.7 if random.random() < 0.5 else 0.08) * RATE)
        while at < length:
            said = own[random.integers(len(own))]
            first, last = self._words_of(said, is_phrases)
            start, stop = said.words[first, 0], said.words[last, 1]
            begin, end = said.edges[start], said.edges[stop]
            # The speaker's own pauses hold the breath and the decay of a word.
            if start and not said.phonemes[start - 1]:
                begin = max(said.edges[start - 1], begin - random.integers(RATE // 4))
            if stop < len(said.phonemes) and not said.phonemes[stop]:
                end = min(said.edges[stop + 1], end + random.integers(RATE // 3))
            part = said.samples[begin:end][: length - at] * np.float32(
                np.exp(random.normal() * 0.2)
            )
            if is_phrases and random.random() < CLIPPED_SHARE:
                _clip_ends(random, part, said.edges[start : stop + 1] - begin)
            if len(part) > len(FADE):
                part[: len(FADE)] *= FADE
                part[-len(FADE) :] *= FADE[::-1]
            samples[at : at + len(part)] = part
            phonemes += [*said.phonemes[start:stop], 0]
            edges += (said.edges[start : stop + 1] - begin + at).tolist()
            at += len(part) + int(random.uniform(0.08, 0.6 if is_phrases else 0.3) * RATE)
        return samples, np.array(phonemes), np.array(edges)

    def _lull(
        self, samples: Floats, phonemes: Ints, lengths: Ints, centres: Floats
    ) -> tuple[Ints, Ints]:
        """Takes out, in place, the speech before a pause, or after one, or all of it."""
        random, stops = self._random, lengths.cumsum()
        pauses, kind = np.flatnonzero(phonemes == 0), random.random()
        if kind < 0.45 or not len(pauses):
            samples[:] = 0
            return np.zeros(1, int), stops[-1:]
        pause = random.choice(pauses)
        middle = int(centres[stops[pause] - 1 - lengths[pause] // 2])
        if kind < 0.8:
            samples[:middle] = 0
            return phonemes[pause:], np.append(stops[pause], lengths[pause + 1 :])
        samples[middle:] = 0
        return phonemes[: pause + 1], np.append(lengths[:pause], lengths[pause:].sum())

    def _words_of(self, said: Utterance, is_phrase: bool) -> tuple[int, int]:
        """The first and the last. Most phrases begin or end at a real pause, as a command does."""
        random, count = self._random, len(said.words)
        first = int(random.integers(count))
        if not is_phrase:
            return max(first - 5, 0), count - 1
        more, is_pause = int(random.choice([0, 0, 0, 1, 1, 2, 4])), np.pad(said.phonemes, 1) == 0
        if (kind := random.random()) < 0.5:
            last = int(random.choice(np.flatnonzero(is_pause[said.words[:, 1] + 1])))
            return max(last - more, 0), last
        if kind < 0.8:
            first = int(random.choice(np.flatnonzero(is_pause[said.words[:, 0]])))
        return first, min(first + more, count - 1)

    def mixed(self, samples: Floats, kind: str, power: float) -> Floats:
        """With one of the `BACKGROUNDS`, set against speech of that `peak_power`."""
        random = self._random
        if kind == "nothing":
            return samples
        layers = [(self._background(kind, len(samples)), random.uniform(*BACKGROUNDS[kind][1]))]
        if kind != "hiss":
            other = str(random.choice(["recorded", "synthetic"]))
            layers.append((self._background(other, len(samples)), random.uniform(10, 60)))
        for added, snr in layers:
            samples = samples + added * np.float32(
                np.sqrt(power / peak_power(added) / 10 ** (snr / 10))
            )
        return samples

    def _background(self, kind: str, length: int) -> Floats:
        random = self._random
        if kind in ("crowd", "talker"):
            voices = [
                self._utterances[index].samples
                for index in random.integers(
                    len(self._utterances), size=1 if kind == "talker" else random.integers(4, 14)
                )
            ]
            parts = [noise.excerpt(random, voice, length).astype(np.float32) for voice in voices]
            crowd: Floats = np.sum([noise.at_snr(part, 1, 0) for part in parts], axis=0)
            return crowd
        bank = self._recorded if kind == "recorded" and self._recorded else self._synthetic
        speed = np.exp(random.normal() * 0.2)
        part = noise.excerpt(random, noise.any_of(random, bank), int(length * speed) + 64)
        return noise.at_speed(part[:: random.choice([1, 1, -1])], speed)[:length]


def _clip_ends(random: Generator, samples: Floats, edges: Ints) -> None:
    """Silences, in place, part of the first phoneme and of the last, and all beyond them."""
    lengths = np.minimum(np.diff(edges)[[0, -1]], CLIPPED_SECONDS * RATE)
    first, last = (lengths * random.random(2)).astype(int)
    samples[: edges[0] + first] = 0
    samples[edges[-1] - last :] = 0
