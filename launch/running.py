"""Finding the graphs that this user is running on this machine, and looking on without harm."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import msgspec
import zmq

from lipbus.launch.graph import LONG_WORK_SECONDS, Graph
from lipbus.launch.wiring import Wiring
from lipbus.models.base.errors import InputError
from lipbus.protocol.codec import STATUS_PREFIX, decode
from lipbus.protocol.messages import Message, SwitchGrammar
from lipbus.protocol.requests import Asker
from lipbus.protocol.sockets import Endpoint, Sockets

PREFIX = "lipbus-graph-"
LISTING = "listing.msgpack"
LONGEST_HOME_BYTES = 64
"""Leaves room for a graph's folder and a socket's name in the 103 bytes that macOS allows."""


class ListedNode(msgspec.Struct):
    name: str
    kind: str
    topic: str
    carries: str
    host: str
    tap: Endpoint
    control: Endpoint


class Listing(msgspec.Struct):
    pid: int
    nodes: list[ListedNode]


def home() -> Path:
    """Where each graph has its private folder, which holds its sockets."""
    usual = tempfile.gettempdirb()
    return Path(os.fsdecode(usual) if len(usual) <= LONGEST_HOME_BYTES else "/tmp")


def list_graph(graph: Graph, wiring: Wiring) -> Listing:
    nodes = [
        ListedNode(
            member.name,
            member.kind,
            member.topic if member.gives else "",
            member.carries,
            "" if wiring.is_here(member) else member.host,
            wiring.reach(member, "tap"),
            wiring.reach(member, "control"),
        )
        for member in graph.started()
    ]
    return Listing(os.getpid(), nodes)


def announce(listing: Listing, scratch: Path) -> None:
    (scratch / LISTING).write_bytes(msgspec.msgpack.encode(listing))


def is_running(listing: Listing) -> bool:
    try:
        os.kill(listing.pid, 0)
    except OSError:
        return False
    return True


def find_graph(pid: int | None = None) -> Listing:
    """The one running graph, or the one whose supervisor has the process id `pid`."""
    found: dict[int, Listing] = {}
    for folder in home().glob(PREFIX + "*"):
        with contextlib.suppress(OSError, msgspec.DecodeError):
            if folder.stat().st_uid == os.getuid():
                listing = msgspec.msgpack.decode((folder / LISTING).read_bytes(), type=Listing)
                found |= {listing.pid: listing} if is_running(listing) else {}
    if pid is None and len(found) > 1:
        raise InputError(f"several graphs are running; choose a --pid from {sorted(found)}")
    if not found or (pid is not None and pid not in found):
        raise InputError("no graph is running" + (f" as process {pid}" if pid else ""))
    return found[pid or min(found)]


def watch(
    nodes: Iterable[ListedNode], statuses_only: Collection[str] = ()
) -> Iterator[tuple[ListedNode, Message] | None]:
    """What the nodes publish, with their status; None after each tenth of a second without.

    From topics that carry a type in `statuses_only`, nothing else is even sent.
    """
    with Sockets() as sockets:
        poller, by_socket = zmq.Poller(), {}
        for node in nodes:
            socket = sockets.open(zmq.SUB)
            socket.subscribe(STATUS_PREFIX if node.carries in statuses_only else b"")
            sockets.connect(socket, node.tap)
            poller.register(socket, zmq.POLLIN)
            by_socket[socket] = node
        while True:
            readable = poller.poll(100)
            if not readable:
                yield None
            for socket, _ in readable:
                yield by_socket[socket], decode(socket.recv(), any_type=True)


def switch_grammar(listing: Listing, grammar: str) -> None:
    """Make every decoder of a running graph listen for other sentences from now on."""
    decoders = [node for node in listing.nodes if node.kind == "decoder"]
    if not decoders:
        raise InputError("the graph has no decoder")
    with Sockets() as sockets:
        for node in decoders:
            reply = Asker(sockets, node.control).ask(
                SwitchGrammar(grammar=grammar), LONG_WORK_SECONDS
            )
            if reply is None or reply.error:
                raise InputError(reply.error if reply else f"{node.name} does not answer")
