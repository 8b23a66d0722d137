"""The seven-process graph, set up for files, devices or a recording."""

from collections.abc import Collection, Sequence
from itertools import chain, count
from pathlib import Path

import msgspec

from lipbus.launch.checks import check
from lipbus.launch.graph import SHIPPED, Graph, Member, read_graph
from lipbus.models.base.errors import InputError
from lipbus.models.base.settings import Table, unknown
from lipbus.models.model import Model

CAPTURES = {"audio": "microphone", "video": "camera"}
DEPTHS = {"picture": 0, "sound": 0, "features": 1, "posteriors": 2, "likelihoods": 3, "words": 4}
"""How far down the graph each type of message is made."""
STARTS = {"capture": 0, "features": 1, "svm": 2, "fusion": 3, "decoder": 4}
"""The stages that a recording can begin at, or a replay be run from."""


def standard_graph(model: str, modalities: Collection[str]) -> Table:
    table, _ = read_graph(SHIPPED / "one-machine.toml")
    table["model"] = model
    for modality, capture in CAPTURES.items():
        if modality not in modalities:
            del table["nodes"][capture]
            table["nodes"]["features"]["inputs"].remove(capture)
    return table


def set_on(table: Table, kinds: Collection[str], **settings: object) -> None:
    """Give every node of those kinds the settings that are not None."""
    for name, node in table["nodes"].items():
        if str(node.get("kind", name)).strip().lower() in kinds:
            node.update({key: value for key, value in settings.items() if value is not None})


def set_decoders(
    table: Table,
    grammar: Path | None,
    lexicon: Path | None,
    wake: str | None,
    min_confidence: float | None,
    pause: float | None,
) -> None:
    """From the command line, where paths are relative to the current folder, not the graph's."""
    files = {"grammar": grammar, "lexicon": lexicon}
    paths = {name: str(path.absolute()) for name, path in files.items() if path}
    set_on(table, ["decoder"], wake=wake, min_confidence=min_confidence, pause=pause, **paths)


def play_files(table: Table, files: Sequence[str], speed: float) -> None:
    is_alone = sum(capture in table["nodes"] for capture in CAPTURES.values()) == 1
    set_on(table, CAPTURES.values(), files=list(files), speed=speed, required=is_alone)


def add_actions(
    table: Table,
    commands: Sequence[str] | None,
    brokers: Sequence[str] | None,
    webhooks: Sequence[str] | None,
    folder: Path = Path(),
    host: str | None = None,
) -> None:
    """Give each a node on this host, which reads the words that this host prints."""
    actions: list[Table] = [
        *({"kind": "exec", "command": each, "folder": str(Path.cwd())} for each in commands or ()),
        *({"kind": "mqtt", "url": url} for url in brokers or ()),
        *({"kind": "webhook", "url": url} for url in webhooks or ()),
    ]
    if not actions:
        return
    graph = Graph(table, folder)
    check(graph)
    topics = [member.topic for member in graph.printed() if host in (None, member.host)]
    if not topics:
        raise InputError("no node here gives words, so there is nothing to act on")
    for action in actions:
        names = chain([action["kind"]], (f"{action['kind']}-{number}" for number in count(2)))
        name = next(n for n in names if n not in table["nodes"] and n not in graph.publishers)
        table["nodes"][name] = action | {"inputs": topics, "host": host or ""}


def _depth(graph: Graph, member: Member) -> int:
    """A user's own type may hold whatever its node reads, such as a face."""
    if member.carries in DEPTHS:
        return DEPTHS[member.carries]
    return min((_depth(graph, graph.publishers[topic]) for topic in member.inputs), default=0)


def add_recorder(
    table: Table, folder: Path, model: Model, path: Path, start: str, host: str | None, on_ray: bool
) -> None:
    """Record every topic from the stage `start` on that this host publishes or reads."""
    from lipbus.protocol.recordings import Description, RecordedNode

    if start not in STARTS:
        raise unknown("stage", start, STARTS)
    graph = Graph(table, folder)
    check(graph)
    members = [member for member in graph.members.values() if member.gives]
    here = [member for member in members if host is None or member.host == host]
    at_hand = {topic for member in here for topic in (member.topic, *member.inputs)}
    nodes = {}
    for member in members:
        is_recorded = member.topic in at_hand and _depth(graph, member) >= STARTS[start]
        nodes[member.name] = RecordedNode(
            member.kind, member.topic, member.carries, member.inputs, is_recorded
        )
    description = Description(nodes, model.features_fingerprint(), model.units.fingerprint())
    description.lacks_mutes = on_ray or any(m.kind == "decoder" and m not in here for m in members)
    table["nodes"]["recorder"] = {
        "path": str(path.absolute()),
        "inputs": [node.topic for node in nodes.values() if node.recorded],
        "graph": msgspec.to_builtins(description),
        "host": host or "",
    }
