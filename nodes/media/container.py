"""Opening one media file or pipe, and no other, and reading its packets onto one time line."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Disposition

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


def nanoseconds(count: int, time_base: Fraction) -> int:
    """`count` is in a stream's own units. Fractions would cost more than decoding the sound."""
    size = abs(count) * time_base.numerator * 10**9 // time_base.denominator
    return size if count >= 0 else -size


def packets(container: InputContainer, path: Path | None) -> Iterator[Any]:
    """The packets of the sound and the video, restamped by `Clock` where the file's clock jumps.

    A file that breaks off raises `BrokenFileError`, after the packets that could be read.
    """
    video = video_stream(container)
    due_ns: dict[int, int | None] = {stream.index: None for stream in sound_streams(container)}
    due_ns |= {video.index: None} if video else {}
    clock: Clock[tuple[int, Any]] = Clock()
    reached_ns, problem = 0, ""
    extents: dict[Any, list[int]] = {}
    try:
        for packet in container.demux():
            if not packet.size:
                continue
            stream, base = packet.stream, packet.stream.time_base or Fraction(0)
            # Pictures are stored out of order, so only their decoding times run evenly.
            stamp = packet.dts if stream.type == "video" else packet.pts
            stamp_ns = due_ns.get(stream.index) if stamp is None else nanoseconds(stamp, base)
            length_ns = nanoseconds(packet.duration or 0, base)
            reached_ns = max(reached_ns, nanoseconds(packet.pts or 0, base) + length_ns)
            if packet.pos is not None:
                extents.setdefault(stream, [packet.pos, 0])[1] = packet.pos
            if stream.index not in due_ns:
                continue
            if stamp_ns is None:
                yield packet
                continue
            due_ns[stream.index] = stamp_ns + length_ns
            yield from _restamped(clock.push(stream.index, stamp_ns, length_ns, (stamp_ns, packet)))
    except av.FFmpegError as error:
        problem = reason_of(error)
    except IndexError:  # PyAV trips over streams that were not there at the start.
        problem = CHANGED if path is None or is_pipe(path) else ""
    for index in due_ns:
        yield from _restamped(clock.flush(index))
    if container.format.name == "mpegts" and extents and _changes_programme(path, extents):
        problem = CHANGED
    # Whatever writes to a pipe can only guess at the length.
    promised_ns = 0 if path is None or is_pipe(path) else (container.duration or 0) * 1000
    if container.format.name.startswith(KNOW_THEIR_LENGTH) and promised_ns > reached_ns + APART_NS:
        problem = f"it should last {promised_ns / 1e9:.1f} s, but is damaged or cut short"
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
