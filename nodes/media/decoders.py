"""One stream's packets as sound or as upright grey pictures, timed from `origin_ns`."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import av

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Frame, Sound
from lipbus.models.frontends.timeline.mouth_track import CLOSEST_NS
from lipbus.nodes.media.container import SEQUENCE_RATE, nanoseconds_of, reason_of
from lipbus.nodes.media.frames import (
    USEFUL_SIDE,
    Mixer,
    Orientation,
    channels_of,
    check_rate,
    check_size,
    is_too_soon,
    orientation_of,
    upright_grey,
)

MOST_DAMAGED = 50
"""More packets than this, undecoded at the end of a stream, are not a blemish but a loss."""
STAMP_ROUNDING_NS = 1_000_000
"""Matroska's stamps are whole milliseconds."""


class Decoder:
    """Damaged frames are passed over, unless no others follow. `name` is the file's."""

    def __init__(self, stream: Any, origin_ns: int, name: str) -> None:
        stream.codec_context.thread_count = 1
        self._stream, self._origin_ns, self._name = stream, origin_ns, name
        self._decode, self._in_ns = stream.codec_context.decode, nanoseconds_of(stream)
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
            frames: list[Any] = self._decode(packet)
        except av.FFmpegError as error:
            self._problem, self._damaged = reason_of(error), self._damaged + 1
            return []
        if frames and packet is not None:
            self._damaged = 0
        self._has_decoded |= bool(frames)
        return frames

    def _time_ns(self, stamp: int | None) -> int:
        return self._due_ns if stamp is None else self._in_ns(stamp) - self._origin_ns


class SoundDecoder(Decoder):
    """Frames that follow each other are joined until they last `block_ns`."""

    def __init__(self, stream: Any, origin_ns: int, name: str, block_ns: int) -> None:
        super().__init__(stream, origin_ns, name)
        self._mixer, self._block_ns = Mixer(), block_ns
        self._block: list[Any] = []
        self._start_ns = self._count = self._rate = 0
        self._form: object = None

    def decode(self, packet: Any) -> Iterator[Sound]:
        for frame in self._frames(packet):
            time_ns, rate = self._time_ns(frame.pts), frame.sample_rate
            form = (rate, frame.format.name, frame.layout.nb_channels)
            if form != self._form or abs(time_ns - self._due_ns) > STAMP_ROUNDING_NS:
                yield from self._hand_over()
                check_rate(rate, self._name)
                self._form, self._rate = form, rate
            if frame.samples:
                self._start_ns = self._start_ns if self._block else time_ns
                self._block.append(frame)
                self._count += frame.samples
                self._due_ns = self._start_ns + self._count * 10**9 // rate
                if self._due_ns - self._start_ns >= self._block_ns:
                    yield from self._hand_over()
        if packet is None:
            yield from self._hand_over()

    def _hand_over(self) -> Iterator[Sound]:
        if self._block:
            sound = Sound(self._start_ns, self._mixer.mix(channels_of(self._block)), self._rate)
            self._block, self._count = [], 0
            early = max(-(sound.time_ns * sound.rate // 10**9), 0)
            if early < len(sound.samples):
                yield sound.part(early, len(sound.samples))


class PictureDecoder(Decoder):
    """A picture that the 30 Hz grid has no use for is not converted, nor decoded if it can be."""

    def __init__(self, stream: Any, origin_ns: int, name: str) -> None:
        super().__init__(stream, origin_ns, name)
        self._period_ns = int(10**9 / (stream.guessed_rate or SEQUENCE_RATE))
        self._pixel_shape = 1.0
        self._orientation: Orientation | None = None
        # AVI keeps no presentation times. Its pictures fill the packets' slots in turn, and a
        # dropped picture leaves its slot empty.
        self._is_avi = stream.container.format.name == "avi"
        self._slots: deque[int | None] = deque()
        self._given_ns: int | None = None
        self._is_fast = not self._is_avi and (stream.average_rate or 0) > 10**9 / CLOSEST_NS
        codec = stream.codec_context
        if max(codec.width, codec.height) > USEFUL_SIDE:
            codec.options = {"skip_loop_filter": "all"}  # Shrinking smooths the blocks' edges.

    def decode(self, packet: Any) -> Iterator[Frame]:
        if self._is_avi and packet is not None:
            while len(self._slots) > self._stream.codec_context.reorder_depth:
                self._slots.popleft()  # Its picture was damaged.
            self._slots.append(packet.dts)
        if self._is_fast and packet is not None:
            self._stream.codec_context.skip_frame = (
                "NONREF" if self._is_spare(packet) else "DEFAULT"
            )
        for frame in self._frames(packet):
            time_ns = self._next_slot_ns() if self._is_avi else self._time_ns(frame.pts)
            self._due_ns = time_ns + self._period_ns
            if time_ns >= 0 and not is_too_soon(time_ns, self._given_ns):
                self._given_ns = time_ns
                check_size(frame.width, frame.height, self._name)
                if self._orientation is None:
                    self._orientation, stream = orientation_of(frame), self._stream
                    shape = stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio
                    self._pixel_shape = float(shape or 1)
                yield Frame(time_ns, upright_grey(frame, self._pixel_shape, self._orientation))

    def _is_spare(self, packet: Any) -> bool:
        if packet.pts is None or not 0 < self._in_ns(packet.duration or 0) < CLOSEST_NS:
            return False
        stride = -(-CLOSEST_NS // self._period_ns)
        return round(self._time_ns(packet.pts) / self._period_ns) % stride != 0

    def _next_slot_ns(self) -> int:
        time_ns = self._time_ns(self._slots.popleft() if self._slots else None)
        return self._due_ns if abs(time_ns - self._due_ns) < 1000 else time_ns
