"""Following a face by the look of its nose: Lucas and Kanade's alignment to a key picture."""

import math
from functools import cached_property
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats, Ints, Picture
from lipbus.models.base.settings import Positive
from lipbus.models.frontends.face.pose import UNMOVED, Pose, cut


class KeySettings(Struct, frozen=True, dict=True):
    size: Annotated[int, Meta(ge=16, le=128)] = 32
    drop: float = -0.35
    span: Positive = 1.0
    """The key is `size` pixels square, and covers `span` face units, this far down the face."""
    outline: tuple[tuple[float, float], ...] = ((-0.5, 0.14), (-0.4, 0.5), (-0.2, 0.5), (0.0, 0.2))
    """Half the width that is compared, by how far down: the nose and the skin under the eyes,
    which neither speech nor blinking moves."""
    rows: tuple[float, float] = (-0.7, -0.04)
    """Where that part begins and ends."""
    most_steps: Annotated[int, Meta(ge=1, le=100)] = 5
    settled: float = 0.012
    """A step shorter than this many face units is exact enough to be the last."""
    least_contrast: Positive = 0.1
    leap: Annotated[int, Meta(ge=0, le=128)] = 12
    """How far a face is sought when steps do not find it, in pixels of the key."""
    lost: float = 0.25
    """A misfit at which it is no longer the same nose."""

    @cached_property
    def places(self) -> tuple[Floats, Floats]:
        """Each pixel's x and y, in face units."""
        y, x = (np.mgrid[: self.size, : self.size] - (self.size - 1) / 2) * self.span / self.size
        return x, y + self.drop

    @cached_property
    def rigid(self) -> Ints:
        """The pixels that are compared."""
        (x, y), (top, bottom) = self.places, self.rows
        return np.flatnonzero(
            (y > top) & (y < bottom) & (abs(x) < np.interp(y, *np.transpose(self.outline)))
        )

    def patch(self, picture: Picture, pose: Pose, margin: int = 0) -> Picture:
        size = self.size + 2 * margin
        return cut(picture, pose, self.drop * 1j, self.span * size / self.size, size)


class Key:
    """How a face looked at one pose."""

    def __init__(self, settings: KeySettings, picture: Picture, pose: Pose) -> None:
        self._settings, self._patch = settings, settings.patch(picture, pose)
        patch, (x, y) = self._patch.astype(float), settings.places
        down, across = np.gradient(patch, settings.span / settings.size)
        # Any small change is a sum of these: brightness, contrast, shifts, growth and a turn.
        changes = [np.ones_like(patch), patch, across, down, across * x + down * y]
        basis = np.reshape([*changes, down * x - across * y], (6, -1))[:, settings.rigid]
        orthonormal, triangle = np.linalg.qr(basis.T)
        amounts = np.linalg.pinv(triangle) @ orthonormal.T
        self._weights = np.concatenate((amounts[1:], orthonormal.T))

    def follow(self, picture: Picture, pose: Pose) -> tuple[Pose, float]:
        """The pose near `pose` at which the face looks like the key, and the misfit there.

        That is one less their correlation. From `lost` up, the pose is the one that was given.
        """
        found, misfit = self._align(picture, pose)
        if misfit >= self._settings.lost:
            found, misfit = self._align(picture, self._leap(picture, pose))
        return found if misfit < self._settings.lost else pose, misfit

    def _align(self, picture: Picture, pose: Pose) -> tuple[Pose, float]:
        settings = self._settings
        for _ in range(settings.most_steps):
            pixels = settings.patch(picture, pose).take(settings.rigid).astype(float)
            contrast, x, y, growth, turn, mean, *explained = (self._weights @ pixels).tolist()
            if contrast < settings.least_contrast:
                break
            step = Pose(-complex(x, y) / contrast, 1 - complex(growth, turn) / contrast)
            length = UNMOVED.distance(step)
            if length > settings.leap / settings.size:
                break
            pose = pose.then(step)
            if length < settings.settled:
                spread = math.sqrt(max(pixels @ pixels - mean * mean, 1))
                return pose, 1 - math.hypot(*explained) / spread
        return pose, 1.0

    def _leap(self, picture: Picture, pose: Pose) -> Pose:
        settings, leap = self._settings, self._settings.leap
        around = settings.patch(picture, pose, leap)
        x, y = cv2.minMaxLoc(cv2.matchTemplate(around, self._patch, cv2.TM_CCOEFF_NORMED))[3]
        return pose.then(Pose(complex(x - leap, y - leap) * settings.span / settings.size, 1))
