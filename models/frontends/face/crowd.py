"""Every face in view, each under a number that it keeps."""

from itertools import count
from typing import Annotated

from msgspec import Meta, Struct

from lipbus.models.base.arrays import Picture
from lipbus.models.frontends.face.lookout import Lookout, LookoutSettings
from lipbus.models.frontends.face.pose import Pose
from lipbus.models.frontends.face.tracker import Cutting, FaceTracker, TrackerSettings

Crops = dict[int, Picture | None]
"""Each face's mouth, or None for a face that was lost a moment ago."""


class CrowdSettings(Struct, frozen=True):
    tracker: TrackerSettings = TrackerSettings()
    lookout: LookoutSettings = LookoutSettings()
    most_faces: Annotated[int, Meta(ge=1)] = 4
    remembered_ns: int = 1_000_000_000
    """A face that is found this soon after one was lost is taken for the same."""


class Crowd:
    def __init__(self, settings: CrowdSettings, cutting: Cutting) -> None:
        self._settings, self._cutting, self._numbers = settings, cutting, count()
        self._lookout = Lookout(settings.lookout, settings.tracker.networks)
        self._faces: dict[int, FaceTracker] = {}
        self._lost: dict[int, tuple[Pose, int]] = {}
        """Where and when each was last seen."""

    def crops(self, picture: Picture, time_ns: int) -> Crops:
        """From a grey picture. Of faces found together, the larger has the lower number."""
        followed, self._faces = self._faces, {}
        for number, face in followed.items():
            if not face.follow(picture, time_ns):
                self._lost[number] = face.pose, time_ns
                self._lookout.alert()
            elif self._is_new(face.pose):
                self._faces[number] = face
        since_ns = time_ns - self._settings.remembered_ns
        self._lost = {n: at for n, at in self._lost.items() if at[1] > since_ns}
        known = [face.pose for face in self._faces.values()]
        for rough in self._lookout.look(picture, time_ns, known)[: self._settings.most_faces]:
            self._admit(picture, rough, time_ns)
        return dict.fromkeys(self._lost) | {n: face.crop for n, face in self._faces.items()}

    def _is_new(self, pose: Pose) -> bool:
        return not any(pose.overlaps(face.pose) for face in self._faces.values())

    def _admit(self, picture: Picture, rough: Pose, time_ns: int) -> None:
        """With no room left, it ousts the face that has slept longest, which may be a portrait."""
        faces, lost, ousted = self._faces, self._lost, None
        if len(faces) >= self._settings.most_faces:
            ousted = min(faces, key=lambda number: faces[number].stirred_ns)
            if not faces[ousted].is_asleep(time_ns):
                return
        pose = self._settings.tracker.networks.measure(picture, rough)
        if pose is None or not self._is_new(pose):
            return
        if ousted is not None:
            del faces[ousted]
        if lost:
            del lost[number := min(lost, key=lambda each: pose.distance(lost[each][0]))]
        else:
            number = next(self._numbers)
        faces[number] = FaceTracker(self._settings.tracker, self._cutting, picture, pose, time_ns)
