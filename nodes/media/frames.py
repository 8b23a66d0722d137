"""Decoded frames of any format as what the graph carries: one channel, and upright grey."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from lipbus.models.base.arrays import Floats, Picture
from lipbus.models.base.errors import InputError
from lipbus.models.frontends.timeline.mouth_track import CLOSEST_NS
from lipbus.protocol.messages import MAX_PICTURE_SIDE

LOWEST_RATE, HIGHEST_RATE = 4000, 768_000
USEFUL_SIDE = 1280
"""Larger pictures are halved until they fit: the mouth is cut out at 48 pixels anyway."""
GREY_FIRST = {"gray", "yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12"}
SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
WINDOW, MEMORY = 512, 0.98
"""Channels are compared this many samples at a time, keeping this share of what went before."""
RELATED = 0.8
"""Channels whose correlation is stronger than this carry the same sound."""


def check_rate(rate: float, source: str) -> None:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        limits = f"{LOWEST_RATE:,} to {HIGHEST_RATE:,}"
        raise InputError(f"{source}: a sample rate of {rate:,.0f} Hz is not from {limits}")


def check_size(width: int, height: int, source: str) -> None:
    if max(width, height) > MAX_PICTURE_SIDE:
        raise InputError(
            f"{source}: a picture is over the limit of {MAX_PICTURE_SIDE} pixels a side"
        )


def mix_down(channels: Any) -> Floats:
    """Rows of samples of any type, one row a channel, as one row with full scale at 1."""
    samples = channels[0] if len(channels) == 1 else channels.mean(axis=0, dtype=np.float32)
    if channels.dtype.kind == "f":
        mixed: Floats = samples.astype(np.float32, copy=False)
        return mixed if np.abs(mixed).max() < 1e6 else np.nan_to_num(mixed).clip(-1e6, 1e6)
    full_scale = 2.0 ** (8 * channels.dtype.itemsize - 1)
    return np.asarray(samples / full_scale - (channels.dtype.kind == "u"), np.float32)


class Mixer:
    """Mixes one source's blocks down, turning over any channel that would cancel the others.

    It judges by the windows that have passed, so the sizes of the blocks change nothing.
    """

    def __init__(self) -> None:
        self._signs = np.ones(0, np.float32)
        self._covariance = self._window = np.zeros((0, 0))
        self._filled = 0

    def mix(self, channels: Any) -> Floats:
        """As `mix_down`."""
        if len(channels) == 1:
            return mix_down(channels)
        if len(channels) != len(self._signs):
            self._start(len(channels))
        mixed, rows = mix_down(channels), mix_down(channels[None])
        start = 0
        while start < len(mixed):
            part = rows[:, start : start + WINDOW - self._filled]
            stop = start + part.shape[1]
            if self._signs.min() < 0:
                mixed[start:stop] = (part * self._signs[:, None]).mean(axis=0)
            self._window[:, self._filled : self._filled + stop - start] = part
            self._filled, start = (self._filled + stop - start) % WINDOW, stop
            if not self._filled:
                self._update_signs()
        return mixed

    def _start(self, count: int) -> None:
        self._signs = np.ones(count, np.float32)
        self._covariance = np.zeros((count, count))
        self._window, self._filled = np.zeros((count, WINDOW)), 0

    def _update_signs(self) -> None:
        centred = self._window - self._window.mean(axis=1, keepdims=True)
        covariance = self._covariance = MEMORY * self._covariance + centred @ centred.T
        for channel in range(1, len(covariance)):
            before = self._signs[:channel]
            shared = before @ covariance[:channel, channel]
            powers = before @ covariance[:channel, :channel] @ before * covariance[channel, channel]
            if shared**2 > RELATED**2 * powers > 0:
                self._signs[channel] = np.sign(shared)


def channels_of(frames: Sequence[av.AudioFrame]) -> Any:
    """Frames of one format end to end, with the samples as they are stored, one row a channel."""
    form, channels = frames[0].format, frames[0].layout.nb_channels
    kind = np.dtype(SAMPLE_TYPES[form.packed.name])
    width = kind.itemsize * (1 if form.is_planar else channels)
    parts = [[memoryview(p)[: each.samples * width] for p in each.planes] for each in frames]
    samples = np.frombuffer(bytearray().join(chain(*zip(*parts, strict=True))), kind)
    return samples.reshape(channels, -1) if form.is_planar else samples.reshape(-1, channels).T


def is_too_soon(time_ns: int, last_ns: int | None) -> bool:
    """Whether the grid would pass over a picture that follows one at `last_ns`."""
    return last_ns is not None and 0 <= time_ns - last_ns < CLOSEST_NS


def shrink(pixels: Picture) -> Picture:
    while max(pixels.shape) > USEFUL_SIDE and min(pixels.shape) > 1:
        pixels = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return pixels


def grey(pixels: Picture) -> Picture:
    """Channels may be RGB or BGR, so red and blue count alike."""
    pixels = shrink(np.ascontiguousarray(pixels))
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return pixels.reshape(pixels.shape[:2])
    return cv2.transform(pixels, np.array([[0.21, 0.58, 0.21, 0][: pixels.shape[2]]]))


class Orientation(NamedTuple):
    """How a picture is stored. Mirroring is left out, as it changes no feature."""

    is_sideways: bool
    is_upside_down: bool


def orientation_of(frame: av.VideoFrame) -> Orientation:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    # The stored point (x, y) is shown at the height b x + d y.
    b, d = (0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[[1, 4]].tolist()
    return Orientation(abs(b) > abs(d), max(b, d, key=abs) < 0)


def upright_grey(frame: av.VideoFrame, pixel_shape: float, orientation: Orientation) -> Picture:
    frame = frame if frame.format.name in GREY_FIRST else frame.reformat(format="gray")
    plane: Any = frame.planes[0]
    rows = np.frombuffer(plane, np.uint8)[: plane.line_size * frame.height]
    pixels = shrink(rows.reshape(frame.height, plane.line_size)[:, : frame.width])
    if 0.02 < abs(pixel_shape - 1) < 2 and pixels.shape[1] * pixel_shape >= 1:
        pixels = cv2.resize(pixels, None, fx=pixel_shape, fy=1)
    if not any(orientation):
        return pixels  # Its rows may lie apart, which OpenCV takes without a copy.
    pixels = pixels.T if orientation.is_sideways else pixels
    return np.ascontiguousarray(pixels[::-1] if orientation.is_upside_down else pixels)
