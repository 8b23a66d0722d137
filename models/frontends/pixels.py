"""Both papers' lip features: plain grey levels, with or without their differences."""

from typing import Self

import cv2
import numpy as np

from lipbus.models.base.arrays import Floats
from lipbus.models.frontends.context import Context
from lipbus.models.frontends.front_end import LipSettings, Side
from lipbus.models.frontends.lip_front_end import LipFrontEnd
from lipbus.models.frontends.timeline.mouth_track import AREAS

DIFFERENCES = np.array([[0, 1], [-1, 1]], np.float32)


class Pixels(LipFrontEnd, kw_only=True, frozen=True, tag="pixels"):
    width: Side
    height: Side

    @classmethod
    def new(cls, settings: LipSettings) -> Self:
        return cls(
            context=Context([-1, 0], mixing=DIFFERENCES) if settings.deltas else Context([0]),
            area=AREAS[settings.area],
            width=settings.width,
            height=settings.height,
        )

    def describe(self, crops: Floats, planes: Floats) -> Floats:
        size = self.width, self.height
        small = [cv2.resize(crop, size, interpolation=cv2.INTER_AREA) for crop in crops]
        return np.array(small, np.float32).reshape(len(crops), -1)
