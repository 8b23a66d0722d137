"""Where a face is in a picture, and cutting upright patches out of it."""

from typing import NamedTuple

import cv2
import numpy as np

from lipbus.models.base.arrays import Picture


class Pose(NamedTuple):
    """A similarity transform from face coordinates to pixels, with points as x + iy."""

    origin: complex
    """The pixel between the nose and the upper lip."""
    axis: complex
    """One face unit to the right: about the span from one outer eye corner to the other."""

    def pixel(self, point: complex) -> complex:
        return self.origin + self.axis * point

    def then(self, inner: "Pose") -> "Pose":
        """The pose in pixels of `inner`, which is given in this pose's face coordinates."""
        return Pose(self.pixel(inner.origin), self.axis * inner.axis)

    def relative_to(self, outer: "Pose") -> "Pose":
        return Pose((self.origin - outer.origin) / outer.axis, self.axis / outer.axis)

    def towards(self, other: "Pose", share: float) -> "Pose":
        return Pose(
            self.origin + share * (other.origin - self.origin),
            self.axis + share * (other.axis - self.axis),
        )

    def distance(self, other: "Pose") -> float:
        """How far `other` is from this pose, in face units."""
        return (abs(other.origin - self.origin) + abs(other.axis - self.axis)) / abs(self.axis)

    def overlaps(self, other: "Pose") -> bool:
        """Whether the two are so close that they must be one face."""
        return abs(other.origin - self.origin) < 0.7 * max(abs(self.axis), abs(other.axis))


UNMOVED = Pose(0j, 1 + 0j)
FINE_STEP, HALVED_STEP = 1.3, 3.2
"""Against aliasing: from so many of the picture's pixels to one of a patch's, each is the mean of
four samples; and from so many, the picture is halved first."""


def cut(picture: Picture, pose: Pose, centre: complex, span: float, size: int) -> Picture:
    """An upright square of `size` pixels that covers `span` face units around `centre`."""
    step = pose.axis * span / size
    middle = pose.pixel(centre)
    while abs(step) >= HALVED_STEP and min(picture.shape) > 1:
        reach = (abs(step.real) + abs(step.imag)) * (size / 2 + 1)
        picture, middle = _halved(picture, middle, reach)
        step /= 2
    if abs(step) < FINE_STEP:
        return _sampled(picture, middle, step, size)
    fine = _sampled(picture, middle, step / 2, 2 * size)
    return cv2.resize(fine, (size, size), interpolation=cv2.INTER_AREA)


def glance(picture: Picture, pose: Pose, centre: complex, span: float, size: int) -> Picture:
    """A cheaper `cut` for a few pixels: each is the mean of 16 samples, however large the face."""
    samples = _sampled(picture, pose.pixel(centre), pose.axis * span / size / 4, 4 * size)
    return cv2.resize(samples, (size, size), interpolation=cv2.INTER_AREA)


def _sampled(picture: Picture, middle: complex, step: complex, side: int) -> Picture:
    corner = middle - step * (side - 1) / 2 * (1 + 1j)
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    return cv2.warpAffine(
        picture,
        matrix,
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )


def _halved(picture: Picture, middle: complex, reach: float) -> tuple[Picture, complex]:
    """The part within `reach` pixels of `middle` at half the size, and where `middle` is in it."""
    rows, columns = (
        _pairs(place - reach, place + reach, length)
        for place, length in zip((middle.imag, middle.real), picture.shape, strict=True)
    )
    half = cv2.resize(picture[rows, columns], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return half, (middle - complex(columns.start + 0.5, rows.start + 0.5)) / 2


def _pairs(start: float, stop: float, length: int) -> slice:
    """Whole pairs of pixels, at least one, and the same ones from picture to picture."""
    first = min(max(int(start / 2), 0), length // 2 - 1)
    return slice(2 * first, 2 * min(max(int(stop / 2), first) + 1, length // 2))
