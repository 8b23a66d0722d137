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
from lipbus.models.frontends.face.pose import UNMOVED, Pose, cut, glance

MEASURE_EVERY_NS = 3_000_000_000
STALE, STALE_AFTER_NS = 0.03, 200_000_000
"""A key is renewed sooner if its misfit has grown by this much, but no sooner than this."""
JUMP = 0.08
"""Landmarks further than this many face units from the tracked pose replace it outright."""
ROUGH = 0.2
"""Landmarks this far from where they were sought are measured again."""
GLANCE_AFTER_NS, SLEEP_AFTER_NS = 300_000_000, 1_300_000_000
GLANCE_SIZE, STILL = 12, 0.15
"""A mouth is still while no pixel of a glance changes by this share of their standard deviation."""


class Cutting(NamedTuple):
    """A crop is `size` pixels square, and covers `span` face units around `centre`."""

    centre: complex
    span: float
    size: int


def settled(picture: Picture, rough: Pose) -> Pose | None:
    """The exact pose. The network gives that only if the face nearly fills its view."""
    near = measure(picture, rough)
    return measure(picture, near) if near and rough.distance(near) > ROUGH else near


class FaceTracker:
    """Pictures in, one face's registered mouth crops out. It sleeps while the mouth is still."""

    pose: Pose
    _key: Key
    _measured_ns: int
    _least_misfit: float
    """Since the key was made. That much is the camera's noise."""
    _offset: Pose
    """Where the crop is cut, from the pose. It fades, so that a correction makes no jerk."""

    def __init__(self, cutting: Cutting, picture: Picture, pose: Pose, time_ns: int) -> None:
        self._cutting = cutting
        self._start(picture, pose, time_ns)
        self.crop = cut(picture, pose, *cutting)
        """The latest. It is the very same array for as long as the tracker sleeps."""
        self._stirred(self._glance(picture), time_ns)

    def is_asleep(self, time_ns: int) -> bool:
        return time_ns - self.stirred_ns > SLEEP_AFTER_NS

    def follow(self, picture: Picture, time_ns: int) -> bool:
        """Whether the face is still there."""
        if self.is_asleep(time_ns) and self._is_unchanged(self._glance(picture)):
            return True
        self.pose, misfit = self._key.follow(picture, self.pose)
        self._least_misfit = min(self._least_misfit, misfit)
        wait_ns = STALE_AFTER_NS if misfit > self._least_misfit + STALE else MEASURE_EVERY_NS
        is_due = misfit >= LOST or time_ns - self._measured_ns >= wait_ns
        if is_due and not self._correct(picture, time_ns):
            return False
        self._offset = self._offset.towards(UNMOVED, 0.2)
        self.crop = cut(picture, self.pose.then(self._offset), *self._cutting)
        is_due = time_ns - self.stirred_ns > GLANCE_AFTER_NS
        if is_due and not self._is_unchanged(seen := self._glance(picture)):
            self._stirred(seen, time_ns)
        return True

    def _glance(self, picture: Picture) -> Picture:
        pose, cutting = self.pose.then(self._offset), self._cutting
        return glance(picture, pose, cutting.centre, cutting.span, GLANCE_SIZE)

    def _is_unchanged(self, seen: Picture) -> bool:
        return cv2.norm(seen, self._at_rest, cv2.NORM_INF) <= self._tolerance

    def _stirred(self, seen: Picture, time_ns: int) -> None:
        self.stirred_ns, self._at_rest = time_ns, seen
        self._tolerance = STILL * float(cv2.meanStdDev(self._at_rest)[1][0, 0])

    def _correct(self, picture: Picture, time_ns: int) -> bool:
        measured = settled(picture, self.pose)
        if measured is None:
            return False
        if self.pose.distance(measured) > JUMP:
            self._start(picture, measured, time_ns)
            return True
        self._measurements += 1
        home = self.pose.towards(measured, max(1 / self._measurements, 0.25))
        self._offset = self.pose.then(self._offset).relative_to(home)
        self._set_key(picture, home, time_ns)
        return True

    def _start(self, picture: Picture, pose: Pose, time_ns: int) -> None:
        self._offset, self._measurements = UNMOVED, 1
        self._set_key(picture, pose, time_ns)

    def _set_key(self, picture: Picture, pose: Pose, time_ns: int) -> None:
        self.pose, self._key, self._measured_ns = pose, Key(picture, pose), time_ns
        self._least_misfit = 1.0
