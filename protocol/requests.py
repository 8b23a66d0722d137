"""Asking a running node or host one thing."""

from collections.abc import Callable
from contextlib import suppress

import zmq

from lipbus.protocol.codec import decode, encode
from lipbus.protocol.messages import Message, Reply
from lipbus.protocol.sockets import Endpoint, Sockets

CONNECT_SECONDS = 10
TELL_MS = 5
"""Long enough for a new link to come up on one host."""


class Asker:
    def __init__(self, sockets: Sockets, endpoint: Endpoint) -> None:
        self._socket = sockets.open(zmq.REQ)
        self._socket.req_relaxed = self._socket.req_correlate = self._socket.immediate = True
        sockets.connect(self._socket, endpoint)

    def ask(self, request: Message, seconds: float) -> Reply | None:
        """The reply, or None if none came in time."""
        self._socket.sndtimeo = round(min(seconds, CONNECT_SECONDS) * 1000)
        self._socket.rcvtimeo = round(seconds * 1000)
        try:
            self._socket.send(encode(request))
            reply = decode(self._socket.recv())
        except zmq.Again:
            return None
        return reply if isinstance(reply, Reply) else None

    def tell(self, request: Message) -> None:
        """Does not wait for the reply, and the request may be lost."""
        with suppress(zmq.ZMQError):
            self._socket.recv(zmq.NOBLOCK)  # The last reply, which would otherwise pile up.
        self._socket.sndtimeo = TELL_MS
        with suppress(zmq.Again):
            self._socket.send(encode(request))


class Answerer:
    def __init__(self, sockets: Sockets, endpoints: list[Endpoint]) -> None:
        self.socket = sockets.open(zmq.REP)
        sockets.bind(self.socket, endpoints)

    def answer(self, respond: Callable[[Message], Reply]) -> None:
        """Answer one request. Call it when `socket` is readable."""
        try:
            reply = respond(decode(self.socket.recv_multipart(zmq.NOBLOCK)[0]))
        except zmq.Again:
            return
        except ValueError as error:
            reply = Reply(error=str(error))
        self.socket.send(encode(reply))
