"""The node around a stage of `lipbus.models`: one stage object a stream."""

from collections.abc import Iterable
from typing import Any, ClassVar, Protocol

from lipbus.models.base.errors import InputError
from lipbus.nodes.gaps import Holes
from lipbus.nodes.node import Context, Node
from lipbus.protocol.messages import End, Message

MAX_STREAMS = 4096


class Stage(Protocol):
    def push(self, tick: Any, /) -> Iterable[Any]: ...

    def flush(self) -> Iterable[Any]: ...


class StageNode(Node):
    """Ticks and messages share their field names, so a stage takes a message as it is."""

    gives: ClassVar[type[Message]]
    needs_model = True
    burst, gathers = 12, True

    def new_stage(self) -> Stage:
        raise NotImplementedError

    def to_message(self, tick: Any) -> Message:
        return self.gives(**tick._asdict())

    def to_messages(self, ticks: Iterable[Any], cause: Message) -> list[Message]:
        return [self.to_message(tick) for tick in ticks]

    def open(self, context: Context) -> None:
        self.context = context
        self.stages: dict[tuple[str, int], Any] = {}
        self._holes: dict[tuple[str, int], Holes] = {}

    def stage_for(self, message: Message) -> Any:
        key = (message.stream, message.take)
        if key not in self.stages:
            if len(self.stages) >= MAX_STREAMS:
                raise InputError(f"over the limit of {MAX_STREAMS} streams at once")
            self.stages[key] = self.new_stage()
            self._holes[key] = Holes(
                self.context.live, self.context.is_restart and message.time_ns > 0
            )
        return self.stages[key]

    def holes_in(self, message: Message) -> Holes:
        """Those of a stream that has a stage."""
        return self._holes[message.stream, message.take]

    def handle(self, message: Message, topic: str) -> Iterable[Message]:
        made = self.stage_for(message).push(message)
        self.holes_in(message).note(message)
        return self.to_messages(made, message)

    def end(self, message: End, topic: str) -> Iterable[Message]:
        key = (message.stream, message.take)
        if key not in self.stages:
            return [message]
        made = self.to_messages(self.stages.pop(key).flush(), message)
        del self._holes[key]
        return [*made, message]
