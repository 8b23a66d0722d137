"""The one run loop: a node, its sockets, and the rules for starting, waiting and ending."""

import contextlib
import threading
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import zmq

from lipbus.models.base.errors import InputError
from lipbus.nodes.node import Context, Node, Source
from lipbus.nodes.vitals import Vitals
from lipbus.protocol.codec import encode
from lipbus.protocol.messages import Close, End, Message, Reply, Status, type_name
from lipbus.protocol.requests import Answerer
from lipbus.protocol.sockets import Endpoint, Sockets
from lipbus.protocol.topics import WAIT_MS, Counts, Publisher, Subscriber, is_command


class StopRequested(BaseException):
    """Ends a loop whose `stop` has been set."""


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
    model_hash: str = ""
    """In a graph of several hosts, this one's model, which the far end of a link must share."""


class Loop:
    def __init__(
        self,
        node: Node,
        context: Context,
        links: Links,
        sockets: Sockets,
        vitals: Vitals,
        stop: threading.Event,
    ) -> None:
        self._node, self._context, self._links = node, context, links
        self._sockets, self._vitals, self._stop = sockets, vitals, stop
        self._counts = Counts()
        self._tap = sockets.open(zmq.PUB, queue=128)
        sockets.bind(self._tap, links.tap)
        self._control = Answerer(sockets, links.control)
        self._output = Publisher(
            sockets, links.output, links.subscribers, not context.live, self._beat, links.model_hash
        )
        self._published_types = {type_name(kind) for kind in (links.gives, End) if kind}
        self._inputs: list[Subscriber] = []
        self._unended: dict[tuple[str, str, int], None] = {}
        self._reported, self._published_then, self._delay_ns = time.monotonic(), 0, 0
        self._newest_ns = 0

    def run(self) -> None:
        vitals = self._vitals
        self._node.open(self._context)
        vitals.pulses += 1
        vitals.is_preparing = False
        try:
            # Subscribing only now passes readiness upstream: when a source has its subscribers,
            # so has every node below it.
            self._output.confirm()
            self._context.started_ns = vitals.started_ns = vitals.started_ns or time.monotonic_ns()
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
        self._vitals.is_ready |= source.is_ready
        try:
            for message in source.produce(self._context):
                self._vitals.is_ready |= source.is_ready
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
        self._vitals.gave_up = not self._vitals.is_ready

    def _consume(self) -> None:
        context, vitals = self._context, self._vitals
        self._inputs = [
            Subscriber(
                self._sockets,
                self._links.inputs[topic],
                context.name,
                topic,
                carries,
                not context.live,
                self._counts,
                self._links.model_hash,
            )
            for topic, carries in context.inputs.items()
        ]
        vitals.is_ready = True
        vitals.may_hold_commands = any(subscriber.carries_words for subscriber in self._inputs)
        while wanted := [subscriber for subscriber in self._inputs if not subscriber.closed]:
            if len(wanted) > 1 and not context.live:
                wanted = [s for s in wanted if not self._node.holds(s.topic)] or wanted
            self._read(wanted)
            message = None
            if waiting := [subscriber for subscriber in wanted if subscriber.queue]:
                first = min(waiting, key=lambda subscriber: subscriber.queue[0].arrival_ns)
                message = first.queue.popleft()
                self._take(message, first)
            self._node.idle()
            try:
                self._beat()
            except StopRequested:
                # What it made of a final just now has no reader left.
                is_late = is_command(message) and self._links.gives is not None
                vitals.may_hold_commands = is_late or any(s.holds_command() for s in self._inputs)
                raise
            finally:
                vitals.missed_words |= any(s.missed_words for s in self._inputs)
        with contextlib.suppress(StopRequested):
            while self._node.has_work_left():
                time.sleep(0.02)
                self._beat()
        vitals.may_hold_commands = False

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
            if type_name(type(message)) in self._published_types:
                self._tap.send(self._output.send(message))
                self._counts.published += 1
            else:
                self._tap.send(encode(message))
        if cause.arrival_ns:
            self._delay_ns = max(self._delay_ns, time.monotonic_ns() - cause.arrival_ns)

    def _respond(self, request: Message) -> Reply:
        self._vitals.is_preparing = True
        try:
            reply = self._node.answer(request)
        finally:
            self._vitals.pulses += 1
            self._vitals.is_preparing = False
        return reply or Reply()

    def _beat(self) -> None:
        self._vitals.pulses += 1
        if self._stop.is_set():
            raise StopRequested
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
        self._node.amend_status(status)
        self._vitals.failed = status.failed
        self._tap.send(encode(status))
        self._reported, self._published_then, self._delay_ns = now, published, 0
