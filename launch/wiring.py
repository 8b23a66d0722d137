"""Which address each socket of a graph has, as seen from one host."""

import ipaddress
import socket
from pathlib import Path

from lipbus.launch.graph import CONSOLE, Graph, Member
from lipbus.launch.kinds import External
from lipbus.models.base.errors import InputError
from lipbus.nodes.decoder import Decoder
from lipbus.nodes.features import FeaturesNode
from lipbus.nodes.loop import Links
from lipbus.protocol.sockets import Endpoint, read_key

CHANNELS = ("output", "tap", "control")


class Wiring:
    """Links inside a host are files in a private folder. With `host` None, that is all of them."""

    def __init__(self, graph: Graph, host: str | None, scratch: Path, secret: bytes | None) -> None:
        self._graph, self._host, self._scratch, self._secret = graph, host, scratch, secret
        if graph.key and not secret and (host or any(m.address for m in graph.members.values())):
            if not (graph.folder / graph.key).exists():
                raise InputError(
                    f"the key {graph.folder / graph.key} is missing; make it with `lipbus keys "
                    "GRAPH` on one host, and copy it to the others"
                )
            try:
                self._secret = read_key(graph.folder / graph.key)
            except ValueError as error:
                raise InputError(str(error)) from None

    def is_here(self, member: Member) -> bool:
        return self._host is None or member.host == self._host

    def reach(self, member: Member, channel: str) -> Endpoint:
        if isinstance(member.node, External):
            return self._secured(member.address)
        if self.is_here(member):
            number = list(self._graph.members).index(member.name)
            return Endpoint(f"ipc://{self._scratch}/{number}.{channel}")
        return self._over_network(member, channel)

    def links(self, member: Member, model_hash: str) -> Links:
        graph = self._graph
        ends = {channel: [self.reach(member, channel)] for channel in CHANNELS}
        if self._host is not None:
            for channel, endpoints in ends.items():
                endpoints.append(self._over_network(member, channel))
        if member.address:
            ends["output"].append(self._secured(member.address))
        subscribers = [reader.name for reader in graph.readers(member)]
        return Links(
            inputs={t: self.reach(graph.publishers[t], "output") for t in member.inputs},
            gives=member.gives,
            subscribers=subscribers + [CONSOLE] * (member in graph.printed()),
            model_hash=model_hash,
            is_private=not member.address,
            external=[t for t in member.inputs if isinstance(graph.publishers[t].node, External)],
            **ends,
        )

    def own_clock(self) -> list[Endpoint]:
        return [] if self._host is None else [self._port(self._host, 0)]

    def other_clocks(self) -> dict[str, Endpoint]:
        """Of the other hosts that have nodes."""
        elsewhere = (member.host for member in self._graph.started() if not self.is_here(member))
        return {host: self._port(host, 0) for host in elsewhere}

    def followed_clock(self, member: Member) -> Endpoint | None:
        """A camera and a microphone must agree on the time, so both ask the joining host.

        So does a decoder, to know which of the speech on its way came before a mute.
        """
        is_decoder = isinstance(member.node, Decoder)
        for other in self._graph.above(member) if is_decoder else self._graph.readers(member):
            if isinstance(other.node, FeaturesNode) and not self.is_here(other):
                return self._port(other.host, 0)
        return None

    def _over_network(self, member: Member, channel: str) -> Endpoint:
        neighbours = [m.name for m in self._graph.members.values() if m.host == member.host]
        offset = 1 + len(CHANNELS) * neighbours.index(member.name) + CHANNELS.index(channel)
        return self._port(member.host, offset)

    def _port(self, name: str, offset: int) -> Endpoint:
        host = self._graph.hosts[name]
        return self._secured(f"tcp://{host.address}:{host.port + offset}")

    def _secured(self, address: str) -> Endpoint:
        if not address.startswith("tcp://"):
            return Endpoint(address)
        name, _, port = address.removeprefix("tcp://").rpartition(":")
        try:
            number = socket.gethostbyname(name.strip())
        except (OSError, UnicodeError):
            raise InputError(f"cannot find the IPv4 address of the host {name!r}") from None
        if not self._secret and not ipaddress.ip_address(number).is_loopback:
            raise InputError(
                f'links to {name} leave this machine, so the graph needs `key = "FILE"`; '
                "`lipbus keys GRAPH` then makes that file"
            )
        return Endpoint(f"tcp://{number}:{port}", self._secret)
