"""Keeps one person's mouth still and upright from picture to picture.

Landmarks say where the face is, but tremble and cost milliseconds. Aligning to a key picture is
smooth and cheap, but holds only while the face looks the same. So the key carries the pose from
picture to picture, and now and then landmarks pull it gently home and renew the key.
"""

from typing import NamedTuple

import cv2

from lipbus.models.base.arrays import Picture
from lipbus.models.frontends.face.key import LOST, Key
from lipbus.models.frontends.face.networks import measure
from lipbus.models.frontends.face.pose import UNMOVED, Pose, cut

MEASURE_AFTER_NS = 400_000_000, 3_000_000_000
"""The waits before the second measurement of landmarks, and before each later one."""
STALE, STALE_AFTER_NS = 0.03, 200_000_000
"""A key with this much misfit is renewed sooner, but no sooner than this: it may be mere noise."""
JUMP = 0.08
"""Landmarks further than this many face units from the tracked pose replace it outright."""
GLANCE_AFTER_NS, SLEEP_AFTER_NS = 300_000_000, 1_300_000_000
GLANCE_SHRINK, STILL = 4, 0.15
"""A crop is still while no pixel of it, shrunk so many times, changes by this share of its
standard deviation."""


class Cutting(NamedTuple):
    """A crop is `size` pixels square, and covers `span` face units around `centre`."""

    centre: complex
    span: float
    size: int


def settled(picture: Picture, rough: Pose | None) -> Pose | None:
    """Measured twice, since the network is exact only once the face fills its view."""
    near = rough and measure(picture, rough)
    return near and measure(picture, near)


class FaceTracker:
    """Pictures in, one face's registered mouth crops out. It sleeps while the mouth is still."""

    def __init__(self, cutting: Cutting, picture: Picture, pose: Pose, time_ns: int) -> None:
        self._cutting = cutting
        self._start(picture, pose, time_ns)
        self.crop = cut(picture, pose, *cutting)
        """The latest. It is the very same array for as long as the tracker sleeps."""
        self._stirred(self.crop, time_ns)

    def is_asleep(self, time_ns: int) -> bool:
        return time_ns - self.stirred_ns > SLEEP_AFTER_NS

    def follow(self, picture: Picture, time_ns: int) -> bool:
        """Whether the face is still there."""
        if self.is_asleep(time_ns) and self._is_unchanged(self._cut(picture)):
            return True
        self.pose, misfit = self._key.follow(picture, self.pose)
        wait_ns = STALE_AFTER_NS if misfit > STALE else MEASURE_AFTER_NS[self._measurements > 1]
        is_due = misfit >= LOST or time_ns - self._measured_ns >= wait_ns
        if is_due and not self._correct(picture, time_ns):
            return False
        self._offset = self._offset.towards(UNMOVED, 0.2)
        self.crop = self._cut(picture)
        if time_ns - self.stirred_ns > GLANCE_AFTER_NS and not self._is_unchanged(self.crop):
            self._stirred(self.crop, time_ns)
        return True

    def _cut(self, picture: Picture) -> Picture:
        return cut(picture, self.pose.then(self._offset), *self._cutting)

    def _is_unchanged(self, crop: Picture) -> bool:
        return cv2.norm(_glance(crop), self._at_rest, cv2.NORM_INF) <= self._tolerance

    def _stirred(self, crop: Picture, time_ns: int) -> None:
        self.stirred_ns, self._at_rest = time_ns, _glance(crop)
        self._tolerance = STILL * float(cv2.meanStdDev(self._at_rest)[1][0, 0])

    def _correct(self, picture: Picture, time_ns: int) -> bool:
        measured = measure(picture, self.pose)
        if measured is None or self.pose.distance(measured) > JUMP:
            if measured := measured and measure(picture, measured):
                self._start(picture, measured, time_ns)
            return measured is not None
        self._measurements += 1
        home = self.pose.towards(measured, max(1 / self._measurements, 0.25))
        self._offset = self.pose.then(self._offset).relative_to(home)
        self._set_key(picture, home, time_ns)
        return True

    def _start(self, picture: Picture, pose: Pose, time_ns: int) -> None:
        self._offset, self._measurements = UNMOVED, 1
        """Where the crop is cut, from the pose. It fades, so that a correction makes no jerk."""
        self._set_key(picture, pose, time_ns)

    def _set_key(self, picture: Picture, pose: Pose, time_ns: int) -> None:
        self.pose, self._key, self._measured_ns = pose, Key(picture, pose), time_ns


def _glance(crop: Picture) -> Picture:
    """Small enough to average the camera's noise away."""
    size = len(crop) // GLANCE_SHRINK
    return cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)
