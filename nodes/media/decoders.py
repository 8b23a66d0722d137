"""One stream's packets as sound or as upright grey pictures, timed from `origin_ns`."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import av

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Frame, Sound
from lipbus.nodes.media.container import SEQUENCE_RATE, nanoseconds, reason_of
from lipbus.nodes.media.frames import (
    Mixer,
    Orientation,
    channels_of,
    check_rate,
    check_size,
    orientation_of,
    upright_grey,
)

MOST_DAMAGED = 50
"""More packets than this, undecoded at the end of a stream, are not a blemish but a loss."""


class Decoder:
    """Damaged frames are passed over, unless no others follow. `name` is the file's."""

    def __init__(self, stream: Any, origin_ns: int, name: str) -> None:
        stream.codec_context.thread_count = 1
        self._stream, self._origin_ns, self._name = stream, origin_ns, name
        self._due_ns = 0
        self._has_decoded, self._damaged = False, 0
        self._problem = ""

    def check(self) -> None:
        """At the end, refuse a stream of which all, or all the rest, could not be decoded."""
        if self._problem and (not self._has_decoded or self._damaged > MOST_DAMAGED):
            kind = self._stream.type
            raise InputError(f"cannot decode the {kind} of {self._name}: {self._problem}")

    def _frames(self, packet: Any) -> list[Any]:
        """None for a packet brings out what the codec still holds."""
        try:
            frames: list[Any] = self._stream.codec_context.decode(packet)
        except av.FFmpegError as error:
            self._problem, self._damaged = reason_of(error), self._damaged + 1
            return []
        if frames and packet is not None:
            self._damaged = 0
        self._has_decoded |= bool(frames)
        return frames

    def _time_ns(self, stamp: int | None) -> int:
        return (
            self._due_ns
            if stamp is None
            else nanoseconds(stamp, self._stream.time_base) - self._origin_ns
        )


class SoundDecoder(Decoder):
    def __init__(self, stream: Any, origin_ns: int, name: str) -> None:
        super().__init__(stream, origin_ns, name)
        self._mixer = Mixer()

    def decode(self, packet: Any) -> Iterator[Sound]:
        for frame in self._frames(packet):
            check_rate(frame.sample_rate, self._name)
            if frame.samples:
                samples = self._mixer.mix(channels_of(frame))
                sound = Sound(self._time_ns(frame.pts), samples, frame.sample_rate)
                self._due_ns = sound.end_ns
                early = max(-(sound.time_ns * sound.rate // 10**9), 0)
                if early < len(samples):
                    yield sound.part(early, len(samples))


class PictureDecoder(Decoder):
    def __init__(self, stream: Any, origin_ns: int, name: str) -> None:
        super().__init__(stream, origin_ns, name)
        self._period_ns = int(10**9 / (stream.guessed_rate or SEQUENCE_RATE))
        self._pixel_shape = float(stream.sample_aspect_ratio or 1)
        self._orientation: Orientation | None = None
        # AVI keeps no presentation times. Its pictures fill the packets' slots in turn, and a
        # dropped picture leaves its slot empty.
        self._is_avi = stream.container.format.name == "avi"
        self._slots: deque[int | None] = deque()

    def decode(self, packet: Any) -> Iterator[Frame]:
        if self._is_avi and packet is not None:
            while len(self._slots) > self._stream.codec_context.reorder_depth:
                self._slots.popleft()  # Its picture was damaged.
            self._slots.append(packet.dts)
        for frame in self._frames(packet):
            time_ns = self._next_slot_ns() if self._is_avi else self._time_ns(frame.pts)
            self._due_ns = time_ns + self._period_ns
            if time_ns >= 0:
                check_size(frame.width, frame.height, self._name)
                self._orientation = self._orientation or orientation_of(frame)
                yield Frame(time_ns, upright_grey(frame, self._pixel_shape, self._orientation))

    def _next_slot_ns(self) -> int:
        time_ns = self._time_ns(self._slots.popleft() if self._slots else None)
        return self._due_ns if abs(time_ns - self._due_ns) < 1000 else time_ns
