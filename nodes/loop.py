"""The one run loop: a node, its sockets, and the rules for starting, waiting and ending."""

import contextlib
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

import zmq

from lipbus.models.base.errors import InputError
from lipbus.nodes.node import Context, Node, Source
from lipbus.protocol.codec import encode
from lipbus.protocol.messages import Close, End, Message, Reply, Status
from lipbus.protocol.requests import Answerer
from lipbus.protocol.sockets import Endpoint, Sockets
from lipbus.protocol.topics import WAIT_MS, Counts, Publisher, Subscriber


class StopRequested(BaseException):
    """Raised by a loop's `pulse` to end it."""


@dataclass
class Links:
    """Where a node's sockets go."""

    inputs: dict[str, Endpoint]
    gives: type[Message] | None
    output: list[Endpoint]
    subscribers: list[str]
    tap: list[Endpoint]
    """A copy of the output for onlookers, which drops frames rather than slow the node."""
    control: list[Endpoint]


class Loop:
    """`pulse` is called at least ten times a second for as long as the node is not hung."""

    def __init__(
        self,
        node: Node,
        context: Context,
        links: Links,
        sockets: Sockets,
        pulse: Callable[[], None],
    ) -> None:
        self._node, self._context, self._links = node, context, links
        self._sockets, self._pulse = sockets, pulse
        self._counts = Counts()
        self._tap = sockets.open(zmq.PUB, queue=128)
        sockets.bind(self._tap, links.tap)
        self._control = Answerer(sockets, links.control)
        self._output = Publisher(
            sockets, links.output, links.subscribers, not context.live, self._beat
        )
        self._inputs: list[Subscriber] = []
        self._unended: dict[tuple[str, str, int], None] = {}
        self._reported, self._published_then, self._delay_ns = time.monotonic(), 0, 0
        self._newest_ns = 0

    def run(self, on_ready: Callable[[], None]) -> None:
        self._node.open(self._context)
        try:
            # Subscribing only now passes readiness upstream: when a source has its subscribers,
            # so has every node below it.
            self._output.confirm()
            on_ready()
            if isinstance(self._node, Source):
                self._produce(self._node)
            else:
                self._consume()
        finally:
            self._node.close()
        self._report()
        self._output.close()
        for subscriber in self._inputs:
            subscriber.finish()

    def _produce(self, source: Source) -> None:
        last: Message | None = None
        try:
            for message in source.produce(self._context):
                self._beat()
                if message is not None:
                    last = message
                    self._publish([message], End(arrival_ns=time.monotonic_ns()))
        except StopRequested:
            if last is not None and not isinstance(last, End):
                with contextlib.suppress(StopRequested):
                    self._output.send(End(stream=last.stream, take=last.take))
                time.sleep(0.05)
            raise

    def _consume(self) -> None:
        context = self._context
        self._inputs = [
            Subscriber(
                self._sockets,
                self._links.inputs[topic],
                context.name,
                topic,
                carries,
                not context.live,
                self._counts,
            )
            for topic, carries in context.inputs.items()
        ]
        while wanted := [subscriber for subscriber in self._inputs if not subscriber.closed]:
            if len(wanted) > 1 and not context.live:
                wanted = [s for s in wanted if not self._node.holds(s.topic)] or wanted
            self._read(wanted)
            if waiting := [subscriber for subscriber in wanted if subscriber.queue]:
                first = min(waiting, key=lambda subscriber: subscriber.queue[0].arrival_ns)
                self._take(first.queue.popleft(), first)
            self._node.idle()
            self._beat()

    def _read(self, wanted: list[Subscriber]) -> None:
        has_work = any(subscriber.queue for subscriber in wanted)
        readers = [s for s in wanted if self._context.live or not s.queue]
        sockets: list[Any] = [
            self._control.socket,
            *(subscriber.socket for subscriber in readers),
        ]
        polled = zmq.zmq_poll([(s, zmq.POLLIN) for s in sockets], 0 if has_work else WAIT_MS)
        for socket, _ in polled:
            if socket is self._control.socket:
                self._control.answer(self._respond)
            else:
                readers[sockets.index(socket) - 1].read()

    def _take(self, message: Message, subscriber: Subscriber) -> None:
        key = (subscriber.topic, message.stream, message.take)
        if not self._context.live:  # Waiting for a held frame's partner is look-ahead, not delay.
            message.arrival_ns = self._newest_ns = max(message.arrival_ns, self._newest_ns)
        try:
            if isinstance(message, Close):
                subscriber.closed = True
                for topic, stream, take in list(self._unended):
                    if topic == subscriber.topic:
                        self._take(End(stream=stream, take=take), subscriber)
            elif isinstance(message, End):
                self._unended.pop(key, None)
                self._publish(self._node.end(message, subscriber.topic), message)
            else:
                self._publish(self._node.handle(message, subscriber.topic), message)
                self._unended[key] = None
        except InputError as error:
            self._counts.note("malformed", f"dropped a frame from {subscriber.topic}: {error}")

    def _publish(self, messages: Iterable[Message], cause: Message) -> None:
        for message in messages:
            if not message.stream and cause.stream:
                message.stream, message.take = cause.stream, cause.take
            message.arrival_ns = cause.arrival_ns
            if type(message) in (self._links.gives, End):
                self._tap.send(self._output.send(message))
                self._counts.published += 1
            else:
                self._tap.send(encode(message))
        if cause.arrival_ns:
            self._delay_ns = max(self._delay_ns, time.monotonic_ns() - cause.arrival_ns)

    def _respond(self, request: Message) -> Reply:
        self._node.answer(request)
        return Reply()

    def _beat(self) -> None:
        self._pulse()
        if time.monotonic() > self._reported + 1:
            self._report()

    def _report(self) -> None:
        now, published = time.monotonic(), self._counts.published
        status = Status(
            node=self._context.name,
            rate=(published - self._published_then) / max(now - self._reported, 1e-3),
            delay_ms=self._delay_ns / 1e6,
            **asdict(self._counts),
        )
        self._tap.send(encode(status))
        self._reported, self._published_then, self._delay_ns = now, published, 0
