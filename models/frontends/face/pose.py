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


UNMOVED = Pose(0j, 1 + 0j)


def cut(picture: Picture, pose: Pose, centre: complex, span: float, size: int) -> Picture:
    """An upright square of `size` pixels that covers `span` face units around `centre`."""
    step = pose.axis * span / size
    # Sampling finely and then averaging keeps a large face from aliasing.
    fine = min(max(round(abs(step) + 0.2), 1), 4)
    step, side = step / fine, size * fine
    corner = pose.pixel(centre) - step * (side - 1) / 2 * (1 + 1j)
    matrix = np.array([[step.real, -step.imag, corner.real], [step.imag, step.real, corner.imag]])
    patch = cv2.warpAffine(
        picture,
        matrix,
        (side, side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return patch if fine == 1 else cv2.resize(patch, (size, size), interpolation=cv2.INTER_AREA)
