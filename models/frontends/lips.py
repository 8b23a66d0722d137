"""What a mouth crop looks like and how it moves, as numbers."""

from functools import cache

import cv2
import numpy as np

from lipbus.models.base.arrays import Floats

CROP_SIZE, MARGIN = 48, 3
"""Features see a crop less its margin, which lets training shift and turn it."""
INNER = np.s_[:, MARGIN:-MARGIN, MARGIN:-MARGIN]
ROWS, COLUMNS = 10, 8
MIRRORED = [0, 1, 3, 2, 5, 4, 7, 6]
"""The edge direction that each one becomes in a mirror."""
FLOW_SIZE = ROWS * COLUMNS


@cache
def _cells(pixels: int, cells: int) -> Floats:
    """Overlapping triangular weights that average a row of pixels into cells."""
    centres = np.linspace(0, pixels - 1, 2 * cells + 1)[1::2, None]
    weights = np.maximum(0, 1 - np.abs(np.arange(pixels) - centres) * cells / pixels)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def normalised(crops: Floats) -> Floats:
    """The inner part of each crop, at zero mean and unit contrast."""
    inner = crops[INNER]
    flat = inner.reshape(len(inner), -1)
    flat = flat - flat.sum(axis=1, keepdims=True) / flat.shape[1]
    contrast = np.sqrt(np.einsum("ij,ij->i", flat, flat) / flat.shape[1]) + 1
    scaled: Floats = (flat / contrast[:, None]).reshape(inner.shape)
    return scaled


def edges_and_flow(now: Floats, before: Floats) -> Floats:
    """Optical flow, then the strength of edges in eight directions, in each cell of a grid.

    Left and right are folded together, so a mirrored picture gives the same numbers.
    """
    count = len(now)
    across, down = now[:, 1:-1, 2:] - now[:, 1:-1, :-2], now[:, 2:, 1:-1] - now[:, :-2, 1:-1]
    change = (now - before)[:, 1:-1, 1:-1]
    planes = np.empty((13, *across.shape), np.float32)
    for plane, (one, other) in enumerate(
        [(across, across), (across, down), (down, down), (across, change), (down, change)]
    ):
        np.multiply(one, other, out=planes[plane])
    planes[5], planes[7] = down, across
    np.add(down, across, out=planes[9])
    np.subtract(down, across, out=planes[10])
    np.negative(planes[5:8:2], out=planes[6:9:2])
    np.negative(planes[9:11], out=planes[11:])
    np.maximum(planes[5:], 0, out=planes[5:])
    height, width = across.shape[1:]
    by_column = planes.reshape(-1, width) @ _cells(width, COLUMNS).T
    cells = _cells(height, ROWS) @ by_column.reshape(13, count, height, COLUMNS)

    # Lucas and Kanade's equations, damped so that a cell without texture reads as still.
    xx, xy, yy, xt, yt = cells[:5]
    damping = (xx + yy).sum(axis=(1, 2), keepdims=True) * (0.05 / FLOW_SIZE) + 1e-4
    xx, yy = xx + damping, yy + damping
    scale = 1.2 / (xx * yy - xy * xy)
    right, downward = (yy * xt - xy * yt) * scale, (xx * yt - xy * xt) * scale
    edges, half = cells[5:], COLUMNS // 2
    folded = np.empty((10, count, ROWS, half), np.float32)
    folded[0] = right[..., :half] - right[..., : half - 1 : -1]
    folded[1] = downward[..., :half] + downward[..., : half - 1 : -1]
    folded[2:] = np.sqrt(edges[..., :half] + edges[MIRRORED, ..., : half - 1 : -1])
    return folded.swapaxes(0, 1).reshape(count, -1)


def _middle_flow(features: Floats) -> Floats:
    """The flow from the nose to the chin, with positive upwards."""
    return features[:, FLOW_SIZE // 2 : FLOW_SIZE].reshape(-1, ROWS, COLUMNS // 2)[:, 1:-1, -1]


def motion(features: Floats) -> Floats:
    """How unevenly the middle of the crop moves up and down. A moving head shifts it all alike."""
    flow = _middle_flow(features)
    spread: Floats = flow.max(axis=1) - flow.min(axis=1)
    return spread


def opening(features: Floats) -> Floats:
    """How fast the lower lip and the chin are moving away from the upper lip."""
    flow = _middle_flow(features).astype(np.float32)
    speed: Floats = flow[:, :2].mean(axis=1) - flow[:, 3:7].mean(axis=1)
    return speed


def pixels(now: Floats, width: int, height: int) -> Floats:
    """Plain grey levels, as in both papers."""
    small = [cv2.resize(crop, (width, height), interpolation=cv2.INTER_AREA) for crop in now]
    return np.array(small, np.float32).reshape(len(now), -1)
