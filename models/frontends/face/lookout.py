"""Looks for new faces, only where and when the picture changes."""

from collections.abc import Sequence
from itertools import product
from typing import Annotated

import cv2
import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Flags, Picture
from lipbus.models.base.settings import Positive
from lipbus.models.frontends.face.networks import Networks
from lipbus.models.frontends.face.pose import Pose

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""
Waits = Annotated[tuple[int, ...], Meta(min_length=1)]


class LookoutSettings(Struct, frozen=True):
    cells: Annotated[int, Meta(ge=3, le=300, multiple_of=3)] = 48
    change: int = 10
    """The picture is watched as `cells` a side. One has changed after so many grey levels."""
    person: tuple[Box, ...] = ((-1.7, -2.7, 1.7, 1.0), (-3.0, 0.7, 3.0, 5.0))
    """A known face's head and body, in face units. Changes there are that person's."""
    part_span: Positive = 0.45
    part_step: float = 1 / 3.5
    """A face too small to see in the whole picture is sought in nine parts, by these shares."""
    small_picture: int = 420
    """In one no wider, such a face is too small to read, and sought only for want of another."""
    waits_ms: Waits = (100,) * 10 + (300,)
    """Between looks, by how many in a row have met with change."""
    waits_beside_a_face_ms: Waits = (200,) * 4 + (1000,)
    round_ns: int = 10_000_000_000
    """One part is searched this often though nothing changes, since a dim face changes little."""


class Lookout:
    def __init__(self, settings: LookoutSettings, networks: Networks) -> None:
        self._settings, self._detect = settings, networks.detect
        self._cells: Picture | None = None
        self._due_ns = self._round_ns = -(2**63)
        self._rounds = 0
        self.alert()

    def alert(self) -> None:
        """Search everywhere, from the next picture on."""
        self._owed = np.ones(9, int)
        """How pressing each part is. It grows with every change, and while the part waits."""
        self._owed[4] += 1
        self._is_whole_owed, self._unrest, self._due_ns = True, 0, -(2**63)

    def look(self, picture: Picture, time_ns: int, known: Sequence[Pose]) -> list[Pose]:
        """The rough poses of faces that are not among those `known`, largest first."""
        if time_ns < self._due_ns:
            return []
        settings, changed = self._settings, self._changed_parts(picture, known)
        if time_ns >= self._round_ns:
            changed[(self._rounds + 4) % 9] = True
            self._rounds, self._round_ns = self._rounds + 1, time_ns + settings.round_ns
        self._owed += 9 * changed + (self._owed > 0)
        is_whole_owed, self._is_whole_owed = self._is_whole_owed or bool(changed.any()), False
        is_busy = is_whole_owed or self._owed.any()
        waits = settings.waits_beside_a_face_ms if known else settings.waits_ms
        self._unrest = min(self._unrest + 1 if is_whole_owed else 0, len(waits) - 1)
        found = self._search(picture, known, is_whole_owed) if is_busy else []
        self._due_ns = time_ns + waits[self._unrest] * 10**6
        return found

    def _search(self, picture: Picture, known: Sequence[Pose], is_whole_owed: bool) -> list[Pose]:
        settings, (height, width) = self._settings, picture.shape
        middle, span = complex(width - 1, height - 1) / 2, max(width, height)
        found = _unknown(self._detect(picture, middle, span), known) if is_whole_owed else []
        if (known or found) and span <= settings.small_picture:
            self._owed[:] = 0
        if self._owed.any():
            row, column = divmod(int(self._owed.argmax()), 3)
            self._owed[3 * row + column] = 0
            part = middle + complex((column - 1) * width, (row - 1) * height) * settings.part_step
            found += _unknown(
                self._detect(picture, part, span * settings.part_span), [*known, *found]
            )
        return found

    def _changed_parts(self, picture: Picture, known: Sequence[Pose]) -> Flags:
        side = self._settings.cells
        sampled = cv2.resize(picture, (2 * side, 2 * side))
        cells = cv2.resize(sampled, (side, side), interpolation=cv2.INTER_AREA)
        self._cells = cells if self._cells is None else self._cells
        changed = cv2.absdiff(cells, self._cells) > self._settings.change
        # The others keep their old level, so that a slow change adds up.
        np.copyto(self._cells, cells, where=changed)
        down, across = (side / length for length in picture.shape)
        for pose, (left, top, right, bottom) in product(known, self._settings.person):
            first = pose.origin + complex(left, top) * abs(pose.axis)
            last = pose.origin + complex(right, bottom) * abs(pose.axis)
            rows = slice(max(int(first.imag * down), 0), max(int(last.imag * down) + 1, 0))
            columns = slice(max(int(first.real * across), 0), max(int(last.real * across) + 1, 0))
            changed[rows, columns] = False
        return np.ravel(changed.reshape(3, side // 3, 3, side // 3).any(axis=(1, 3)))


def _unknown(poses: list[Pose], known: Sequence[Pose]) -> list[Pose]:
    return [pose for pose in poses if not any(pose.overlaps(other) for other in known)]
