"""Choosing among a file's sound tracks, in one pass."""

import math
from collections import deque

from lipbus.models.base.ticks import Sound

LEAD_IN_NS = 10**9
"""How much of a track is kept from before it comes to life."""
STRETCHES_A_SECOND = 10
RISE, QUIETEST = 10.0, 1e-4
"""Speech makes the power rise `RISE` times, and is not quieter than this amplitude."""


class _Track:
    def __init__(self) -> None:
        self.waiting: deque[Sound] = deque()
        self.is_lively = False
        self._lowest, self._energy, self._count = math.inf, 0.0, 0

    def listen(self, sound: Sound) -> None:
        self.waiting.append(sound)
        self._energy += float(sound.samples.var()) * len(sound.samples)
        self._count += len(sound.samples)
        if self._count * STRETCHES_A_SECOND >= sound.rate:
            power, self._energy, self._count = self._energy / self._count, 0.0, 0
            self.is_lively |= power > max(RISE * self._lowest, QUIETEST**2)
            # A codec starts with silence, and steady noise after that is still no speech.
            self._lowest = min(self._lowest, power) if power else self._lowest


class TrackChooser:
    """Gives the first track that has held more than silence or steady noise so far.

    Tracks are numbered from 0, in order of preference.
    """

    def __init__(self, count: int) -> None:
        self._tracks = [_Track() for _ in range(count)]
        self._chosen = 0
        self.is_settled = count == 1
        """Whether it is track 0 for good, so that the others need not be decoded."""

    def push(self, number: int, sound: Sound) -> list[Sound]:
        if self.is_settled:
            return [sound] if number == 0 else []
        self._tracks[number].listen(sound)
        lively = (index for index, track in enumerate(self._tracks) if track.is_lively)
        self._chosen = next(lively, 0)
        self.is_settled = self._tracks[0].is_lively
        return self._take(math.inf if self.is_settled else sound.time_ns - LEAD_IN_NS)

    def flush(self) -> list[Sound]:
        return self._take(math.inf)

    def _take(self, until_ns: float) -> list[Sound]:
        taken = []
        for number, track in enumerate(self._tracks):
            while track.waiting and track.waiting[0].time_ns < until_ns:
                sound = track.waiting.popleft()
                if number == self._chosen:
                    taken.append(sound)
        return taken
