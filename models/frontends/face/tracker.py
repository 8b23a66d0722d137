"""Keeps one person's mouth still and upright from picture to picture.

Landmarks say where the face is but tremble and cost milliseconds; optical flow is smooth and cheap
but drifts. So flow carries the pose from picture to picture and landmarks pull it gently home.
"""

import math

import cv2
import numpy as np

from lipbus.models.base.arrays import Floats, Picture
from lipbus.models.frontends.face.networks import detect, measure
from lipbus.models.frontends.face.pose import UNMOVED, Pose, cut

KEY_SIZE, KEY_CENTRE, KEY_SPAN = 72, -0.25j, 1.5
# Around the nose and under the eyes, where neither speech nor blinking moves the skin.
FLOW_POINTS = np.array(
    [x + 1j * y for x in (-0.16, 0, 0.16) for y in (-0.13, -0.3, -0.55)]
    + [-0.4 - 0.35j, 0.4 - 0.35j]
)
FLOW_PIXELS = (FLOW_POINTS - KEY_CENTRE) * KEY_SIZE / KEY_SPAN + (KEY_SIZE - 1) / 2 * (1 + 1j)
NOSE_SIZE, NOSE_CENTRE, NOSE_SPAN, NOSE_ROWS = 28, -0.22j, 0.87, slice(9, 19)
MEASURE_EVERY_NS, CALMEST = 300_000_000, 3
"""While the landmarks agree with the flow, the wait between them grows to `CALMEST` times this."""
SEARCH_EVERY_NS = 100_000_000
JUMP = 0.08
"""Landmarks further than this many face units from the tracked pose replace it outright."""
KEY_MISMATCH = 0.03
"""A patch that has lost this much of its correlation with the key is measured afresh."""


class FaceTracker:
    """Full-face pictures in, registered mouth crops out. It stays on the face it found first.

    A crop is `size` pixels square, and covers `span` face units around `centre`.
    """

    def __init__(self, centre: complex, span: float, size: int) -> None:
        self._area = centre, span, size
        self._pose: Pose | None = None
        self._key: Picture = np.zeros(0)
        self._key_nose: Floats = np.zeros(0)
        self._target = self._offset = UNMOVED
        self._measurements = self._searches = 0
        self._due_ns: int | None = None

    def crop(self, picture: Picture, time_ns: int) -> Picture | None:
        """The mouth in a grey picture, or None when no face is in view."""
        due = self._due_ns is None or time_ns >= self._due_ns
        if self._pose is not None:
            self._pose, matches = self._follow(picture, self._pose)
            if due or not matches:
                self._correct(picture, self._pose, time_ns)
                due = True
        if self._pose is None and due:
            self._search(picture, time_ns)
        if self._pose is None:
            return None
        self._offset = self._offset.towards(self._target, 0.2)
        return cut(picture, self._pose.then(self._offset), *self._area)

    def _follow(self, picture: Picture, pose: Pose) -> tuple[Pose, bool]:
        """The pose that makes the face look like the key patch again, and whether it does."""
        patch = cut(picture, pose, KEY_CENTRE, KEY_SPAN, KEY_SIZE)
        before = FLOW_PIXELS.astype(np.complex64).view(np.float32).reshape(-1, 2)
        after, found, _ = cv2.calcOpticalFlowPyrLK(
            self._key, patch, before, before.copy(), winSize=(13, 13), maxLevel=1
        )
        if found.sum() < len(FLOW_POINTS) // 2:
            return pose, False
        kept = found.ravel() > 0
        start = FLOW_POINTS[kept]
        end = start + (after - before).view(np.complex64).ravel()[kept] * KEY_SPAN / KEY_SIZE
        spread = start - start.mean()
        axis = np.vdot(spread, end) / np.vdot(spread, spread)
        motion = Pose(complex(end.mean() - axis * start.mean()), complex(axis))
        if UNMOVED.distance(motion) > 0.4:
            return pose, False
        pose = pose.then(motion)
        likeness = _nose(picture, pose) @ self._key_nose
        return pose, bool(likeness > 1 - KEY_MISMATCH)

    def _correct(self, picture: Picture, pose: Pose, time_ns: int) -> None:
        measured = measure(picture, pose.then(self._target))
        if measured is None or pose.then(self._target).distance(measured) > JUMP:
            self._start(picture, measured, time_ns)
            return
        self._measurements += 1
        share = max(1 / self._measurements, 0.25)
        self._target = self._target.towards(measured.relative_to(pose), share)
        self._set_key(picture, pose, time_ns)

    def _search(self, picture: Picture, time_ns: int) -> None:
        """Look at the whole picture, then at one part of it in turn, for faces too small to see."""
        height, width = picture.shape
        middle, span = complex(width - 1, height - 1) / 2, max(width, height)
        column, row = divmod((self._searches + 4) % 9, 3)
        part = middle + complex((column - 1) * width, (row - 1) * height) / 3.5
        self._searches += 1
        rough = detect(picture, middle, span) or detect(picture, part, span * 0.45)
        self._start(picture, rough and measure(picture, rough), time_ns)
        if self._pose is None:
            self._due_ns = time_ns + SEARCH_EVERY_NS * (1 if self._searches < 10 else 3)

    def _start(self, picture: Picture, rough: Pose | None, time_ns: int) -> None:
        """Track from a new pose, measured once more now that the face fills the network's view."""
        self._pose = rough and measure(picture, rough)
        if self._pose is not None:
            self._target = self._offset = UNMOVED
            self._measurements, self._searches = 1, 0
            self._set_key(picture, self._pose, time_ns)

    def _set_key(self, picture: Picture, pose: Pose, time_ns: int) -> None:
        self._pose = pose.then(self._target)
        self._offset, self._target = self._offset.relative_to(self._target), UNMOVED
        self._key = cut(picture, self._pose, KEY_CENTRE, KEY_SPAN, KEY_SIZE)
        self._key_nose = _nose(picture, self._pose)
        self._due_ns = time_ns + MEASURE_EVERY_NS * min(self._measurements, CALMEST)


def _nose(picture: Picture, pose: Pose) -> Floats:
    """A small patch at zero mean and unit length, so that a dot product is a correlation."""
    patch = (
        cut(picture, pose, NOSE_CENTRE, NOSE_SPAN, NOSE_SIZE)[NOSE_ROWS].astype(np.float32).ravel()
    )
    patch -= patch.sum() / len(patch)
    unit: Floats = patch / (math.sqrt(patch @ patch) + 1e-6)
    return unit
