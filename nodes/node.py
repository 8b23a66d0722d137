"""What a node is: settings as fields, messages in, messages out. It knows no socket."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from msgspec import Struct

from lipbus.models.base.errors import InputError
from lipbus.models.model import Model
from lipbus.protocol.clocks import Clock
from lipbus.protocol.messages import End, Message, Reply, Status


@dataclass
class Context:
    """What a node may know of the graph around it."""

    name: str
    inputs: dict[str, type[Message]]
    """What each of its input topics carries."""
    loaded_model: Model | None
    clock: Clock
    """Stamps capture times. On another host than `features`, it follows that host's clock."""
    live: bool
    folder: Path
    """What paths in settings are relative to."""
    scratch: Path
    """A private folder that outlives a restart of the node, but not the graph."""
    started_ns: int = 0
    """`time.monotonic_ns()` when the node first had all its subscribers, before any restart."""
    is_restart: bool = False
    kinds: dict[str, str] = field(default_factory=dict)
    """The kind of node that publishes each of its input topics."""
    is_read: bool = True
    """False while, in a live graph, no subscriber or onlooker takes the node's messages."""

    @property
    def model(self) -> Model:
        if self.loaded_model is None:
            raise InputError("the graph names no model")
        return self.loaded_model


class Node(Struct, kw_only=True, forbid_unknown_fields=True, dict=True):
    """Subclass this. Annotated fields are the settings that a graph file may give."""

    takes: ClassVar[tuple[type[Message], ...]] = ()
    """Built-in types of message, or subclasses of `Message` of your own."""
    gives: ClassVar[type[Message] | None] = None
    """Messages of any other type that it returns are seen only by onlookers."""
    needs_model: ClassVar[bool] = False
    burst: ClassVar[int] = 1
    """Up to this many messages that came together are handled in one go."""
    gathers: ClassVar[bool] = False
    """Whether what it yields may wait until it has finished, and be sent together."""

    def check(self, context: Context) -> None:
        """Raise `InputError` for settings that cannot work on this host. Starts nothing.

        Where processes are not forked, it is called again in the node's own.
        """

    def open(self, context: Context) -> None:
        """Get ready, in the node's own process."""

    def handle(self, message: Message, topic: str) -> Iterable[Message]:
        """Raising `InputError` counts the message as malformed, and the node goes on."""
        return ()

    def handle_burst(self, messages: Sequence[Message], topic: str) -> Iterable[Message] | None:
        """Several of one stream at once, where that is cheaper. None leaves them to `handle`."""
        return None

    def end(self, message: End, topic: str) -> Iterable[Message]:
        """A stream has ended on one input. Return what was held back, then the `End`."""
        return (message,) if self.gives else ()

    def holds(self, topic: str) -> bool:
        """Whether a lossless graph should leave this input unread for now."""
        return False

    def wants(self, topic: str) -> bool:
        """Whether a live graph should send it more than this input's ends. Some may still come."""
        return True

    def may_doze(self) -> bool:
        """Whether nothing is urgent, so that a live graph may hand it its messages in batches."""
        return False

    def answer(self, request: Message) -> Reply | None:
        """Act on a request from outside the graph, or raise `InputError`."""
        raise InputError("this node takes no requests")

    def amend_status(self, status: Status) -> None:
        """Fill in the fields that only this kind of node knows."""

    def idle(self) -> None:
        """Called between messages, and unless it `gathers`, ten times a second without any."""

    def has_work_left(self) -> bool:
        """Whether the node should stay, though its inputs have closed."""
        return False

    def close(self) -> None:
        """Let go of whatever `open` took."""


class Source(Node):
    """A node with no inputs."""

    @property
    def is_live(self) -> bool:
        """Whether the world sets its pace, so that it cannot wait for a slow graph."""
        return False

    @property
    def is_ready(self) -> bool:
        """False while `produce` is still opening its device."""
        return True

    @property
    def arrival_ns(self) -> int:
        """When the message that it has just yielded reached this host, on the monotonic clock."""
        return time.monotonic_ns()

    def produce(self, context: Context) -> Iterator[Message | None]:
        """Yield None several times a second while there is nothing to say, to show it is alive."""
        raise NotImplementedError
