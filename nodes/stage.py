"""The node around a stage of `lipbus.models`: one stage object a stream."""

from collections.abc import Iterable
from typing import Any, ClassVar, Protocol

from lipbus.models.base.errors import InputError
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

    def new_stage(self) -> Stage:
        raise NotImplementedError

    def to_message(self, tick: Any) -> Message:
        return self.gives(**tick._asdict())

    def open(self, context: Context) -> None:
        self.context = context
        self.stages: dict[tuple[str, int], Any] = {}

    def stage_for(self, message: Message) -> Any:
        key = (message.stream, message.take)
        if key not in self.stages:
            if len(self.stages) >= MAX_STREAMS:
                raise InputError(f"over the limit of {MAX_STREAMS} streams at once")
            self.stages[key] = self.new_stage()
        return self.stages[key]

    def handle(self, message: Message, topic: str) -> Iterable[Message]:
        return map(self.to_message, self.stage_for(message).push(message))

    def end(self, message: End, topic: str) -> Iterable[Message]:
        stage = self.stages.pop((message.stream, message.take), None)
        return [*map(self.to_message, stage.flush() if stage else ()), message]
