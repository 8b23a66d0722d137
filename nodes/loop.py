"""The one run loop: a node, its sockets, and the rules for starting, waiting and ending."""

import contextlib
import math
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import zmq

from lipbus.models.base.errors import InputError
from lipbus.nodes.node import Context, Node, Source
from lipbus.nodes.outbox import Outbox
from lipbus.nodes.vitals import Vitals
from lipbus.protocol.codec import encode
from lipbus.protocol.messages import Close, End, Message, Reply, Status
from lipbus.protocol.requests import Answerer
from lipbus.protocol.sockets import Endpoint, Sockets
from lipbus.protocol.topics import READABLE, WAIT_MS, Counts, Publisher, Subscriber, Tap, is_command

POLL_SECONDS = 0.005
"""With frames in hand, the sockets are looked at no more often than this."""
DOZE_MS = 300
"""Waking costs more than a calm tick does. A doze is over before the shortest command could be."""
READERS_SECONDS = 0.5
"""How often a live node finds out whether it has readers."""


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
    external: list[str] = field(default_factory=list)
    """The inputs from other programs, whose frames may begin anyhow."""
    is_private: bool = False
    """Only lipbus reads the output, so frames may go as the parts of one ZeroMQ message."""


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
        self._tap = Tap(sockets, links.tap)
        self._control = Answerer(sockets, links.control)
        self._output = Publisher(
            sockets, links.output, links.subscribers, not context.live, self._beat, links.model_hash
        )
        self._outbox = Outbox(
            self._output, self._tap, links.gives, context.live and links.is_private
        )
        self._inputs: list[Subscriber] = []
        self._unended: dict[tuple[str, str, int], None] = {}
        self._reported, self._published_then, self._delay_ns = time.monotonic(), 0, 0
        self._newest_ns, self._polled = 0, 0.0
        # A stage does nothing when idle, and should sleep through the gaps between its bursts.
        self._wait_ms = DOZE_MS + WAIT_MS // 2 if node.gathers else WAIT_MS
        self._readers_due = math.inf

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
            self._readers_due = 0 if self._context.live else math.inf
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
                    cause = End(arrival_ns=source.arrival_ns)
                    self._publish([message], cause)
                    self._note_delay(cause)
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
            if context.live:
                for each in wanted:
                    each.want(self._node.wants(each.topic) or each.topic in self._links.external)
            elif len(wanted) > 1:
                wanted = [s for s in wanted if not self._node.holds(s.topic)] or wanted
            if context.live and not any(s.queue for s in wanted) and self._node.may_doze():
                self._doze(wanted)
            else:
                self._read(wanted)
            message = None
            if waiting := [subscriber for subscriber in wanted if subscriber.queue]:
                first = min(waiting, key=lambda subscriber: subscriber.queue[0].arrival_ns)
                burst = first.take(self._node.burst)
                message = burst[-1]
                self._take(burst, first)
            self._counts.published += self._outbox.send()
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
        if has_work and time.monotonic() < self._polled + POLL_SECONDS:
            return
        readers: dict[Any, Subscriber] = {
            s.socket: s for s in wanted if self._context.live or not s.queue
        }
        sockets = [(socket, READABLE) for socket in (self._control.socket, *readers)]
        polled = zmq.zmq_poll(sockets, 0 if has_work else self._wait_ms)
        self._polled = time.monotonic()
        for socket, _ in polled:
            if socket is self._control.socket:
                self._control.answer(self._respond)
            else:
                readers[socket].read()

    def _doze(self, wanted: list[Subscriber]) -> None:
        """Then take all that has come, in order of capture."""
        self._control.socket.poll(DOZE_MS)
        self._read(wanted)
        woke_ns = time.monotonic_ns()
        while waiting := [each for each in wanted if each.queue and not each.closed]:
            first = min(waiting, key=lambda each: (each.queue[0].take, each.queue[0].time_ns))
            message = first.queue.popleft()
            message.arrival_ns = min(message.arrival_ns + DOZE_MS * 10**6, woke_ns)
            self._take([message], first)
        for message in self._outbox.messages:
            message.arrival_ns = self._outbox.messages[-1].arrival_ns

    def _take(self, burst: list[Message], subscriber: Subscriber) -> None:
        first, topic = burst[0], subscriber.topic
        key = (topic, first.stream, first.take)
        if not self._context.live:  # Waiting for a held frame's partner is look-ahead, not delay.
            first.arrival_ns = self._newest_ns = max(first.arrival_ns, self._newest_ns)
        if isinstance(first, Close):
            subscriber.closed = True
            for _, stream, take in [each for each in self._unended if each[0] == topic]:
                self._take([End(stream=stream, take=take)], subscriber)
        elif isinstance(first, End):
            self._unended.pop(key, None)
            self._publish(self._handled(burst, topic), first)
        else:
            made = self._node.handle_burst(burst, topic) if len(burst) > 1 else None
            if made is None:
                made = self._handled(burst, topic)
            else:
                self._unended[key] = None
            self._publish(made, first)
            self._note_delay(first)

    def _handled(self, burst: list[Message], topic: str) -> Iterator[Message]:
        for message in burst:
            try:
                if isinstance(message, End):
                    yield from self._node.end(message, topic)
                else:
                    yield from self._node.handle(message, topic)
                    self._unended[topic, message.stream, message.take] = None
            except InputError as error:
                self._counts.note("malformed", f"dropped a frame from {topic}: {error}")

    def _publish(self, messages: Iterable[Message], cause: Message) -> None:
        for message in messages:
            if not message.stream and cause.stream:
                message.stream, message.take = cause.stream, cause.take
            message.arrival_ns = cause.arrival_ns
            self._outbox.messages.append(message)
            if not (self._node.gathers and self._inputs):
                self._counts.published += self._outbox.send()

    def _note_delay(self, cause: Message) -> None:
        now_ns = time.monotonic_ns()
        self._delay_ns = max(self._delay_ns, now_ns - cause.arrival_ns)
        self._vitals.note_lag((now_ns - cause.arrival_ns) / 1e9, now_ns / 1e9)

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
        now = time.monotonic()
        if now > self._readers_due:
            self._readers_due = now + READERS_SECONDS
            self._outbox.find_readers()
            self._context.is_read = self._outbox.is_read
        if now > self._reported + 1:
            self._report()

    def _report(self) -> None:
        now, published = time.monotonic(), self._counts.published
        status = Status(
            node=self._context.name,
            rate=(published - self._published_then) / max(now - self._reported, 1e-3),
            delay_ms=self._delay_ns / 1e6,
            unread=bool(self._links.gives) and not self._context.is_read,
            **vars(self._counts),
        )
        self._node.amend_status(status)
        self._vitals.failed = status.failed
        self._tap.send(encode(status))
        self._reported, self._published_then, self._delay_ns = now, published, 0
