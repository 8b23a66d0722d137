"""ZeroMQ sockets with lipbus's settings. Only a holder of the graph's key gets in."""

import os
from pathlib import Path
from typing import NamedTuple

import zmq

from lipbus.protocol.codec import MAX_FRAME_BYTES

Socket = zmq.Socket[bytes]
CUT_LINK_MS = 3500


class Endpoint(NamedTuple):
    address: str
    secret: bytes | None = None
    """The graph's CURVE key, for a link that is encrypted."""


def new_key() -> bytes:
    """A CURVE secret key, in Z85."""
    return zmq.curve_keypair()[1]


def read_key(path: Path) -> bytes:
    secret = path.read_bytes().strip()
    try:
        zmq.curve_public(secret)
    except (ValueError, zmq.ZMQError):
        raise ValueError(f"{path} is not a key made by `lipbus keys`") from None
    return secret


def _unusable(doing: str, address: str, error: zmq.ZMQError) -> OSError:
    problem = os.strerror(error.errno or 0)
    if len(os.fsencode(address.removeprefix("ipc://"))) > zmq.IPC_PATH_MAX_LEN:
        problem = f"its path is over the system's limit of {zmq.IPC_PATH_MAX_LEN} bytes"
    return OSError(f"cannot {doing} {address}: {problem}")


class Sockets:
    """Opens one process's sockets, and closes them all at the end."""

    def __init__(self) -> None:
        self._context: zmq.Context[Socket] = zmq.Context()
        self._open: list[Socket] = []
        self._guard: zmq.auth.thread.ThreadAuthenticator | None = None
        self._public = b""

    def open(self, kind: int, queue: int = 64, watch_link: bool = True) -> Socket:
        """`watch_link` gives up a TCP link that is cut, with what it held, and connects anew."""
        socket = self._context.socket(kind)
        socket.hwm, socket.linger, socket.connect_timeout = queue, 0, 1000
        socket.reconnect_ivl = 25
        # ZeroMQ hangs up for good on a frame over this size, so the codec's limit comes first.
        socket.maxmsgsize = 4 * MAX_FRAME_BYTES
        if watch_link:
            # Not ZeroMQ's heartbeats: they time out behind a full queue, and libzmq then aborts
            # the process (https://github.com/zeromq/libzmq/issues/3937).
            socket.tcp_keepalive = socket.tcp_keepalive_idle = socket.tcp_keepalive_intvl = 1
            socket.tcp_keepalive_cnt, socket.tcp_maxrt = 3, CUT_LINK_MS
        self._open.append(socket)
        return socket

    def bind(self, socket: Socket, endpoints: list[Endpoint]) -> None:
        # Each address keeps the security that the socket had when it was bound.
        for address, secret in sorted(endpoints, key=lambda endpoint: bool(endpoint.secret)):
            if secret:
                self._admit_only(zmq.curve_public(secret))
                socket.curve_secretkey, socket.curve_server = secret, True
            try:
                socket.bind(address)
            except zmq.ZMQError as error:
                raise _unusable("listen on", address, error) from None

    def connect(self, socket: Socket, endpoint: Endpoint) -> None:
        if endpoint.secret:
            socket.curve_secretkey = endpoint.secret
            socket.curve_publickey = socket.curve_serverkey = zmq.curve_public(endpoint.secret)
        try:
            socket.connect(endpoint.address)
        except zmq.ZMQError as error:
            raise _unusable("connect to", endpoint.address, error) from None

    def callback(self, domain: str, public: bytes) -> bool:
        """ZeroMQ's authenticator asks this whether to admit a client."""
        return public == self._public

    def _admit_only(self, public: bytes) -> None:
        import zmq.auth.thread  # It brings in asyncio, which a one-machine graph can do without.

        self._public = public
        if self._guard is None:
            self._guard = zmq.auth.thread.ThreadAuthenticator(self._context)
            self._guard.start()
            self._guard.configure_curve_callback(credentials_provider=self)

    def close(self) -> None:
        for socket in self._open:
            socket.close()
        if self._guard is not None:
            self._guard.stop()
        self._context.term()

    def __enter__(self) -> "Sockets":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
