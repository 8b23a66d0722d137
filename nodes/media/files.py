"""A media file or pipe as sound and upright grey pictures, timed from its start."""

from collections.abc import Collection, Iterator
from pathlib import Path

from av.container import InputContainer

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import MODALITIES, Frame, Modality, Sound
from lipbus.nodes.media.container import (
    BrokenFileError,
    is_pipe,
    name_of,
    open_quickly,
    packets,
    sound_streams,
    video_stream,
)
from lipbus.nodes.media.decoders import PictureDecoder, SoundDecoder
from lipbus.nodes.media.frames import check_size
from lipbus.nodes.media.tracks import TrackChooser

BLOCK_NS = 400_000_000
"""A file's sound is handed over in blocks of about this length, as each piece has a fixed cost."""


def lacking(modality: Modality, name: str) -> InputError:
    stream = "sound" if modality == "audio" else "video"
    return InputError(f"{name} holds no {stream}, which is all that the model is set to use")


class Reader:
    """One pass through a file or a pipe. None for `path` is the standard input."""

    def __init__(self, path: Path | None) -> None:
        self._path, self.name = path, name_of(path)
        self._container = container = open_quickly(path)
        self.duration_ns = (container.duration or 0) * 1000
        """The whole file's, or 0 if it does not say."""
        self._sounds, self._video = sound_streams(container), video_stream(container)
        streams = zip(MODALITIES, (self._sounds, self._video), strict=True)
        self.modalities = [modality for modality, stream in streams if stream]
        if not self.modalities:
            raise InputError(f"{self.name} holds neither sound nor video")
        if self._video:
            codec = self._video.codec_context
            check_size(codec.width, codec.height, self.name)

    def pieces(self, wanted: Collection[Modality], start_ns: int = 0) -> Iterator[Sound | Frame]:
        """In the order in which they are stored, timed from `start_ns`."""
        with self._container as container:
            origin_ns = (container.start_time or 0) * 1000 + start_ns
            if start_ns > 10**9:
                container.seek(origin_ns // 1000 - 1_000_000)
            yield from self._decode(container, wanted, origin_ns)

    def _decode(
        self, container: InputContainer, wanted: Collection[Modality], origin_ns: int
    ) -> Iterator[Sound | Frame]:
        streams = self._sounds if "audio" in wanted else []
        # A pipe's sound may be live, and the choice among tracks needs short stretches.
        is_hurried = self._path is None or is_pipe(self._path) or len(streams) > 1
        block_ns = 0 if is_hurried else BLOCK_NS
        tracks = [SoundDecoder(stream, origin_ns, self.name, block_ns) for stream in streams]
        numbers = {stream.index: number for number, stream in enumerate(streams)}
        chooser, video, problem = TrackChooser(len(tracks)), None, None
        if self._video and "video" in wanted:
            video = PictureDecoder(self._video, origin_ns, self.name)

        def heard(number: int, packet: object) -> Iterator[Sound]:
            if number == 0 or not chooser.is_settled:
                for sound in tracks[number].decode(packet):
                    yield from chooser.push(number, sound)

        try:
            read = [*streams, self._video] if video else streams
            for packet in packets(container, self._path, read):
                if packet.stream_index in numbers:
                    yield from heard(numbers[packet.stream_index], packet)
                elif video:
                    yield from video.decode(packet)
        except BrokenFileError as error:
            problem = error
        for number in range(len(tracks)):
            yield from heard(number, None)
        yield from chooser.flush()
        if video:
            yield from video.decode(None)
        for decoder in filter(None, [*tracks[:1], video]):
            decoder.check()
        if problem:
            raise problem


class Media:
    """A file whose streams are read separately, each at its reader's pace.

    `start` and `end` pick a part, in seconds. Its times then count from `start`.
    """

    def __init__(self, path: Path, start: float | None = None, end: float | None = None) -> None:
        if is_pipe(path):
            raise InputError(f"{path} is a pipe or a device; only `transcribe` can read one")
        self.path = path
        self._start_ns = round((start or 0) * 1e9)
        self._length_ns = None if end is None else round(end * 1e9) - self._start_ns
        reader = Reader(path)
        self._unused = [reader]
        self.duration_ns, self.modalities = reader.duration_ns, reader.modalities
        self.has_sound, self.has_pictures = (each in self.modalities for each in MODALITIES)

    def sound(self) -> Iterator[Sound]:
        for sound in self._pieces("audio"):
            assert isinstance(sound, Sound)
            count = len(sound.samples)
            if self._length_ns is not None:
                count = (self._length_ns - sound.time_ns) * sound.rate // 10**9
            if count:
                yield sound.part(0, count)

    def pictures(self) -> Iterator[Frame]:
        return (frame for frame in self._pieces("video") if isinstance(frame, Frame))

    def _pieces(self, modality: Modality) -> Iterator[Sound | Frame]:
        if modality in self.modalities:
            reader = self._unused.pop() if self._unused else Reader(self.path)
            for piece in reader.pieces([modality], self._start_ns):
                if self._length_ns is not None and piece.time_ns >= self._length_ns:
                    return
                yield piece
