"""Both papers' lip features: plain grey levels, with or without their differences."""

from typing import Self

import cv2
import numpy as np
from msgspec.structs import replace

from lipbus.models.base.arrays import Floats
from lipbus.models.frontends.context import Context
from lipbus.models.frontends.front_end import LipSettings, Side
from lipbus.models.frontends.lip_front_end import LipFrontEnd
from lipbus.models.frontends.scaled_context import ScaledContext
from lipbus.models.frontends.timeline.mouth_track import AREAS

DIFFERENCES = np.array([[0, 1], [-1, 1]], np.float32)
DIFFERENCE_GAIN = 4
"""Brings the differences to about the size of the grey levels."""
STILL = 0.2
"""The context's floor, where a crop's contrast is 1."""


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


class NormalisedPixels(Pixels, kw_only=True, frozen=True, tag="normalised-pixels"):
    """Grey levels as they differ from this mouth's own mean, at one range of motion."""

    context: ScaledContext

    @classmethod
    def new(cls, settings: LipSettings) -> Self:
        plain = Pixels.new(settings)
        gains = np.array([[1], [DIFFERENCE_GAIN]], np.float32)
        context = replace(plain.context, mixing=DIFFERENCES * gains if settings.deltas else None)
        return cls(
            context=ScaledContext.of(context, STILL),
            area=plain.area,
            width=plain.width,
            height=plain.height,
        )

    def describe(self, crops: Floats, planes: Floats) -> Floats:
        """Left and right are averaged, which cancels a tilt, a shift or a light from one side."""
        small = super().describe(crops, planes).reshape(len(crops), self.height, self.width)
        folded: Floats = (small + small[..., ::-1])[..., : (self.width + 1) // 2] / 2
        return folded.reshape(len(crops), -1)
