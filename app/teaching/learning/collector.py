"""The node that cuts each command out of the sound and the pictures, for the learner."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import zmq

from lipbus.models.base import ticks
from lipbus.models.training.data.takes import make_take
from lipbus.nodes.node import Context, Node
from lipbus.protocol.messages import End, Message, Picture, Sound, Words

MARGIN_SECONDS = 0.4
KEPT_NS = 12 * 10**9
"""How far back a live command may have begun."""
AHEAD_NS = 2 * 10**9
MOST_BYTES = 128 << 20
PICTURE_GAP_NS = 20_000_000
"""Pictures closer together than this are more than the grid can use."""
MOST_WAITING, LAST_MS = 200, 500


class Collector(Node):
    """It holds the last seconds in memory alone, and drops what the learner has no room for."""

    takes = (Sound, Picture, Words)
    needs_model = True

    learner: str
    """The ZeroMQ address of its socket."""

    def open(self, context: Context) -> None:
        self._context = context
        self._kept: deque[Sound | Picture] = deque()
        self._bytes, self._picture_ns = 0, 0
        self._waiting: deque[Words] = deque(maxlen=MOST_WAITING)
        self._reached: dict[type[Message], tuple[int, int]] = {Sound: (0, 0), Picture: (0, 0)}
        """Each stream's latest take and time."""
        self._zmq = zmq.Context()
        self._socket = self._zmq.socket(zmq.PUSH)
        self._socket.set_hwm(MOST_WAITING)
        self._socket.connect(self.learner)

    def handle(self, message: Message, topic: str) -> Iterable[Message]:
        if isinstance(message, Sound | Picture):
            self._keep(message)
            self._reached[type(message)] = message.take, message.time_ns
        elif isinstance(message, Words) and message.status == "final":
            self._waiting.append(message)
        self._catch_up()
        return ()

    def end(self, message: End, topic: str) -> Iterable[Message]:
        if (kind := self._context.inputs[topic]) in self._reached:
            self._reached[kind] = message.take + 1, 0
            self._catch_up()
        return ()

    def holds(self, topic: str) -> bool:
        """Files' sound would otherwise run far ahead of their pictures, and its words with it."""
        take, time_ns = self._reached[Picture]
        is_ahead = self._reached[Sound] > (take, time_ns + AHEAD_NS)
        return self._context.inputs[topic] is Sound and is_ahead

    def close(self) -> None:
        self._zmq.destroy(LAST_MS)

    def _catch_up(self) -> None:
        """A command's words may come before its last sound and pictures do."""
        while self._waiting:
            words = self._waiting[0]
            if min(self._reached.values()) < (words.take, (words.end + MARGIN_SECONDS) * 1e9):
                break
            self._hand_over(self._waiting.popleft())

    def _keep(self, piece: Sound | Picture) -> None:
        if isinstance(piece, Picture):
            if 0 < piece.time_ns - self._picture_ns < PICTURE_GAP_NS:
                return
            self._picture_ns = piece.time_ns
        self._kept.append(piece)
        self._bytes += _array(piece).nbytes
        # Files are read ahead of their words, so there only the size is bounded.
        while self._bytes > MOST_BYTES or (
            self._context.live and self._kept[0].time_ns < piece.time_ns - KEPT_NS
        ):
            self._bytes -= _array(self._kept.popleft()).nbytes

    def _hand_over(self, words: Words) -> None:
        own = [piece for piece in self._kept if piece.take == words.take]
        first, last = (words.start - MARGIN_SECONDS) * 1e9, (words.end + MARGIN_SECONDS) * 1e9
        pictures = [p for p in own if isinstance(p, Picture) and first <= p.time_ns <= last]
        if not pictures:
            return
        start, stop = pictures[0].time_ns, pictures[-1].time_ns
        frames = [ticks.Frame(each.time_ns - start, each.pixels) for each in pictures]
        parts = (_part(each, start, stop) for each in own if isinstance(each, Sound))
        sounds = [each for each in parts if len(each.samples)]
        if sounds:
            model = self._context.model
            take = make_take(sounds, frames, model.roi, model.area)
            with suppress(zmq.Again):
                self._socket.send_pyobj(replace(take, words=tuple(words.text.split())), zmq.NOBLOCK)


def _array(piece: Sound | Picture) -> Any:
    return piece.samples if isinstance(piece, Sound) else piece.pixels


def _part(sound: Sound, start_ns: int, stop_ns: int) -> ticks.Sound:
    """What of it lies between those times, counted from the first."""
    first, last = (max((t - sound.time_ns) * sound.rate // 10**9, 0) for t in (start_ns, stop_ns))
    time_ns = max(sound.time_ns - start_ns, 0)
    return ticks.Sound(time_ns, sound.samples[first:last], sound.rate)
