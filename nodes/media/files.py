"""A media file as sound and upright grey pictures, timed from the file's start."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Frame, Sound
from lipbus.nodes.media.frames import mono, orientation_of, upright_grey
from lipbus.protocol.messages import MAX_PICTURE_SIDE

SEQUENCE_RATE = 30
"""Pictures a second in a numbered image sequence."""
PYAV = int(av.__version__.split(".")[0])
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if PYAV < 19 else {}
"""Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise."""
MAX_GAP_NS = 3600 * 10**9
MAX_STEP_BACK_NS = 500_000_000


class Media:
    """`start` and `end` pick a part, in seconds. Its times then count from `start`."""

    def __init__(self, path: Path, start: float | None = None, end: float | None = None) -> None:
        self.path = path
        self._start_ns = round((start or 0) * 1e9)
        self._length_ns = None if end is None else round(end * 1e9) - self._start_ns
        self._spare: InputContainer | None = None
        self._spare = container = self._open()
        self.duration_ns = (container.duration or 0) * 1000
        """The whole file's, or 0 if it does not say."""
        sound, video = _sound_stream(container), _video_stream(container)
        self.has_sound, self.has_pictures = sound is not None, video is not None
        if sound is None and video is None:
            raise InputError(f"{path} holds neither sound nor video")
        if video is not None:
            self._check_size(video.width, video.height)

    def sound(self) -> Iterator[Sound]:
        if not self.has_sound:
            return
        with self._open() as container:
            for time_ns, frame in self._frames(container, _sound_stream(container)):
                if frame.sample_rate < 4000:
                    raise InputError(f"{self.path}: {frame.sample_rate} Hz is too low for speech")
                sound = Sound(time_ns, mono(frame), frame.sample_rate)
                first = max(-(time_ns * sound.rate // 10**9), 0)
                last = len(sound.samples)
                if self._length_ns is not None:
                    last = min(last, (self._length_ns - time_ns) * sound.rate // 10**9)
                if first < last:
                    yield sound.part(first, last)

    def pictures(self) -> Iterator[Frame]:
        if not self.has_pictures:
            return
        with self._open() as container:
            stream = _video_stream(container)
            shape, orientation = float(stream.sample_aspect_ratio or 1), None
            for time_ns, frame in self._frames(container, stream):
                if time_ns >= 0:
                    self._check_size(frame.width, frame.height)
                    orientation = orientation or orientation_of(frame)
                    yield Frame(time_ns, upright_grey(frame, shape, orientation))

    def _open(self) -> InputContainer:
        container, self._spare = self._spare, None
        if container is not None:
            return container
        # A playlist posing as a clip must not make us reach for the network.
        options = {"protocol_whitelist": "file", "max_pixels": str(MAX_PICTURE_SIDE**2)}
        if re.search(r"%\d*d", self.path.name) and not self.path.exists():
            options |= {"framerate": str(SEQUENCE_RATE), "start_number_range": "10000"}
        try:
            name = f"file:{self.path.absolute()}"
            return av.open(name, options=options, **ANY_TAGS)
        except (av.FFmpegError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {self.path}: {reason}") from None

    def _frames(self, container: InputContainer, stream: Stream) -> Iterator[tuple[int, Any]]:
        """Each frame with its time, which runs on across a jump in the file's own clock."""
        origin_ns = (container.start_time or 0) * 1000 + self._start_ns
        if self._start_ns > 10**9:
            container.seek(origin_ns // 1000 - 1_000_000)
        due_ns = None
        for frame in self._decode(container, stream):
            stamp = frame.pts
            if container.format.name == "avi" and isinstance(frame, av.VideoFrame):
                stamp = None  # AVI keeps no presentation times, but its frame rate is constant.
            if stamp is None:
                time_ns = due_ns or 0
                if due_ns is None and frame.pts is not None and self._start_ns:
                    time_ns = int(frame.pts * stream.time_base * 10**9) - origin_ns
            else:
                time_ns = int(stamp * stream.time_base * 10**9) - origin_ns
            if due_ns is not None and not -MAX_STEP_BACK_NS < time_ns - due_ns < MAX_GAP_NS:
                origin_ns, time_ns = origin_ns + time_ns - due_ns, due_ns
            if self._length_ns is not None and time_ns >= self._length_ns:
                return
            due_ns = time_ns + _length_ns(frame, stream)
            yield time_ns, frame

    def _decode(self, container: InputContainer, stream: Any) -> Iterator[Any]:
        """Damaged frames are passed over, unless there are no others."""
        stream.codec_context.thread_count = 1
        decoded = False
        problem: Exception | None = None
        try:
            for packet in container.demux(stream):
                try:
                    for frame in packet.decode():
                        decoded = True
                        yield frame
                except av.FFmpegError as error:
                    problem = error
        except (av.FFmpegError, IndexError) as error:
            problem = problem or error
        if problem and not decoded:
            reason = getattr(problem, "strerror", problem)
            raise InputError(f"cannot decode the {stream.type} of {self.path}: {reason}")

    def _check_size(self, width: int, height: int) -> None:
        if max(width, height) > MAX_PICTURE_SIDE:
            raise InputError(f"{self.path} is over the limit of {MAX_PICTURE_SIDE} pixels a side")


def _length_ns(frame: Any, stream: Any) -> int:
    if isinstance(frame, av.AudioFrame):
        return frame.samples * 10**9 // max(frame.sample_rate, 1)
    return int(10**9 / (stream.guessed_rate or SEQUENCE_RATE))


def _sound_stream(container: InputContainer) -> Any:
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    return max(streams, key=lambda s: Disposition.default in s.disposition, default=None)


def _video_stream(container: InputContainer) -> Any:
    for stream in container.streams.video:
        if stream.codec_context is not None and Disposition.attached_pic not in stream.disposition:
            return stream
    return None
