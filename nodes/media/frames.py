"""Decoded frames of any format as what the graph carries: one channel, and upright grey."""

from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from lipbus.models.base.arrays import Floats, Picture

USEFUL_SIDE = 1280
"""Larger pictures are halved until they fit: the mouth is cut out at 48 pixels anyway."""
GREY_FIRST = {"gray", "yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12"}


def mix_down(channels: Any) -> Floats:
    """Rows of samples of any type, one row a channel, as one row with full scale at 1."""
    samples = channels[0] if len(channels) == 1 else channels.mean(axis=0, dtype=np.float32)
    if channels.dtype.kind == "f":
        mixed: Floats = samples.astype(np.float32, copy=False)
        return mixed if np.abs(mixed).max() < 1e6 else np.nan_to_num(mixed).clip(-1e6, 1e6)
    full_scale = 2.0 ** (8 * channels.dtype.itemsize - 1)
    return np.asarray(samples / full_scale - (channels.dtype.kind == "u"), np.float32)


def mono(frame: av.AudioFrame) -> Floats:
    if not frame.samples:
        return np.zeros(0, np.float32)
    samples = frame.to_ndarray()
    return mix_down(samples if frame.format.is_planar else samples.reshape(frame.samples, -1).T)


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
    pixels = pixels.T if orientation.is_sideways else pixels
    return np.ascontiguousarray(pixels[::-1] if orientation.is_upside_down else pixels)
