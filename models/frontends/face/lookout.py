"""Looks for new faces, only where and when the picture changes."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

from lipbus.models.base.arrays import Flags, Picture
from lipbus.models.frontends.face.networks import detect
from lipbus.models.frontends.face.pose import Pose

CELLS, CHANGE = 48, 10
"""The picture is watched as so many cells a side. One has changed after so many grey levels."""
PERSON = (-1.7 - 2.7j, 1.7 + 1j), (-3 + 0.7j, 3 + 5j)
"""The corners of a known face's head and body, in face units. Changes there are that person's."""
PART_SPAN, PART_STEP = 0.45, 1 / 3.5
"""A face too small to see in the whole picture is sought in nine parts. These are shares of it."""
SMALL_PICTURE = 420
"""In one no wider, such a face is too small to read, and worth seeking only for want of another."""
WAITS_NS = {False: [100_000_000] * 10 + [300_000_000], True: [200_000_000] * 4 + [1_000_000_000]}
"""Between looks, by whether a face is known and by how many in a row have met with change."""
ROUND_NS = 10_000_000_000
"""One part is searched this often though nothing changes, since a dim face changes little."""


class Lookout:
    def __init__(self) -> None:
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
        changed = self._changed_parts(picture, known)
        if time_ns >= self._round_ns:
            changed[(self._rounds + 4) % 9] = True
            self._rounds, self._round_ns = self._rounds + 1, time_ns + ROUND_NS
        self._owed += 9 * changed + (self._owed > 0)
        is_whole_owed, self._is_whole_owed = self._is_whole_owed or bool(changed.any()), False
        is_busy, waits = is_whole_owed or self._owed.any(), WAITS_NS[bool(known)]
        self._unrest = min(self._unrest + 1 if is_whole_owed else 0, len(waits) - 1)
        found = self._search(picture, known, is_whole_owed) if is_busy else []
        self._due_ns = time_ns + waits[self._unrest]
        return found

    def _search(self, picture: Picture, known: Sequence[Pose], is_whole_owed: bool) -> list[Pose]:
        height, width = picture.shape
        middle, span = complex(width - 1, height - 1) / 2, max(width, height)
        found = _unknown(detect(picture, middle, span), known) if is_whole_owed else []
        if (known or found) and span <= SMALL_PICTURE:
            self._owed[:] = 0
        if self._owed.any():
            row, column = divmod(int(self._owed.argmax()), 3)
            self._owed[3 * row + column] = 0
            part = middle + complex((column - 1) * width, (row - 1) * height) * PART_STEP
            found += _unknown(detect(picture, part, span * PART_SPAN), [*known, *found])
        return found

    def _changed_parts(self, picture: Picture, known: Sequence[Pose]) -> Flags:
        sampled = cv2.resize(picture, (2 * CELLS, 2 * CELLS))
        cells = cv2.resize(sampled, (CELLS, CELLS), interpolation=cv2.INTER_AREA)
        self._cells = cells if self._cells is None else self._cells
        changed = cv2.absdiff(cells, self._cells) > CHANGE
        # The others keep their old level, so that a slow change adds up.
        np.copyto(self._cells, cells, where=changed)
        down, across = (CELLS / length for length in picture.shape)
        for pose, corners in product(known, PERSON):
            first, last = (pose.origin + corner * abs(pose.axis) for corner in corners)
            rows = slice(max(int(first.imag * down), 0), max(int(last.imag * down) + 1, 0))
            columns = slice(max(int(first.real * across), 0), max(int(last.real * across) + 1, 0))
            changed[rows, columns] = False
        return np.ravel(changed.reshape(3, CELLS // 3, 3, CELLS // 3).any(axis=(1, 3)))


def _unknown(poses: list[Pose], known: Sequence[Pose]) -> list[Pose]:
    return [pose for pose in poses if not any(pose.overlaps(other) for other in known)]
