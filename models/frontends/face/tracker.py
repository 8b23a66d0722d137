"""Keeps one person's mouth still and upright from picture to picture.

Landmarks say where the face is, but tremble and cost milliseconds. Aligning to a key picture is
smooth and cheap, but holds only while the face looks the same. So the key carries the pose from
picture to picture, and now and then landmarks pull it gently home and renew the key.
"""

from typing import Annotated, NamedTuple

import cv2
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Picture
from lipbus.models.frontends.face.key import Key, KeySettings
from lipbus.models.frontends.face.networks import Networks
from lipbus.models.frontends.face.pose import UNMOVED, Pose, cut, glance


class TrackerSettings(Struct, frozen=True):
    networks: Networks = Networks()
    key: KeySettings = KeySettings()
    measure_every_ns: int = 3_000_000_000
    stale: float = 0.03
    stale_after_ns: int = 200_000_000
    """A key is renewed sooner if its misfit has grown by `stale`, but no sooner than this."""
    jump: float = 0.08
    """Landmarks further than this many face units from the tracked pose replace it outright."""
    least_pull: float = 0.25
    """Nearer ones draw it by at least this share of the way."""
    fade: float = 0.2
    """The share of a correction that reaches the crop with each picture, lest it jerk."""
    glance_after_ns: int = 300_000_000
    sleep_after_ns: int = 1_300_000_000
    glance_size: Annotated[int, Meta(ge=1, le=128)] = 12
    still: float = 0.15
    """A mouth is still while no pixel of a glance changes by this share of their deviation."""


class Cutting(NamedTuple):
    """A crop is `size` pixels square, and covers `span` face units around `centre`."""

    centre: complex
    span: float
    size: int


class FaceTracker:
    """Pictures in, one face's registered mouth crops out. It sleeps while the mouth is still."""

    pose: Pose
    _key: Key
    _measured_ns: int
    _least_misfit: float
    """Since the key was made. That much is the camera's noise."""
    _offset: Pose
    """Where the crop is cut, from the pose. It fades."""

    def __init__(
        self,
        settings: TrackerSettings,
        cutting: Cutting,
        picture: Picture,
        pose: Pose,
        time_ns: int,
    ) -> None:
        self._settings, self._cutting = settings, cutting
        self._start(picture, pose, time_ns)
        self.crop = cut(picture, pose, *cutting)
        """The latest. It is the very same array for as long as the tracker sleeps."""
        self._stirred(self._glance(picture), time_ns)

    def is_asleep(self, time_ns: int) -> bool:
        return time_ns - self.stirred_ns > self._settings.sleep_after_ns

    def follow(self, picture: Picture, time_ns: int) -> bool:
        """Whether the face is still there."""
        settings = self._settings
        if self.is_asleep(time_ns) and self._is_unchanged(self._glance(picture)):
            return True
        self.pose, misfit = self._key.follow(picture, self.pose)
        self._least_misfit = min(self._least_misfit, misfit)
        is_stale = misfit > self._least_misfit + settings.stale
        wait_ns = settings.stale_after_ns if is_stale else settings.measure_every_ns
        is_due = misfit >= settings.key.lost or time_ns - self._measured_ns >= wait_ns
        if is_due and not self._correct(picture, time_ns):
            return False
        self._offset = self._offset.towards(UNMOVED, settings.fade)
        self.crop = cut(picture, self.pose.then(self._offset), *self._cutting)
        is_due = time_ns - self.stirred_ns > settings.glance_after_ns
        if is_due and not self._is_unchanged(seen := self._glance(picture)):
            self._stirred(seen, time_ns)
        return True

    def _glance(self, picture: Picture) -> Picture:
        pose, cutting = self.pose.then(self._offset), self._cutting
        return glance(picture, pose, cutting.centre, cutting.span, self._settings.glance_size)

    def _is_unchanged(self, seen: Picture) -> bool:
        return cv2.norm(seen, self._at_rest, cv2.NORM_INF) <= self._tolerance

    def _stirred(self, seen: Picture, time_ns: int) -> None:
        self.stirred_ns, self._at_rest = time_ns, seen
        self._tolerance = self._settings.still * float(cv2.meanStdDev(self._at_rest)[1][0, 0])

    def _correct(self, picture: Picture, time_ns: int) -> bool:
        measured = self._settings.networks.measure(picture, self.pose)
        if measured is None:
            return False
        if self.pose.distance(measured) > self._settings.jump:
            self._start(picture, measured, time_ns)
            return True
        self._measurements += 1
        home = self.pose.towards(measured, max(1 / self._measurements, self._settings.least_pull))
        self._offset = self.pose.then(self._offset).relative_to(home)
        self._set_key(picture, home, time_ns)
        return True

    def _start(self, picture: Picture, pose: Pose, time_ns: int) -> None:
        self._offset, self._measurements = UNMOVED, 1
        self._set_key(picture, pose, time_ns)

    def _set_key(self, picture: Picture, pose: Pose, time_ns: int) -> None:
        self.pose, self._measured_ns = pose, time_ns
        self._key, self._least_misfit = Key(self._settings.key, picture, pose), 1.0
