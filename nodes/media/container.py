"""Opening one media file or pipe, and no other, and reading its packets onto one time line."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard, Disposition

from lipbus.models.base.errors import InputError
from lipbus.models.frontends.timeline.clock import APART_NS, Clock
from lipbus.protocol.messages import MAX_PICTURE_SIDE

SEQUENCE_RATE = 30
"""Pictures a second in a numbered image sequence."""
PYAV = int(av.__version__.split(".")[0])
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if PYAV < 19 else {}
"""Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise."""
LISTS = {"concat", "dash", "hls", "imf", "mlv", "vobsub", "sdp", "rtp", "rtsp", "sap", "lavfi"}
"""Formats that send FFmpeg to other files or to the network."""
OPTIONS = {
    "format_whitelist": ",".join(sorted(av.formats_available - LISTS)),
    "max_pixels": str(MAX_PICTURE_SIDE**2),
    # A transport stream may move its sound and video to other PIDs.
    "merge_pmt_versions": "1",
    # FFmpeg would take a clock that restarts for one that has wrapped, a day later.
    "correct_ts_overflow": "0",
}
CHANGED = "it changes to another programme; cut it in two there"
KNOW_THEIR_LENGTH = ("matroska", "mov", "flac")
MP4_SUFFIXES = (".mp4", ".m4a", ".m4v", ".mov")


class BrokenFileError(InputError):
    """A file cannot be read to its end."""


def is_pipe(path: Path) -> bool:
    """Whether it can be read only once."""
    return os.path.exists(path) and not (path.is_file() or path.is_dir())


def open_container(path: Path | None, **more: str) -> InputContainer:
    """None is the standard input. `more` are options for FFmpeg."""
    url = "fd:" if path is None else f"file:{path.absolute()}"
    options = OPTIONS | more | {"protocol_whitelist": url.split(":")[0]}
    try:
        if path is None or is_pipe(path):
            options["analyzeduration"] = "1000000"  # A live source is not kept waiting.
        elif re.search(r"%\d*d", path.name) and not path.exists():
            options |= {"framerate": str(SEQUENCE_RATE), "start_number_range": "10000"}
        if "\0" in url:
            raise ValueError("its name holds a null character")
        container: InputContainer = av.open(url, options=options, **ANY_TAGS)
    except (av.FFmpegError, OSError, ValueError) as error:
        reason = reason_of(error)
        if getattr(error, "errno", None) == errno.EINVAL:
            reason = "it is not a media file, and a playlist or list of files is not followed"
        raise InputError(f"cannot read {name_of(path)}: {reason}") from None
    return container


def open_quickly(path: Path | None) -> InputContainer:
    """FFmpeg decodes a little of each stream to learn its form, which an MP4's index has told."""
    if path is not None and path.suffix.lower() in MP4_SUFFIXES and path.is_file():
        with suppress(InputError):
            container = open_container(path, codec_whitelist="none")
            if _is_indexed(container, container.streams):
                return container
            container.close()
    return open_container(path)


def _is_indexed(container: InputContainer, streams: Iterable[Any]) -> bool:
    """Whether it is an MP4 that lists those streams' packets, as a fragmented one does not."""
    return container.format.name.startswith("mov") and all(s.frames and s.duration for s in streams)


def name_of(path: Path | None) -> str:
    return str(path or "the standard input")


def reason_of(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


def sound_streams(container: InputContainer) -> list[Any]:
    """The default one first."""
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    return sorted(streams, key=lambda stream: Disposition.default not in stream.disposition)


def video_stream(container: InputContainer) -> Any:
    for stream in container.streams.video:
        if stream.codec_context is not None and Disposition.attached_pic not in stream.disposition:
            return stream
    return None


def nanoseconds_of(stream: Any) -> Callable[[int], int]:
    """Converts from the stream's own units. Fractions would cost more than decoding the sound."""
    unit = stream.time_base or 0
    scale, denominator = unit.numerator * 10**9, unit.denominator
    return lambda n: n * scale // denominator if n >= 0 else -(-n * scale // denominator)


def packets(container: InputContainer, path: Path | None, wanted: Sequence[Any]) -> Iterator[Any]:
    """The packets of the `wanted` streams, restamped by `Clock` where the file's clock jumps.

    A file that breaks off raises `BrokenFileError`, after the packets that could be read.
    """
    if path is not None and not is_pipe(path) and _is_indexed(container, wanted):
        return _indexed_packets(container, path, wanted)
    numbers = {stream.index for stream in wanted}
    return (each for each in _timed_packets(container, path) if each.stream_index in numbers)


def _indexed_packets(
    container: InputContainer, path: Path | None, wanted: Sequence[Any]
) -> Iterator[Any]:
    """An index holds lengths and not times, so none can jump, and other streams need no reading."""
    for stream in container.streams:
        stream.discard = Discard.default if stream in wanted else Discard.all
    last, problem = {}, ""
    try:
        for packet in container.demux(*wanted):
            if packet.size:
                last[packet.stream_index] = packet
                yield packet
    except av.FFmpegError as error:
        problem = reason_of(error)
    for stream in wanted:
        packet, in_ns = last.get(stream.index), nanoseconds_of(stream)
        reached = (packet.pts or 0) + (packet.duration or 0) if packet else 0
        if in_ns(stream.duration - reached) > APART_NS:
            problem = _cut_short(in_ns(stream.duration))
    if problem:
        raise BrokenFileError(f"cannot read all of {name_of(path)}: {problem}")


def _cut_short(promised_ns: int) -> str:
    return f"it should last {promised_ns / 1e9:.1f} s, but is damaged or cut short"


def _timed_packets(container: InputContainer, path: Path | None) -> Iterator[Any]:
    """Of both the sound and the video, since only their order says which belong together."""
    video = video_stream(container)
    due_ns: dict[int, int | None] = {stream.index: None for stream in sound_streams(container)}
    due_ns |= {video.index: None} if video else {}
    converters = [nanoseconds_of(stream) for stream in container.streams]
    pictured = video.index if video else None
    clock: Clock[tuple[int, Any]] = Clock()
    reached_ns, problem = 0, ""
    extents: dict[Any, list[int]] = {}
    is_transport = container.format.name == "mpegts"
    try:
        for packet in container.demux():
            if not packet.size:
                continue
            index, shown = packet.stream_index, packet.pts
            in_ns = converters[index]
            # Pictures are stored out of order, so only their decoding times run evenly.
            stamp = packet.dts if index == pictured else shown
            stamp_ns = due_ns.get(index) if stamp is None else in_ns(stamp)
            length_ns = in_ns(packet.duration or 0)
            reached_ns = max(reached_ns, in_ns(shown or 0) + length_ns)
            if is_transport and packet.pos is not None:
                extents.setdefault(packet.stream, [packet.pos, 0])[1] = packet.pos
            if index not in due_ns:
                continue
            if stamp_ns is None:
                yield packet
                continue
            due_ns[index] = stamp_ns + length_ns
            yield from _restamped(clock.push(index, stamp_ns, length_ns, (stamp_ns, packet)))
    except av.FFmpegError as error:
        problem = reason_of(error)
    except IndexError:  # PyAV trips over streams that were not there at the start.
        problem = CHANGED if path is None or is_pipe(path) else ""
    for index in due_ns:
        yield from _restamped(clock.flush(index))
    if extents and _changes_programme(path, extents):
        problem = CHANGED
    # Whatever writes to a pipe can only guess at the length.
    promised_ns = 0 if path is None or is_pipe(path) else (container.duration or 0) * 1000
    if container.format.name.startswith(KNOW_THEIR_LENGTH) and promised_ns > reached_ns + APART_NS:
        problem = _cut_short(promised_ns)
    if problem:
        raise BrokenFileError(f"cannot read all of {name_of(path)}: {problem}")


def _changes_programme(path: Path | None, extents: dict[Any, list[int]]) -> bool:
    """`extents` holds the positions in the file of each stream's first and last packet."""
    for kind in ("audio", "video"):
        spans = [extent for stream, extent in extents.items() if stream.type == kind]
        if any(first > spans[0][1] for first, _ in spans):
            return True
    if path is None or is_pipe(path):
        return False
    # PyAV hides the packets of streams that start late, so the file's end is looked at afresh.
    last = max(last for _, last in extents.values())
    with (
        suppress(InputError, av.FFmpegError, IndexError),
        open_container(path, skip_initial_bytes=str(last + 1)) as rest,
    ):
        return any(each.size and each.stream.type in ("audio", "video") for each in rest.demux())
    return False


def _restamped(placed: list[tuple[int, tuple[int, Any]]]) -> Iterator[Any]:
    for time_ns, (stamp_ns, packet) in placed:
        if time_ns != stamp_ns:
            shift = round((time_ns - stamp_ns) / 1e9 / float(packet.stream.time_base))
            packet.pts, packet.dts = (
                None if each is None else each + shift for each in (packet.pts, packet.dts)
            )
        yield packet
