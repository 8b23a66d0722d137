"""The two ends of a topic.

A subscriber announces itself by subscribing to `READY` plus its name, right after subscribing to
everything. Subscriptions arrive in order, so a publisher that has seen the name knows that nothing
it sends from then on can miss that subscriber. `DONE` answers `Close` in the same way, and
`MODEL` tells a publisher on another host which model the subscriber runs.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import zmq

from lipbus.protocol.codec import STATUS_PREFIX, decode, encode, prefix_of
from lipbus.protocol.errors import MalformedFrameError, OtherModelError
from lipbus.protocol.messages import Close, End, Message, Picture, Words
from lipbus.protocol.sockets import Endpoint, Socket, Sockets

READY, DONE, MODEL = b"ready:", b"done:", b"model:"
WAIT_MS = 100
READABLE, MORE, EVENTS = int(zmq.POLLIN), int(zmq.SNDMORE), int(zmq.EVENTS)
ENDINGS = (prefix_of(End), prefix_of(Close))
"""What a subscriber still takes while it does without a topic's content."""
LIVE_QUEUE, PICTURE_QUEUE = 64, 32
"""Frames that a live subscriber keeps for each stream: two seconds of ticks, or one of pictures."""
LONGEST_QUEUE = 4096
LOSSLESS_QUEUE = 8
WORDS_QUEUE = 50_000
"""Over an hour of partials, so that finals can wait for a node that is acting on an earlier one."""
RETURN_SECONDS = 3.0
"""How long a closing publisher waits for a subscriber that has gone without saying `DONE`."""

log = logging.getLogger("lipbus")


@dataclass
class Counts:
    received: int = 0
    published: int = 0
    malformed: int = 0
    lost: int = 0
    dropped: int = 0

    def note(self, what: str, why: str, more: int = 1) -> None:
        """Count a fault, and log it ever more rarely so that a flood cannot fill the disk."""
        before = getattr(self, what)
        setattr(self, what, before + more)
        if (before + more).bit_length() > before.bit_length():
            log.warning("%s (frames %s so far: %d)", why, what, before + more)


def _is_readable(socket: Socket) -> bool:
    return bool(int(socket.get(EVENTS)) & READABLE)


def _wants_content(subscriptions: Iterable[bytes]) -> bool:
    return not all(
        each.startswith((READY, DONE, STATUS_PREFIX, *ENDINGS)) for each in subscriptions
    )


class Tap:
    """A copy of a node's output for onlookers, which drops frames rather than slow the node."""

    def __init__(self, sockets: Sockets, endpoints: list[Endpoint]) -> None:
        socket = self._socket = sockets.open(zmq.XPUB, queue=128)
        sockets.bind(socket, endpoints)
        self._subscriptions: set[bytes] = set()
        self.send = socket.send

    def is_read(self) -> bool:
        """Whether anyone takes more than its statuses."""
        while _is_readable(self._socket):
            change = self._socket.recv()
            if change[:1] == b"\x01":
                self._subscriptions.add(change[1:])
            else:
                self._subscriptions.discard(change[1:])
        return _wants_content(self._subscriptions)


class Publisher:
    """Lossless, it waits for its slowest subscriber. Otherwise it never waits once started.

    `waiting` is called ten times a second during any wait, and may raise to end it.
    """

    def __init__(
        self,
        sockets: Sockets,
        endpoints: list[Endpoint],
        subscribers: Iterable[str],
        lossless: bool,
        waiting: Callable[[], None],
        model_hash: str = "",
    ) -> None:
        queue = LOSSLESS_QUEUE if lossless else 256
        self._socket = sockets.open(zmq.XPUB, queue, watch_link=not lossless)
        self._socket.xpub_nodrop, self._socket.sndtimeo = lossless, WAIT_MS
        sockets.bind(self._socket, endpoints)
        self._names = {name.encode() for name in subscribers}
        self._subscriptions: set[bytes] = set()
        self._lossless, self._waiting = lossless, waiting
        self._sequence, self._model_hash, self._is_midway = 0, model_hash, False

    def missing(self, token: bytes = READY, wait_ms: int = 0) -> list[str]:
        """The subscribers that have not given `token`."""
        if wait_ms:
            self._socket.poll(wait_ms)
        while _is_readable(self._socket):
            change = self._socket.recv()
            if change.startswith(b"\x01" + MODEL):
                its_hash = change[1 + len(MODEL) :].decode(errors="replace")
                if self._model_hash not in ("", its_hash):
                    raise OtherModelError("a subscriber's host", its_hash, self._model_hash)
            elif change[:1] == b"\x01":
                self._subscriptions.add(change[1:])
            elif not change[1:].startswith(DONE):  # Leaving straight after it does not undo it.
                self._subscriptions.discard(change[1:])
        return sorted(n.decode() for n in self._names if token + n not in self._subscriptions)

    def is_read(self) -> bool:
        """Whether any subscriber takes more than its endings."""
        self.missing()
        return _wants_content(self._subscriptions)

    def confirm(self) -> None:
        """Wait until every subscriber is there."""
        complain = time.monotonic() + 5
        missing = self.missing()
        while missing:
            self._waiting()
            if time.monotonic() > complain:
                log.warning("waiting for %s", ", ".join(missing))
                complain += 60
            missing = self.missing(wait_ms=WAIT_MS)

    def send(self, message: Message, has_more: bool = False) -> bytes:
        """If it `has_more`, it leaves with the next, as parts of one ZeroMQ message."""
        message.sequence = self._sequence
        self._sequence += 1
        frame = encode(message)
        if self._lossless:
            self.confirm()
        elif self._model_hash and not self._is_midway:
            self.missing()  # A host may have come back with another model.
        self._is_midway = has_more
        while not self._offer(frame, MORE if has_more else 0):
            self._waiting()
        return frame

    def close(self) -> None:
        """Say `Close` until every subscriber has finished: leaving would lose their queues."""
        frame = encode(Close(sequence=self._sequence))
        give_up = dict.fromkeys(self.missing(DONE), time.monotonic() + RETURN_SECONDS)
        while give_up:
            self._offer(frame)
            self._waiting()
            unfinished, gone = self.missing(DONE, WAIT_MS), self.missing()
            now = time.monotonic()
            give_up = {
                name: limit if name in gone else now + RETURN_SECONDS
                for name, limit in give_up.items()
                if name in unfinished and now < limit
            }

    def _offer(self, frame: bytes, flags: int = 0) -> bool:
        try:
            self._socket.send(frame, flags)
        except zmq.Again:
            return False
        return True


def is_command(message: Message | None) -> bool:
    return isinstance(message, Words) and message.status == "final"


def _is_kept(message: Message) -> bool:
    return isinstance(message, End) or (isinstance(message, Words) and message.status != "partial")


def _mark(message: Message) -> object:
    return type(message), message.arrival_ns, message.stream, message.take


class Subscriber:
    """Hands over a topic's well-formed frames. On a live topic it keeps only the newest.

    It keeps every `End`, final and rejection, and sets `missed_words` if one may have been lost.
    """

    def __init__(
        self,
        sockets: Sockets,
        endpoint: Endpoint,
        name: str,
        topic: str,
        carries: type[Message],
        lossless: bool,
        counts: Counts,
        model_hash: str = "",
    ) -> None:
        self.carries_words, self.missed_words = issubclass(carries, Words), False
        carries_pictures = issubclass(carries, Picture)
        self._kept = PICTURE_QUEUE if carries_pictures else LIVE_QUEUE
        queue = WORDS_QUEUE if self.carries_words else 256 if carries_pictures else LONGEST_QUEUE
        queue = LOSSLESS_QUEUE if lossless else queue
        self.socket = sockets.open(zmq.SUB, queue, watch_link=not lossless)
        self.socket.subscribe(b"")
        if model_hash:
            self.socket.subscribe(MODEL + model_hash.encode())
        self.socket.subscribe(READY + name.encode())
        sockets.connect(self.socket, endpoint)
        self.topic, self.closed = topic, False
        self.queue: deque[Message] = deque()
        self._name, self._counts, self._lossless = name, counts, lossless
        self._kinds = (carries, End, Close)
        self._is_remote = endpoint.address.startswith("tcp")
        self._expected: int | None = None
        self._streams: set[str] = set()
        self._is_wanted = self._is_counting = True

    def read(self) -> None:
        """Move what has arrived into `queue`. Call it when `socket` is readable."""
        now_ns = time.monotonic_ns()
        for _ in range(LOSSLESS_QUEUE if self._lossless else 2 * LONGEST_QUEUE):
            self._admit(self.socket.recv(), now_ns)
            if len(self.queue) > self._kept and not self._lossless:
                self._drop_oldest()
            if not _is_readable(self.socket):
                return

    def take(self, most: int) -> list[Message]:
        """The next frame, and those of its stream that were set off with it."""
        queue = self.queue
        first = queue.popleft()
        burst, mark = [first], _mark(first)
        while queue and len(burst) < most and _mark(queue[0]) == mark:
            burst.append(queue.popleft())
        return burst

    def want(self, is_wanted: bool) -> None:
        """While a topic of lipbus's own is not wanted, its publisher sends only its endings."""
        if is_wanted == self._is_wanted:
            return
        self._is_wanted, self._is_counting, self._expected = is_wanted, False, None
        if is_wanted:
            self.socket.subscribe(b"")
        for prefix in ENDINGS:
            (self.socket.unsubscribe if is_wanted else self.socket.subscribe)(prefix)
        if not is_wanted:
            self.socket.unsubscribe(b"")

    def holds_command(self) -> bool:
        """Whether a final has arrived and has not been taken from `queue`."""
        while self.carries_words and not self.closed and self.socket.poll(0):
            self.read()
        return any(map(is_command, self.queue))

    def _drop_oldest(self) -> None:
        if len(self.queue) <= min(self._kept * len(self._streams), LONGEST_QUEUE):
            return
        spare = next((i for i, old in enumerate(self.queue) if not _is_kept(old)), None)
        if spare is not None or len(self.queue) > WORDS_QUEUE:
            self.missed_words |= is_command(self.queue[spare or 0])
            del self.queue[spare or 0]
            self._counts.note("dropped", f"fell behind on {self.topic}")

    def _admit(self, frame: bytes, now_ns: int) -> None:
        try:
            message = decode(frame, self._kinds[0])
            if not isinstance(message, self._kinds):
                raise MalformedFrameError(f"the topic does not carry {type(message).__name__}")
        except MalformedFrameError as error:
            self._counts.note("malformed", f"dropped a frame from {self.topic}: {error}")
            return
        if self._expected is not None and message.sequence > self._expected:
            gap = message.sequence - self._expected
            self._counts.note("lost", f"a gap in {self.topic}", gap)
            self.missed_words |= self.carries_words
        is_content = not isinstance(message, (End, Close))
        # After a time without the content, its first frame starts the count afresh.
        self._is_counting |= is_content and self._is_wanted
        if self._is_counting:
            self._expected = message.sequence + 1
        if not is_content:
            self._streams.discard(message.stream)
        elif len(self._streams) < LONGEST_QUEUE:
            self._streams.add(message.stream)
        if self._is_remote or not message.arrival_ns:
            message.arrival_ns = now_ns
        self._counts.received += not isinstance(message, Close)
        self.queue.append(message)

    def finish(self) -> None:
        """Let the publisher exit."""
        self.socket.linger = 1000
        self.socket.subscribe(DONE + self._name.encode())
