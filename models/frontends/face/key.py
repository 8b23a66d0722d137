"""Following a face by the look of its nose: Lucas and Kanade's alignment to a key picture."""

import math

import cv2
import numpy as np

from lipbus.models.base.arrays import Picture
from lipbus.models.frontends.face.pose import UNMOVED, Pose, cut

SIZE, CENTRE, SPAN = 32, -0.35j, 1.0
_Y, _X = (np.mgrid[:SIZE, :SIZE] - (SIZE - 1) / 2) * SPAN / SIZE
_Y += CENTRE.imag
_REACH = np.interp(_Y, [-0.5, -0.4, -0.2, 0], [0.14, 0.5, 0.5, 0.2])
RIGID = np.flatnonzero((_Y > -0.7) & (_Y < -0.04) & (abs(_X) < _REACH))
"""The nose and the skin under the eyes, which neither speech nor blinking moves."""
MOST_STEPS, SETTLED = 5, 0.012
"""A step shorter than `SETTLED` face units is exact enough to be the last."""
LEAP = 12
"""How far a face is sought when steps do not find it, in pixels of the key."""
LOST = 0.25
"""A misfit at which it is no longer the same nose."""


class Key:
    """How a face looked at one pose."""

    def __init__(self, picture: Picture, pose: Pose) -> None:
        self._patch = cut(picture, pose, CENTRE, SPAN, SIZE)
        patch = self._patch.astype(float)
        down, across = np.gradient(patch, SPAN / SIZE)
        # Any small change is a sum of these: brightness, contrast, shifts, growth and a turn.
        changes = [np.ones_like(patch), patch, across, down, across * _X + down * _Y]
        basis = np.reshape([*changes, down * _X - across * _Y], (6, -1))[:, RIGID]
        orthonormal, triangle = np.linalg.qr(basis.T)
        amounts = np.linalg.pinv(triangle) @ orthonormal.T
        self._weights = np.concatenate((amounts[1:], orthonormal.T))

    def follow(self, picture: Picture, pose: Pose) -> tuple[Pose, float]:
        """The pose near `pose` at which the face looks like the key, and the misfit there.

        That is one less their correlation. From `LOST` up, the pose is the one that was given.
        """
        found, misfit = self._align(picture, pose)
        if misfit >= LOST:
            found, misfit = self._align(picture, self._leap(picture, pose))
        return found if misfit < LOST else pose, misfit

    def _align(self, picture: Picture, pose: Pose) -> tuple[Pose, float]:
        for _ in range(MOST_STEPS):
            pixels = cut(picture, pose, CENTRE, SPAN, SIZE).take(RIGID).astype(float)
            contrast, x, y, growth, turn, mean, *explained = (self._weights @ pixels).tolist()
            if contrast < 0.1:
                break
            step = Pose(-complex(x, y) / contrast, 1 - complex(growth, turn) / contrast)
            length = UNMOVED.distance(step)
            if length > LEAP / SIZE:
                break
            pose = pose.then(step)
            if length < SETTLED:
                spread = math.sqrt(max(pixels @ pixels - mean * mean, 1))
                return pose, 1 - math.hypot(*explained) / spread
        return pose, 1.0

    def _leap(self, picture: Picture, pose: Pose) -> Pose:
        size = SIZE + 2 * LEAP
        around = cut(picture, pose, CENTRE, SPAN * size / SIZE, size)
        x, y = cv2.minMaxLoc(cv2.matchTemplate(around, self._patch, cv2.TM_CCOEFF_NORMED))[3]
        return pose.then(Pose(complex(x - LEAP, y - LEAP) * SPAN / SIZE, 1))
