"""Mouth crops at any frame rate, laid out by capture time so that the speaker's can be read."""

from collections import deque
from collections.abc import Sequence
from itertools import islice
from typing import Annotated, Literal

import cv2
import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats, Picture
from lipbus.models.base.ticks import Frame
from lipbus.models.frontends.face.crowd import Crops, Crowd, CrowdSettings
from lipbus.models.frontends.face.tracker import Cutting
from lipbus.models.frontends.timeline.speaker import Speaker, SpeakerSettings

Roi = Literal["face", "mouth"]
AreaName = Literal["lower-face", "mouth"]
CROP_SIZE = 48
CLOSEST_NS = 24_000_000
"""A picture sooner than this after the last adds nothing to a 30 Hz grid."""
BRIDGED_NS = 220_000_000
HELD_NS = 45_000_000


class Area(Struct, frozen=True):
    """The part of a face that is cropped, and how that face is found, followed and chosen."""

    drop: float
    """How far down the face its centre lies, in face units."""
    span: Annotated[float, Meta(gt=0)]
    size: Annotated[int, Meta(ge=16, le=512)] = CROP_SIZE
    """Pixels a side."""
    margin: Annotated[int, Meta(ge=0, le=6)] = 3
    """Pixels that features leave out at each edge, which lets training shift and turn the crop."""
    crowd: CrowdSettings = CrowdSettings()
    speaker: SpeakerSettings = SpeakerSettings()


AREAS: dict[AreaName, Area] = {"lower-face": Area(0.3, 1.4), "mouth": Area(0.22, 0.85)}


class MouthTrack:
    """Crops must be read in order of time."""

    def __init__(self, roi: Roi, area: Area) -> None:
        self._area, cutting = area, Cutting(area.drop * 1j, area.span, area.size)
        self._crowd = Crowd(area.crowd, cutting) if roi == "face" else None
        rows = area.drop + np.linspace(-0.5, 0.5, area.size) * area.span
        self._speaker = Speaker(area.speaker, rows)
        self._pictures: deque[tuple[int, Crops]] = deque()
        self._latest: Crops = {}
        self.covered_ns: int | None = None
        """Crops up to this time will not change."""

    @property
    def face(self) -> int:
        """The number of the face that was read last."""
        return self._speaker.face

    @property
    def latest(self) -> Picture | None:
        """Its mouth in the newest picture."""
        return self._latest.get(self.face, next(iter(self._latest.values()), None))

    def push(self, frame: Frame) -> None:
        if self.covered_ns is not None and frame.time_ns < self.covered_ns + CLOSEST_NS:
            return
        if self._crowd:
            self._latest = self._crowd.crops(frame.pixels, frame.time_ns)
        else:
            side = self._area.size - 2 * self._area.margin
            mouth = cv2.resize(frame.pixels, (side, side), interpolation=cv2.INTER_AREA)
            self._latest = {0: np.pad(mouth, self._area.margin, mode="edge")}
        self._pictures.append((frame.time_ns, self._latest))
        self.covered_ns = frame.time_ns

    def end(self) -> None:
        """Nothing is held back."""

    def crop(self, time_ns: int, window: Floats | None) -> Floats | None:
        """The mouth that moves with the sound in `window`, or None if it is not in view.

        It is None too for one tick between two faces, lest the change be taken for motion.
        """
        pictures, face = self._pictures, self.face
        while len(pictures) > 1 and pictures[1][0] <= time_ns:
            pictures.popleft()
        # A later picture may or may not have come yet, so only these may count.
        near = list(islice(pictures, 2 if pictures and pictures[0][0] < time_ns else 1))
        faces = {each for time, crops in near for each in crops if time - time_ns <= BRIDGED_NS}
        crops = {each: _blend(near, each, time_ns) for each in sorted(faces)}
        return crops.get(face) if self._speaker.choose(crops, window) == face else None

    def resumes_ns(self, time_ns: int) -> int | None:
        """The first time from `time_ns` at which there is a picture, as far as is known."""
        times = (max(time, time_ns) for time, _ in self._pictures if time + HELD_NS >= time_ns)
        return next(times, None)


def _blend(pictures: Sequence[tuple[int, Crops]], face: int, time_ns: int) -> Floats | None:
    """One face's mouth at a time, from the pictures on either side of it."""
    seen = [(time, crop) for time, crops in pictures if (crop := crops.get(face)) is not None]
    if len(seen) == 2 and seen[1][0] - seen[0][0] <= BRIDGED_NS:
        (start, before), (end, after) = seen
        if before is after:
            return before.astype(np.float32)
        share = (time_ns - start) / (end - start)
        blend = cv2.addWeighted(before, 1 - share, after, share, 0, dtype=cv2.CV_32F)
        return np.asarray(blend, np.float32)
    held = (crop.astype(np.float32) for time, crop in seen if abs(time - time_ns) <= HELD_NS)
    return next(held, None)
