"""Recordings: MCAP files with one channel a topic, holding frames as they crossed the bus."""

import struct
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
import zstandard
from mcap import records
from mcap.exceptions import EndOfFile, InvalidMagic, McapError
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import Writer

from lipbus.protocol.codec import MAX_FRAME_BYTES, decode, encode
from lipbus.protocol.errors import RecordingError
from lipbus.protocol.messages import Message, Mute

FORMAT_VERSION = 1
MAX_CHUNK_BYTES = 2 * MAX_FRAME_BYTES


class RecordedNode(msgspec.Struct):
    kind: str
    topic: str
    carries: str
    inputs: list[str]
    recorded: bool


class Description(msgspec.Struct):
    """The graph that made a recording."""

    nodes: dict[str, RecordedNode]
    features: str
    """A fingerprint of the model's feature settings."""
    units: str
    """A fingerprint of the model's units."""
    lacks_mutes: bool = False
    """Whether a decoder ran on another host, so that the recorder could not know of its mutes."""


class RecordingWriter:
    def __init__(self, file: BinaryIO, description: Description) -> None:
        self._writer = Writer(file)
        self._writer.start(library="lipbus")
        graph = msgspec.json.encode(description).decode()
        self._writer.add_metadata("lipbus", {"version": str(FORMAT_VERSION), "graph": graph})
        self._channels = {
            node.topic: self._writer.register_channel(node.topic, "msgpack", schema_id=0)
            for node in description.nodes.values()
            if node.recorded
        }
        self.flush()

    def write(self, topic: str, message: Message, log_ns: int) -> None:
        capture_ns, sequence = max(message.time_ns, 0), message.sequence % 2**32
        self._writer.add_message(
            self._channels[topic], log_ns, encode(message), capture_ns, sequence
        )

    def write_mute(self, decoder: str, switch: Mute) -> None:
        fields = {"decoder": decoder, "switch": msgspec.json.encode(switch).decode()}
        self._writer.add_metadata("mute", fields)

    def flush(self) -> None:
        """Make everything so far readable, whatever happens to this process next."""
        self._writer.flush()  # type: ignore[no-untyped-call]

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]


class _WholeReads:
    """Turns a short read into the end of the file, so that half a record is never parsed."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        if size > MAX_CHUNK_BYTES:
            raise ValueError("a record is over the size limit")
        data = self._file.read(size)
        if len(data) < size:
            raise EndOfFile
        return data


class Recording:
    """Reads from the front, so a file that was cut short opens up to its last whole chunk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.was_cut_short = False
        for record in self._records():
            if isinstance(record, records.Metadata) and record.name == "lipbus":
                self.description = self._describe(record.metadata)
                return
        raise RecordingError(f"{path} is not a lipbus recording, or ends before its first frame")

    def messages(self, topics: Collection[str]) -> Iterator[Message | None]:
        """The topics' messages in recorded order, with None for each record that is passed over."""
        wanted = set()
        for record in self._records():
            if isinstance(record, records.Channel) and record.topic in topics:
                wanted.add(record.id)
            if not isinstance(record, records.Message) or record.channel_id not in wanted:
                yield None
                continue
            try:
                yield decode(record.data, any_type=True)
            except ValueError as error:
                raise RecordingError(f"{self.path} is damaged: {error}") from None

    def mutes(self) -> dict[str, list[Mute]]:
        """By each decoder's name, when it was muted and unmuted, in each stream's time."""
        found: dict[str, list[Mute]] = {}
        for record in self._records(opens_chunks=False):
            if isinstance(record, records.Metadata) and record.name == "mute":
                try:
                    switch = msgspec.json.decode(record.metadata["switch"], type=Mute)
                    found.setdefault(record.metadata["decoder"], []).append(switch)
                except (KeyError, msgspec.DecodeError) as error:
                    raise RecordingError(f"{self.path} is damaged: {error}") from None
        return found

    def _describe(self, metadata: dict[str, str]) -> Description:
        if metadata.get("version") != str(FORMAT_VERSION):
            raise RecordingError(
                f"{self.path} is a recording of format {metadata.get('version')}; this lipbus "
                f"reads format {FORMAT_VERSION}, so upgrade it"
            )
        try:
            return msgspec.json.decode(metadata.get("graph", ""), type=Description)
        except msgspec.DecodeError as error:
            raise RecordingError(f"{self.path} is damaged: {error}") from None

    def _records(self, opens_chunks: bool = True) -> Iterator[records.McapRecord]:
        with self.path.open("rb") as file:
            reader = StreamReader(
                _WholeReads(file),  # type: ignore[arg-type]
                emit_chunks=True,
                record_size_limit=MAX_CHUNK_BYTES,
            )
            try:
                for record in reader.records:
                    if not (opens_chunks and isinstance(record, records.Chunk)):
                        yield record
                    elif record.uncompressed_size > MAX_CHUNK_BYTES or (
                        record.compression == "zstd"
                        and zstandard.frame_content_size(record.data) > MAX_CHUNK_BYTES
                    ):
                        raise ValueError("a chunk is over the size limit")
                    else:
                        try:
                            yield from breakup_chunk(record, validate_crc=True)
                        except EndOfFile:
                            raise ValueError("a chunk ends early") from None
            except EndOfFile:
                self.was_cut_short = True
            except InvalidMagic:
                raise RecordingError(f"{self.path} is not an MCAP file") from None
            except (
                McapError,
                ValueError,
                RuntimeError,
                struct.error,
                zstandard.ZstdError,
            ) as error:
                raise RecordingError(f"{self.path} is damaged: {error}") from None
