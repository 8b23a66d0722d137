"""A pretrained network's features. `training/pretraining` builds the network."""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.lib.stride_tricks import sliding_window_view

from lipbus.models.base.arrays import Flags, Floats, Ints, Stored
from lipbus.models.base.errors import InputError
from lipbus.models.frontends.front_end import (
    Block,
    Describer,
    SoundFrontEnd,
    SoundSettings,
    levels,
)
from lipbus.models.frontends.mel import Count, band_power
from lipbus.models.frontends.onnx_session import new_session

RUN_BLOCKS = 16
"""More in one run would no longer fit the processor's cache."""


class LogMel(Struct, frozen=True, dict=True):
    filters: Stored
    """FFT bins by mel bands."""
    taper: Stored
    """One frame's window function."""
    hop: Count
    """Samples from one frame to the next."""
    n_frames: Count
    floor: float
    """Added to each band's power."""
    gain: float
    offset: float
    """With `gain`, brings the decimal logarithm to the range that the network knows."""

    @cached_property
    def _indices(self) -> Ints:
        return np.arange(len(self.taper)) + self.hop * np.arange(self.n_frames)[:, None]

    @property
    def window(self) -> int:
        return len(self.taper) + self.hop * (self.n_frames - 1)

    def __call__(self, windows: Floats, n_blocks: int = 1) -> Floats:
        """Ticks by samples, as ticks by frames by bands. Each block is rounded as if alone."""
        frames = windows.take(self._indices, axis=1) * self.taper
        power = band_power(frames.reshape(n_blocks, -1, len(self.taper)), self.filters)
        scaled: Floats = np.log10(power + self.floor) * self.gain + self.offset
        return scaled.reshape(len(windows), self.n_frames, -1)


class Sleep(Struct, frozen=True):
    """While the sound is steady, as that of an empty room or a fan is, the last features stand."""

    after: Count = 21
    """For how many ticks it must have been steady."""
    n_groups: Count = 8
    """Of neighbouring bands, whose means are what is watched."""
    decibels: float = 6.0
    """No group's mean may have ranged over more."""
    rerun_blocks: Count = 2
    """On waking, the network first hears this many that it slept through, for a word's onset."""


class SpeechEncoder(SoundFrontEnd, kw_only=True, frozen=True, tag="speech-encoder"):
    shrinkage = 0.1
    is_exact = True
    scene_share = 0.2  # It has already learnt to ignore most of what the scenes vary.

    log_mel: LogMel
    network: bytes
    """In ONNX. It takes blocks of log-mels and its state, and gives features and new state."""
    sleep: Sleep | None = None

    @classmethod
    def new(cls, settings: SoundSettings) -> Self:
        raise InputError('a speech encoder is borrowed from a model: say features = "english"')

    @cached_property
    def session(self) -> Any:
        """Shared by every stream and thread, since the state is passed in."""
        try:
            return new_session(self.network)
        except Exception as error:  # Its errors have no common base.
            raise InputError(f"the model's speech encoder cannot be run: {error}") from None

    def prepare(self) -> None:
        _ = self.session

    def describer(self) -> Describer:
        return _Encoding(self)

    def recentred(self, clips: Sequence[Block]) -> Self:
        """Its features are the same for everyone."""
        return self

    def validate(self) -> None:
        """The network is checked when it is first run, which most nodes never need to."""
        mels = self.log_mel(np.ones((self.block, self.window), np.float32))
        if self.sleep:
            _Watch(self.sleep, self).steady_blocks(mels)


class _Watch:
    def __init__(self, sleep: Sleep, encoder: SpeechEncoder) -> None:
        self._sleep, self._block = sleep, encoder.block
        self._decibel = encoder.log_mel.gain / 10
        self._means = np.full((sleep.after, sleep.n_groups), np.nan, np.float32)

    def steady_blocks(self, mels: Floats) -> list[bool]:
        """For each block of these ticks, whether it may be slept through."""
        sleep = self._sleep
        means = mels.sum(axis=1).reshape(len(mels), sleep.n_groups, -1).mean(axis=2)
        self._means = np.concatenate((self._means[-sleep.after :], means / mels.shape[1]))
        lately = sliding_window_view(self._means, sleep.after + self._block, 0)[:: self._block]
        ranges = np.ptp(lately, axis=2).max(axis=1)
        return list(ranges < sleep.decibels * self._decibel)


class _Encoding:
    def __init__(self, encoder: SpeechEncoder) -> None:
        self._encoder, inputs = encoder, encoder.session.get_inputs()
        self._names = [each.name for each in inputs]
        self._state = [np.zeros(each.shape, np.float32) for each in inputs[1:]]
        self._run_blocks = 1 if inputs[0].shape[1] == encoder.block else RUN_BLOCKS
        self._present: Flags = np.zeros(encoder.delay, bool)
        self._watch = (sleep := encoder.sleep) and _Watch(sleep, encoder)
        self._missed: deque[Floats] = deque(maxlen=sleep.rerun_blocks if sleep else 0)
        self._last = np.zeros((1, len(encoder.context.typical)), np.float16)

    def __call__(self, windows: Floats, present: Flags) -> Block:
        size, n_blocks = self._encoder.block, len(windows) // self._encoder.block
        mels = self._encoder.log_mel(windows, n_blocks)
        heard: list[Floats] = []
        places: list[int] = []  # Each tick's row of the features, where 0 is the last run's last.
        steady = self._watch.steady_blocks(mels) if self._watch else [False] * n_blocks
        for number, is_steady in enumerate(steady):
            block = mels[number * size : (number + 1) * size]
            if is_steady:
                self._missed.append(block)
                places += [len(heard) * size] * size
            else:
                heard += [*self._missed, block]
                self._missed.clear()
                places += range((len(heard) - 1) * size + 1, len(heard) * size + 1)
        runs = range(0, len(heard), self._run_blocks)
        made = [self._run(heard[start : start + self._run_blocks]) for start in runs]
        features = np.concatenate([self._last, *made], dtype=np.float16)
        self._last = features[-1:]
        present = np.concatenate((self._present, present))
        present, self._present = present[: len(windows)], present[len(windows) :]
        return Block(features[places], present, levels(windows))

    def _run(self, blocks: Sequence[Floats]) -> Floats:
        given = dict(zip(self._names, [np.concatenate(blocks)[None], *self._state], strict=True))
        features, *self._state = self._encoder.session.run(None, given)
        rows: Floats = features[0]
        return rows
