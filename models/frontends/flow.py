"""Optical flow and the strength of edges, in each cell of a grid over the mouth."""

from functools import cache
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats

N_PLANES = 10
"""Flow across, flow down, and edges in eight directions."""
FLOW, DOWN, EDGES = slice(0, 2), 1, slice(2, None)
MIRRORED = [0, 1, 3, 2, 5, 4, 7, 6]
"""The edge direction that each one becomes in a mirror."""
Cells = Annotated[int, Meta(ge=2, le=42)]


@cache
def _cells(pixels: int, cells: int) -> Floats:
    """Overlapping triangular weights that average a row of pixels into cells."""
    centres = np.linspace(0, pixels - 1, 2 * cells + 1)[1::2, None]
    weights = np.maximum(0, 1 - np.abs(np.arange(pixels) - centres) * cells / pixels)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


class FlowGrid(Struct, frozen=True):
    rows: Cells = 10
    columns: Cells = 8
    damping: float = 0.05
    """A share of the mean texture. A cell with less than this reads as still."""
    gain: float = 1.2
    """Brings the flow to about the size of the edges."""

    def __call__(self, now: Floats, before: Floats) -> Floats:
        """Two stacks of crops, as crops by `N_PLANES` by rows by half the columns.

        Left and right are folded together, so a mirrored picture gives the same numbers. The last
        column is the middle of the face.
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
        # One product a crop, since BLAS rounds by how many rows it is given.
        cells = _cells(height, self.rows) @ planes @ _cells(width, self.columns).T

        # Lucas and Kanade's equations.
        xx, xy, yy, xt, yt = cells[:5]
        texture = (xx + yy).sum(axis=(1, 2), keepdims=True)
        damping = texture * (self.damping / (self.rows * self.columns)) + 1e-4
        xx, yy = xx + damping, yy + damping
        scale = self.gain / (xx * yy - xy * xy)
        right, downward = (yy * xt - xy * yt) * scale, (xx * yt - xy * xt) * scale
        edges, half = cells[5:], self.columns // 2
        folded = np.empty((N_PLANES, count, self.rows, half), np.float32)
        folded[0] = right[..., :half] - right[..., : half - 1 : -1]
        folded[DOWN] = downward[..., :half] + downward[..., : half - 1 : -1]
        folded[EDGES] = np.sqrt(edges[..., :half] + edges[MIRRORED, ..., : half - 1 : -1])
        return folded.swapaxes(0, 1)

    def planes(self, features: Floats) -> Floats:
        """Undoes the flattening of what it made."""
        return features.reshape(-1, N_PLANES, self.rows, self.columns // 2)


def _middle_flow(planes: Floats) -> Floats:
    """The flow from the nose to the chin, with positive upwards."""
    return planes[:, DOWN, 1:-1, -1]


def motion(planes: Floats) -> Floats:
    """How unevenly the middle of the crop moves up and down. A moving head shifts it all alike."""
    flow = _middle_flow(planes)
    spread: Floats = flow.max(axis=1) - flow.min(axis=1)
    return spread


def opening(planes: Floats) -> Floats:
    """How fast the lower lip and the chin are moving away from the upper lip."""
    flow, upper_lip, jaw = _middle_flow(planes).astype(np.float32), slice(0, 2), slice(3, 7)
    speed: Floats = flow[:, upper_lip].mean(axis=1) - flow[:, jaw].mean(axis=1)
    return speed
