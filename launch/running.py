"""Finding the graphs that this user is running on this machine, and looking on without harm."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import zmq

from lipbus.launch.graph import LONG_WORK_SECONDS, Graph
from lipbus.launch.wiring import Wiring
from lipbus.models.base.errors import InputError
from lipbus.protocol.codec import STATUS_PREFIX, decode
from lipbus.protocol.messages import GrammarQuery, Message, Mute, Reply, SwitchGrammar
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
    _ask_decoders(listing, SwitchGrammar(grammar=grammar))


def mute(listing: Listing, is_muted: bool = True) -> None:
    """Mute or unmute every decoder, for what is said from now on. Each `Status` shows it."""
    _ask_decoders(listing, Mute(muted=is_muted))


def grammars(listing: Listing, seconds: float = LONG_WORK_SECONDS) -> dict[str, Reply]:
    """By each decoder's name, its `grammar` and its `wake` phrase."""
    return _ask_decoders(listing, GrammarQuery(), seconds)


def _ask_decoders(
    listing: Listing, request: Message, seconds: float = LONG_WORK_SECONDS
) -> dict[str, Reply]:
    """All at once, so that one that is down does not keep the others from being muted."""
    decoders = [node for node in listing.nodes if node.kind == "decoder"]
    if not decoders:
        raise InputError("the graph has no decoder")

    def ask(node: ListedNode) -> Reply:
        with Sockets() as sockets:
            reply = Asker(sockets, node.control).ask(request, seconds)
        return reply or Reply(error=f"{node.name} does not answer")

    with ThreadPoolExecutor(32) as threads:
        replies = list(threads.map(ask, decoders))
    for reply in replies:
        if reply.error:
            raise InputError(reply.error)
    return {node.name: reply for node, reply in zip(decoders, replies, strict=True)}
