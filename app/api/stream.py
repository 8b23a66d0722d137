"""A stream that a program feeds with its own sound and pictures."""

import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lipbus.api import arguments
from lipbus.api.arguments import StrPath
from lipbus.api.feed import Feed
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Event, Frame, Sound, Word
from lipbus.models.frontends.timeline.clock import APART_NS
from lipbus.models.stages.decoder.search import Search
from lipbus.nodes.media.frames import Mixer, grey

Timed = TypeVar("Timed", Event, Word)


class Stream:
    """Times are capture times in seconds, on any one clock. Each call returns the new events.

    Keep the two streams within two seconds of each other: one that falls further behind is taken
    to have stalled, and recognition goes on without it until it is back. Any thread may call.
    """

    def __init__(self, feed: Feed, search_for: Callable[[StrPath], Search]) -> None:
        self._feed, self._search_for = feed, search_for
        self._lock = threading.Lock()
        self._mixer, self._odd_byte = Mixer(), b""
        self._sound_since_ns = self._samples = self._rate = 0
        self._untimed_ns: int | None = None
        """Where the latest block starts, for as long as no sound has come with a time."""
        self._pictures_ns: tuple[int, int] | None = None
        """The times of the first picture and of the latest."""
        self._origin_ns = 0
        """The time on the caller's clock at which untimed sound began, if it began first."""

    def feed_sound(
        self, samples: NDArray[Any] | bytes | bytearray, rate: int, time: float | None = None
    ) -> list[Event]:
        """An array of floats or integers, samples by channels; or bytes of 16-bit mono PCM.

        `time` is the first sample's. Without it, the samples follow the last ones.
        """
        rate = arguments.checked_rate(rate)
        given_ns = None if time is None else arguments.checked_time(time)
        with self._lock:
            self._check_open()
            if isinstance(samples, bytes | bytearray | memoryview):
                samples = self._from_pcm(samples)
            channels = arguments.checked_channels(samples)
            time_ns = self._place_sound(channels.shape[1], rate, given_ns)
            if not channels.size or "audio" not in self._feed.modalities:
                return []
            sound = Sound(time_ns, self._mixer.mix(channels).copy(), rate)
            return self._on_callers_clock(self._feed.push(sound))

    def feed_picture(self, picture: NDArray[Any], time: float) -> list[Event]:
        """An upright `uint8` picture: grey, or with three or four channels in any order."""
        picture, time_ns = arguments.checked_picture(picture), arguments.checked_time(time)
        with self._lock:
            self._check_open()
            if "video" not in self._feed.modalities:
                return []
            frame = Frame(self._place_picture(time_ns), grey(picture).copy())
            return self._on_callers_clock(self._feed.push(frame))

    def switch_grammar(self, grammar: StrPath) -> None:
        """Listen for other sentences from now on: a grammar's file, or its text."""
        search = self._search_for(grammar)
        with self._lock:
            self._feed.switch(search)

    def mute(self) -> None:
        """Give no event for what is fed from now on. A command that is already in still comes."""
        with self._lock:
            self._feed.mute(True)

    def unmute(self) -> None:
        with self._lock:
            self._feed.mute(False)

    def finish(self) -> list[Event]:
        """End the stream, and return what it was holding back."""
        with self._lock:
            return self._on_callers_clock(self._feed.finish())

    def _check_open(self) -> None:
        if not self._feed.modalities:
            raise InputError("the stream is finished; open another")

    def _from_pcm(self, data: bytes | bytearray | memoryview) -> NDArray[Any]:
        if isinstance(data, memoryview) and data.itemsize > 1:
            return np.asarray(data)
        data = self._odd_byte + bytes(data)  # A pipe or a socket may split a sample.
        self._odd_byte = data[len(data) // 2 * 2 :]
        return np.frombuffer(data, "<i2", len(data) // 2)

    def _place_sound(self, count: int, rate: int, given_ns: int | None) -> int:
        is_first = not self._rate
        if given_ns is not None:
            self._sound_since_ns, self._samples = given_ns - self._origin_ns, 0
        elif is_first and self._pictures_ns and abs(self._pictures_ns[0]) > APART_NS:
            first_ns, latest_ns = self._pictures_ns
            self._sound_since_ns = max(first_ns, latest_ns - count * 10**9 // rate)
        elif rate != self._rate:
            self._sound_since_ns, self._samples = self._next_sound_ns(), 0
        self._rate = rate
        time_ns = self._next_sound_ns()
        self._samples += count
        is_untimed = given_ns is None and (is_first or self._untimed_ns is not None)
        self._untimed_ns = time_ns if is_untimed else None
        return time_ns

    def _next_sound_ns(self) -> int:
        return self._sound_since_ns + self._samples * 10**9 // (self._rate or 1)

    def _place_picture(self, time_ns: int) -> int:
        if self._pictures_ns is None and self._untimed_ns is not None:
            is_sounds_clock = -APART_NS <= time_ns <= self._next_sound_ns() + APART_NS
            self._origin_ns = 0 if is_sounds_clock else time_ns - self._untimed_ns
        self._pictures_ns = (self._pictures_ns[0] if self._pictures_ns else time_ns), time_ns
        return time_ns - self._origin_ns

    def _on_callers_clock(self, events: list[Event]) -> list[Event]:
        def moved(timed: Timed) -> Timed:
            start, end = (round(t + self._origin_ns / 1e9, 3) for t in (timed.start, timed.end))
            return replace(timed, start=start, end=end)

        if not self._origin_ns:
            return events
        return [replace(moved(event), words=[*map(moved, event.words)]) for event in events]
