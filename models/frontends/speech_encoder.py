"""A pretrained network's features. `training/pretraining` builds the network."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec import Struct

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

    def __call__(self, windows: Floats) -> Floats:
        """Ticks by samples, as ticks by frames by bands."""
        frames = windows.take(self._indices, axis=1) * self.taper
        power = band_power(frames.reshape(-1, len(self.taper)), self.filters)
        scaled: Floats = np.log10(power + self.floor) * self.gain + self.offset
        return scaled.reshape(len(windows), self.n_frames, -1)


class SpeechEncoder(SoundFrontEnd, kw_only=True, frozen=True, tag="speech-encoder"):
    shrinkage = 0.1
    scene_share = 0.2  # It has already learnt to ignore most of what the scenes vary.

    log_mel: LogMel
    network: bytes
    """In ONNX. It takes `block` ticks' log-mels and its state, and gives features and new state."""

    @classmethod
    def new(cls, settings: SoundSettings) -> Self:
        raise InputError('a speech encoder is borrowed from a model: say features = "english"')

    @cached_property
    def session(self) -> Any:
        """Shared by every stream and thread, since the state is passed in."""
        # Its builds report their use to Microsoft, unless this is set before they load.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime  # It is slow to load, and only `features` needs it.

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            return onnxruntime.InferenceSession(self.network, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no common base.
            raise InputError(f"the model's speech encoder cannot be run: {error}") from None

    def describer(self) -> Describer:
        return _Encoding(self)

    def recentred(self, clips: Sequence[Block]) -> Self:
        """Its features are the same for everyone."""
        return self

    def validate(self) -> None:
        """The network is checked when it is first run, which most nodes never need to."""
        self.log_mel(np.ones((1, self.window), np.float32))


class _Encoding:
    def __init__(self, encoder: SpeechEncoder) -> None:
        self._encoder, inputs = encoder, encoder.session.get_inputs()
        self._names = [each.name for each in inputs]
        self._state = [np.zeros(each.shape, np.float32) for each in inputs[1:]]
        self._present: Flags = np.zeros(encoder.delay, bool)

    def __call__(self, windows: Floats, present: Flags) -> Block:
        encoder, made = self._encoder, []
        for mels in encoder.log_mel(windows).reshape(-1, 1, encoder.block, *self._frames):
            given = dict(zip(self._names, [mels, *self._state], strict=True))
            features, *self._state = encoder.session.run(None, given)
            made.append(features[0])
        present = np.concatenate((self._present, present))
        present, self._present = present[: len(windows)], present[len(windows) :]
        return Block(np.concatenate(made, dtype=np.float16), present, levels(windows))

    @property
    def _frames(self) -> tuple[int, int]:
        return self._encoder.log_mel.n_frames, self._encoder.log_mel.filters.shape[1]
