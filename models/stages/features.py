"""The `features` stage: sound and pictures in, one `Features` a tick out."""

from collections.abc import Collection, Sequence

import numpy as np

from lipbus.models.base.arrays import Floats, Picture
from lipbus.models.base.ticks import (
    SILENT_LEVEL,
    Features,
    Frame,
    Modality,
    Sound,
    nearest_tick,
    tick_time,
)
from lipbus.models.frontends.front_end import Describer, FrontEnd, SoundFrontEnd
from lipbus.models.frontends.lip_front_end import LipFrontEnd
from lipbus.models.frontends.timeline.grid import Grid, Moment
from lipbus.models.frontends.timeline.mouth_track import AREAS, Roi

UNHEARD_WINDOW = 2
"""Samples a tick, when there is no front end for the sound."""


class _Lane:
    """One stream through its front end. While the stream is missing, the front end rests."""

    def __init__(self, front_end: FrontEnd | None, at_rest: float, block: int) -> None:
        self._front_end, self._at_rest, self._block = front_end, at_rest, block
        self._describer: Describer | None = None
        self._missing_ticks = 0
        self._nothing = np.zeros(front_end.input_shape if front_end else 0, np.float32)

    def describe(self, inputs: Sequence[Floats | None]) -> list[tuple[Floats | None, float]]:
        """Each tick's features and activity, for a whole number of blocks."""
        n_missing = sum(each is None for each in inputs)
        is_resting = n_missing == len(inputs) and not self._describer
        if is_resting or not self._front_end or (self._front_end.is_exact and not n_missing):
            return self._describe(inputs)
        starts = range(0, len(inputs), self._block)
        return [tick for at in starts for tick in self._describe(inputs[at : at + self._block])]

    def _describe(self, inputs: Sequence[Floats | None]) -> list[tuple[Floats | None, float]]:
        front_end, present = self._front_end, [each is not None for each in inputs]
        is_owing = front_end and self._describer and self._missing_ticks < front_end.delay
        if front_end is None or not (any(present) or is_owing):
            self._describer = None
            return [(None, self._at_rest)] * len(inputs)
        self._describer = self._describer or front_end.describer()
        for is_present in present:
            self._missing_ticks = 0 if is_present else self._missing_ticks + 1
        stacked = np.array([self._nothing if each is None else each for each in inputs])
        features, described, activity = self._describer(stacked, np.array(present))
        return [
            (row if is_described else None, active if is_present else self._at_rest)
            for row, is_described, active, is_present in zip(
                features, described.tolist(), activity.tolist(), present, strict=True
            )
        ]


class FeatureExtractor:
    """`coming` are the streams to wait for; `Grid` says for how long.

    A front end's `delay` is left in its features, for the classifier to allow for, so that the two
    streams' look-aheads overlap rather than add up.
    """

    def __init__(
        self,
        sound: SoundFrontEnd | None,
        lips: LipFrontEnd | None,
        roi: Roi,
        coming: Collection[Modality],
        patience_ns: int,
    ) -> None:
        area, window = (
            lips.area if lips else AREAS["lower-face"],
            sound.window if sound else UNHEARD_WINDOW,
        )
        self._grid = Grid(roi, area, window, coming, patience_ns)
        front_ends = [each for each in (sound, lips) if each]
        self._block = int(np.lcm.reduce([each.block for each in front_ends]))
        self._sound = _Lane(sound, SILENT_LEVEL, self._block)
        self._lips = _Lane(lips, 0.0, self._block)
        self._delay = max(each.delay for each in front_ends)
        self._waiting: list[Moment] = []
        self._last_ns: int | None = None
        self.lagging = self._grid.lagging

    @property
    def mouth(self) -> Picture | None:
        """The latest crop."""
        return self._grid.mouth.latest

    def push(self, piece: Sound | Frame, batch: int = 1) -> list[Features]:
        """Ticks are held until there are `batch` of them, which saves work and changes none."""
        return self._describe(self._grid.push(piece), batch)

    def end(self, modality: Modality) -> list[Features]:
        made = self._describe(self._grid.end(modality))
        if self.lagging() is None and self._last_ns is not None:
            first = nearest_tick(self._last_ns) + 1
            owed = self._delay + -(len(self._waiting) + self._delay) % self._block
            made += self._describe([Moment(tick_time(first + n), None, None) for n in range(owed)])
            self._last_ns = None
        return made

    def _describe(self, moments: list[Moment], batch: int = 1) -> list[Features]:
        if moments:
            self._last_ns = moments[-1].time_ns
            self._waiting += moments
        ready = len(self._waiting) - len(self._waiting) % self._block
        if ready < batch:
            return []
        times, windows, crops, faces = zip(*self._waiting[:ready], strict=True)
        del self._waiting[:ready]
        lanes = self._sound.describe(windows), self._lips.describe(crops)
        return [
            Features(time_ns, heard, seen, level, motion, face)
            for time_ns, face, (heard, level), (seen, motion) in zip(
                times, faces, *lanes, strict=True
            )
        ]
