"""Sound of any rate, laid out by capture time so that a window can be read at any moment."""

from collections import deque
from typing import NamedTuple

import numpy as np
import soxr

from lipbus.models.base.arrays import Floats
from lipbus.models.base.ticks import Sound

RATE = 16_000
SLIP = RATE * 4 // 1000
"""Timestamps within this many samples of the sample count are taken to agree with it."""
GAP = RATE * 60 // 1000
"""Beyond this, sound has gone missing. Between the two, only the clocks have drifted apart."""


def position_of(time_ns: int) -> int:
    return (time_ns * RATE + 500_000_000) // 10**9


class Anchor(NamedTuple):
    """From `position` on the time line, sound is read from `index` in the stream of samples."""

    position: int
    sample: int


class SoundTrack:
    """Windows of up to `longest` samples must be read in order of time."""

    def __init__(self, longest: int) -> None:
        self._silence = np.zeros(longest, np.float32)
        self._parts: list[Floats] = []
        self._first = self._end = 0
        self._anchors: deque[Anchor] = deque()
        self._resampler: soxr.ResampleStream | None = None
        self._rate = self._run_start = self._fed = 0
        self.covered_ns: int | None = None
        """Windows that end by this time will not change."""

    def push(self, sound: Sound) -> None:
        position = position_of(sound.time_ns)
        if self._anchors:
            sample = self._run_start + self._fed * RATE // self._rate
            slip = position - self._anchors[-1].position - (sample - self._anchors[-1].sample)
            if slip < -GAP:  # It overlaps what has come already, so only the rest is new.
                sound = sound.part(-slip * sound.rate // RATE, len(sound.samples))
                position, slip = position - slip, 0
                if not len(sound.samples):
                    return
        if not self._anchors or slip > GAP or sound.rate != self._rate:
            self._start_run(position, sound.rate)
        elif abs(slip) > SLIP:
            self._anchors.append(Anchor(position, sample))
        self._fed += len(sound.samples)
        resampler = self._resampler
        self._append(resampler.resample_chunk(sound.samples) if resampler else sound.samples)

    def end(self) -> None:
        if self._resampler:
            self._append(self._resampler.resample_chunk(self._silence[:0], last=True))
            self._resampler.clear()

    def window(self, end_ns: int, size: int) -> Floats:
        """The `size` samples before a time, with zeros where there is no sound."""
        anchors, position = self._anchors, position_of(end_ns)
        while len(anchors) > 1 and anchors[1].position < position:
            anchors.popleft()
        if not anchors or position <= anchors[0].position:
            return self._silence[:size]
        end = anchors[0].sample + position - anchors[0].position
        end = min(end, anchors[1].sample) if len(anchors) > 1 else end
        samples = self._parts[0] if len(self._parts) == 1 else np.concatenate(self._parts)
        window = samples[max(end - size - self._first, 0) : max(end - self._first, 0)]
        spent = min(max(end - len(self._silence) - GAP - self._first, 0), len(samples))
        self._parts, self._first = [samples[spent:]], self._first + spent
        if len(window) < size:
            return np.concatenate((window, self._silence[: size - len(window)]))
        return window

    def resumes_ns(self, time_ns: int) -> int | None:
        """The first time from `time_ns` at which there is sound, as far as is known."""
        position, anchors = position_of(time_ns), list(self._anchors)
        ends = [anchor.sample for anchor in anchors[1:]] + [self._end]
        for anchor, end in zip(anchors, ends, strict=False):
            if anchor.position + end - anchor.sample > position:
                return max(time_ns, anchor.position * 10**9 // RATE)
        return None

    def _start_run(self, position: int, rate: int) -> None:
        self.end()
        self._anchors.append(Anchor(position, self._end + len(self._silence)))
        self._append(self._silence)
        self._rate, self._run_start, self._fed = rate, self._end, 0
        self._resampler = None if rate == RATE else soxr.ResampleStream(rate, RATE, 1, quality="LQ")

    def _append(self, samples: Floats) -> None:
        self._parts.append(samples)
        self._end += len(samples)
        position, sample = self._anchors[-1]
        self.covered_ns = (position + self._end - sample) * 10**9 // RATE
