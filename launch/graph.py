"""A graph file: nodes, their settings, the topics between them and the hosts they run on."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field, structs

from lipbus.launch.kinds import OTHERS, STAGES, External, node_class
from lipbus.models.base.errors import InputError
from lipbus.models.base.settings import Table, convert, read_table, tidy, tidy_keys, unknown
from lipbus.nodes.features import FeaturesNode
from lipbus.nodes.node import Node, Source
from lipbus.protocol.messages import BUILT_IN_TYPES, TOPIC_TYPES, Message, Words, type_name

SHIPPED = Path(__file__).with_name("graphs")
MAX_NODES = 1000
HANG_SECONDS = 5.0
LONG_WORK_SECONDS = 300.0
"""How long a node may take to start, to answer a request, or to act on a command."""
Seconds = Annotated[float, Meta(ge=1)]
CONSOLE = "console"
"""The name under which the supervisor subscribes to the words that it prints."""


class Host(Struct):
    address: str
    port: Annotated[int, Meta(ge=1024, le=60000)] = 7400
    """The first of the host's ports: one for its clock, then three for each of its nodes."""


class Place(Struct):
    """The part of a node's table that is not its own settings."""

    kind: str = ""
    inputs: list[str] | str = field(default_factory=list)
    topic: str = ""
    host: str = ""
    address: str = ""
    """A ZeroMQ address for the topic, for a node in another language to publish or read at."""
    gives: str = ""
    """What the topic of an external node or a player carries."""
    hang_seconds: Seconds | None = None


class Top(Struct):
    nodes: dict[str, Any]
    hosts: dict[str, Any] = field(default_factory=dict)
    model: str | None = None
    key: str | None = None
    live: bool | None = None
    """Whether to drop frames rather than wait for a slow node. The default is so with a device."""
    hang_seconds: Seconds | None = None


@dataclass
class Member:
    """A node and its place in the graph."""

    name: str
    node: Node
    kind: str
    inputs: list[str]
    topic: str
    gives: type[Message] | None
    host: str
    address: str
    hang_seconds: float

    @property
    def carries(self) -> str:
        """The `type` of its topic's frames."""
        return type_name(self.gives) if self.gives else ""


class Graph:
    """`problems` lists what is wrong with single nodes and hosts; `check` looks at the whole."""

    def __init__(self, table: Table, folder: Path) -> None:
        self.table, self.folder = table, folder
        top = convert(table, Top)
        if not 0 < len(top.nodes) <= MAX_NODES:
            raise InputError(f"a graph needs from 1 to {MAX_NODES} nodes")
        self.model, self.key, self._hang_seconds = top.model, top.key, top.hang_seconds
        self.hosts: dict[str, Host] = {}
        self.members: dict[str, Member] = {}
        self.problems: list[str] = []
        self._named_types: dict[str, str] = {}
        for name, settings in tidy_keys(top.hosts).items():
            try:
                self.hosts[name] = convert(settings, Host)
            except InputError as error:
                self.problems.append(f"host {name}: {error}")
        for name, settings in tidy_keys(top.nodes).items():
            try:
                self.members[name] = self._member(name, tidy_keys(settings))
            except InputError as error:
                self.problems.append(f"node {name}: {error}")
        self._find_named_types()
        self.publishers = {member.topic: member for member in self.members.values() if member.gives}
        nodes = [member.node for member in self.members.values()]
        has_device = any(isinstance(node, Source) and node.is_live for node in nodes)
        self.live = has_device if top.live is None else top.live
        pairs = {n: m.node for n, m in self.members.items() if isinstance(m.node, FeaturesNode)}
        for name, pair in pairs.items():
            pair.stream = pair.stream or (name if len(pairs) > 1 else "")

    def _member(self, name: str, table: Table) -> Member:
        if not re.fullmatch(r"\w[\w .-]{0,63}", name) or name == CONSOLE:
            raise InputError(f"a name is up to 64 letters, digits and dashes, and not {CONSOLE!r}")
        placing = [field.name for field in structs.fields(Place)]
        place = convert({key: table.pop(key) for key in placing if key in table}, Place)
        kind = place.kind or name
        node = convert(table, node_class(kind, self.folder), placing)
        if place.gives and node.gives:
            raise InputError("`gives` is only for external nodes and players")
        if place.gives:
            self._named_types[name] = tidy(place.gives)
        is_users = tidy(kind) not in STAGES | OTHERS
        acts = is_users and any(k is Words or k not in TOPIC_TYPES.values() for k in node.takes)
        usual_seconds = LONG_WORK_SECONDS if acts else HANG_SECONDS
        inputs = [place.inputs] if isinstance(place.inputs, str) else place.inputs
        return Member(
            name=name,
            node=node,
            kind=kind.strip() if ":" in kind else tidy(kind),
            inputs=list(dict.fromkeys(map(tidy, inputs))),
            topic=tidy(place.topic) or name,
            gives=node.gives,
            host=tidy(place.host),
            address=place.address.strip(),
            hang_seconds=place.hang_seconds or self._hang_seconds or usual_seconds,
        )

    def own_types(self) -> list[type[Message]]:
        """The types of message that users' nodes declare."""
        nodes = [member.node for member in self.members.values()]
        declared = dict.fromkeys(kind for node in nodes for kind in (*node.takes, node.gives))
        return [
            kind for kind in declared if kind and kind not in (Message, *BUILT_IN_TYPES.values())
        ]

    def _find_named_types(self) -> None:
        known = {type_name(kind): kind for kind in self.own_types()} | TOPIC_TYPES
        for name, wanted in self._named_types.items():
            self.members[name].gives = known.get(wanted)
            if wanted not in known:
                self.problems.append(f"node {name}: {unknown('message type', wanted, known)}")

    def readers(self, member: Member) -> list[Member]:
        return [m for m in self.members.values() if member.gives and member.topic in m.inputs]

    def above(self, member: Member) -> list[Member]:
        """The nodes whose output reaches it, nearest first."""
        topics = list(member.inputs)
        for topic in topics:
            topics += [each for each in self.publishers[topic].inputs if each not in topics]
        return [self.publishers[topic] for topic in topics]

    def started(self) -> list[Member]:
        return [m for m in self.members.values() if not isinstance(m.node, External)]

    def printed(self) -> list[Member]:
        """The nodes whose words are the graph's results."""
        speakers = [member for member in self.members.values() if member.gives is Words]
        return [m for m in speakers if not any(r.gives is Words for r in self.readers(m))]


def read_graph(name: str | Path) -> tuple[Table, Path]:
    """A graph file, or a shipped graph by name, and the folder that its paths are relative to."""
    path, shipped = Path(name), {path.stem: path for path in SHIPPED.glob("*.toml")}
    if not path.exists() and str(name) not in shipped:
        raise InputError(
            f"there is no graph file {name}; shipped graphs: {', '.join(sorted(shipped))}"
        )
    table = tidy_keys(read_table(path if path.is_file() else shipped.get(str(name), path)))
    table["nodes"] = {n: tidy_keys(node) for n, node in tidy_keys(table.get("nodes", {})).items()}
    return table, path.absolute().parent
