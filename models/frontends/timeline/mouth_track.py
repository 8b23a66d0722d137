"""Mouth crops at any frame rate, laid out by capture time so that one can be read at any moment."""

from collections import deque
from typing import Annotated, Literal

import cv2
import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats, Picture
from lipbus.models.base.ticks import Frame
from lipbus.models.frontends.face.crowd import Crowd
from lipbus.models.frontends.face.tracker import Cutting

Roi = Literal["face", "mouth"]
AreaName = Literal["lower-face", "mouth"]
CROP_SIZE = 48
CLOSEST_NS = 24_000_000
"""A picture sooner than this after the last adds nothing to a 30 Hz grid."""
BRIDGED_NS = 220_000_000
HELD_NS = 45_000_000


class Area(Struct, frozen=True):
    """The part of a face that is cropped."""

    drop: float
    """How far down the face its centre lies, in face units."""
    span: Annotated[float, Meta(gt=0)]
    size: Annotated[int, Meta(ge=16, le=512)] = CROP_SIZE
    """Pixels a side."""
    margin: Annotated[int, Meta(ge=0, le=6)] = 3
    """Pixels that features leave out at each edge, which lets training shift and turn the crop."""


AREAS: dict[AreaName, Area] = {"lower-face": Area(0.3, 1.4), "mouth": Area(0.22, 0.85)}


class MouthTrack:
    """Crops must be read in order of time."""

    def __init__(self, roi: Roi, area: Area) -> None:
        self._area = area
        self._crowd = (
            Crowd(Cutting(area.drop * 1j, area.span, area.size)) if roi == "face" else None
        )
        self._crops: deque[tuple[int, Floats | None]] = deque()
        self.latest: Picture | None = None
        self.covered_ns: int | None = None
        """Crops up to this time will not change."""

    def push(self, frame: Frame) -> None:
        if self.covered_ns is not None and frame.time_ns < self.covered_ns + CLOSEST_NS:
            return
        if self._crowd:
            crops = self._crowd.crops(frame.pixels, frame.time_ns)
            self.latest = crops[min(crops)] if crops else None
        else:
            side = self._area.size - 2 * self._area.margin
            mouth = cv2.resize(frame.pixels, (side, side), interpolation=cv2.INTER_AREA)
            self.latest = np.pad(mouth, self._area.margin, mode="edge")
        crop = None if self.latest is None else self.latest.astype(np.float32)
        self._crops.append((frame.time_ns, crop))
        self.covered_ns = frame.time_ns

    def end(self) -> None:
        """Nothing is held back."""

    def crop(self, time_ns: int) -> Floats | None:
        """A blend of the crops on either side of a time, or None if no mouth was in view."""
        crops = self._crops
        while len(crops) > 1 and crops[1][0] <= time_ns:
            crops.popleft()
        if len(crops) > 1:
            (start, before), (end, after) = crops[0], crops[1]
            is_between = start <= time_ns and end - start <= BRIDGED_NS
            if is_between and before is not None and after is not None:
                return before + (after - before) * np.float32((time_ns - start) / (end - start))
        for index in range(min(len(crops), 2)):
            if abs(crops[index][0] - time_ns) <= HELD_NS and crops[index][1] is not None:
                return crops[index][1]
        return None

    def resumes_ns(self, time_ns: int) -> int | None:
        """The first time from `time_ns` at which there is a picture, as far as is known."""
        times = (max(time, time_ns) for time, _ in self._crops if time + HELD_NS >= time_ns)
        return next(times, None)
