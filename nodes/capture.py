"""What the camera and the microphone share: playing files at a pace, and staying on a device."""

import logging
import time
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Modality
from lipbus.nodes.media.files import Media, lacking
from lipbus.nodes.node import Context, Source
from lipbus.protocol.messages import End, Message

Speed = Annotated[float, Meta(ge=0, le=1e6)]
RETRY_SECONDS = 0.25

log = logging.getLogger("lipbus")


def until(due_ns: float) -> Iterator[None]:
    """Wait for the monotonic clock, in steps short enough for the node to show that it is alive."""
    while (left := (due_ns - time.monotonic_ns()) / 1e9) > 0:
        time.sleep(min(left, 0.1))
        if left > 0.1:
            yield None


class Capture(Source):
    gives: ClassVar[type[Message]]
    modality: ClassVar[Modality]

    files: list[str] = []
    """Media files to play in turn, instead of opening a device."""
    speed: Speed = 1.0
    """How many times faster than real time to play them; 0 is flat out."""
    required: bool = False
    """Whether a file without this kind of stream is an error."""
    device: int | str | None = None
    """Which device to open; the system's default if not given."""
    optional: bool = False
    """Whether the graph goes on without a device that does not open at the start."""

    def from_file(self, media: Media) -> Iterator[tuple[int, Any]]:
        """Each piece of the file, or None, with the time when a device would hand it over."""
        raise NotImplementedError

    def identify(self) -> str:
        """The `identity` by which to find the same device again, since numbers shift."""
        return ""

    def from_device(self) -> Iterator[Any]:
        """Pieces stamped by the monotonic clock, until the device fails with an `InputError`."""
        raise NotImplementedError

    @property
    def is_live(self) -> bool:
        return not self.files

    @property
    def is_ready(self) -> bool:
        return not self.is_live or self._has_worked

    def __post_init__(self) -> None:
        self.identity, self._has_worked = "", False
        self._due_ns = 0
        self._context: Context | None = None

    @property
    def arrival_ns(self) -> int:
        """A file that stands in for a device must not hide that it has fallen behind."""
        return self._due_ns or super().arrival_ns

    def is_wanted(self) -> bool:
        """Whether its pieces are worth decoding. A device's first shows that it works."""
        return self._context is None or self._context.is_read or not self.is_ready

    def check(self, context: Context) -> None:
        if self.files and self.device is not None:
            raise InputError("give it files or a device, not both")

    def produce(self, context: Context) -> Iterator[Message | None]:
        self._context = context
        return self._listen(context) if self.is_live else self._play(context)

    def _play(self, context: Context) -> Iterator[Message | None]:
        played_ns = 0
        for take, name in enumerate(self.files):
            path, name = context.folder / name, name.encode(errors="replace").decode()
            end, length_ns = End(stream=name, take=take), 0
            try:
                media = Media(path)
                if self.required and self.modality not in media.modalities:
                    raise lacking(self.modality, name)
                for length_ns, piece in self.from_file(media):
                    if self.speed:
                        due_ns = context.started_ns + round((played_ns + length_ns) / self.speed)
                        yield from until(due_ns)
                        self._due_ns = due_ns if context.live else 0
                    yield piece and self.gives(stream=name, take=take, **piece._asdict())
                played_ns += media.duration_ns or length_ns
            except InputError as error:
                end.error = str(error).encode(errors="replace").decode()
            yield end

    def _listen(self, context: Context) -> Iterator[Message | None]:
        kept = context.scratch / f"{context.name}.device"  # It outlasts a restart of the node.
        self._has_worked = is_working = kept.exists()
        self.identity = kept.read_text(encoding="utf-8") if self._has_worked else ""
        while not context.clock.is_set():
            time.sleep(0.01)
            yield None
        while True:
            try:
                if not self._has_worked:
                    self.identity = self.identify()
                for piece in self.from_device():
                    if piece is None:
                        yield None
                        continue
                    if not self._has_worked:
                        kept.write_text(self.identity, encoding="utf-8")
                    elif not is_working:
                        log.warning("the device is back")
                    self._has_worked = is_working = True
                    stamped = piece._replace(time_ns=context.clock.at(piece.time_ns))
                    yield self.gives(stream="live", **stamped._asdict())
            except InputError as error:
                if not self._has_worked and not self.optional:
                    raise
                if not self._has_worked:
                    log.warning("%s; going on without it", error)
                    yield End(stream="live")
                    return
                if is_working:
                    log.warning("%s; trying again", error)
                is_working = False
            yield from until(time.monotonic_ns() + RETRY_SECONDS * 1e9)
