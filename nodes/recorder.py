"""Writes its input topics to an MCAP file."""

import time
from collections.abc import Iterable

from lipbus.models.base.errors import InputError
from lipbus.models.base.files import check_output, create
from lipbus.nodes.muting import Journals
from lipbus.nodes.node import Context, Node
from lipbus.protocol.messages import End, Message
from lipbus.protocol.recordings import Description, RecordingWriter

FLUSH_EVERY_SECONDS = 0.5


class Recorder(Node):
    takes = (Message,)
    needs_model = True

    path: str
    graph: Description | None = None
    """Filled in at launch."""

    def check(self, context: Context) -> None:
        path = context.folder / self.path
        if path.suffix.lower() != ".mcap":
            raise InputError(f"a recording's name must end in .mcap, and {path.name} does not")
        if not context.is_restart:
            check_output(path, kind="recording")

    def open(self, context: Context) -> None:
        assert self.graph is not None
        first = path = context.folder / self.path
        part = 1
        while context.is_restart and path.exists():
            part += 1
            path = first.with_stem(f"{first.stem}-{part}")
        self._file = create(path)
        self._writer = RecordingWriter(self._file, self.graph)
        self._journals = Journals(context.scratch)
        self._clock, self._flushed = context.clock, time.monotonic()

    def handle(self, message: Message, topic: str) -> Iterable[Message]:
        self._writer.write(topic, message, self._clock.now())
        return ()

    def end(self, message: End, topic: str) -> Iterable[Message]:
        return self.handle(message, topic)

    def idle(self) -> None:
        if time.monotonic() > self._flushed + FLUSH_EVERY_SECONDS:
            self._note_mutes()
            self._writer.flush()
            self._flushed = time.monotonic()

    def close(self) -> None:
        with self._file:
            self._note_mutes()
            self._writer.finish()

    def _note_mutes(self) -> None:
        for decoder, switch in self._journals.news():
            self._writer.write_mute(decoder, switch)
