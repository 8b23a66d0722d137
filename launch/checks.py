"""Everything that can be known to be wrong with a graph before it starts."""

import graphlib
from collections.abc import Iterator

from lipbus.launch.graph import Graph, Member
from lipbus.launch.kinds import External
from lipbus.models.base.errors import InputError
from lipbus.models.base.settings import unknown
from lipbus.nodes.node import Source
from lipbus.protocol.codec import decoder_for
from lipbus.protocol.messages import BUILT_IN_TYPES, type_name


def check(graph: Graph) -> None:
    """Raise one `InputError` that lists every problem."""
    problems = [*graph.problems, *_type_problems(graph)]
    if not problems:
        for name, member in graph.members.items():
            problems += [f"node {name}: {problem}" for problem in _problems(graph, member)]
        try:
            feeds = {member.topic: member.inputs for member in graph.members.values()}
            graphlib.TopologicalSorter(feeds).prepare()
        except graphlib.CycleError as error:
            problems.append(f"the topics form a loop: {' -> '.join(error.args[1])}")
    if problems:
        raise InputError("\n".join(problems))


def _type_problems(graph: Graph) -> Iterator[str]:
    names = set(BUILT_IN_TYPES)
    for kind in graph.own_types():
        if type_name(kind) in names:
            yield f"two types of message are called {type_name(kind)!r}; rename one"
        names.add(type_name(kind))
        try:
            decoder_for(kind)
        except (TypeError, NameError) as error:
            yield f"message type {kind.__name__}: {error}"


def _problems(graph: Graph, member: Member) -> Iterator[str]:
    node = member.node
    if member.gives and graph.publishers[member.topic] is not member:
        yield f"{graph.publishers[member.topic].name} publishes the topic {member.topic!r} too"
    if member.host and member.host not in graph.hosts:
        yield str(unknown("host", member.host, graph.hosts))
    if node.needs_model and not graph.model:
        yield "it needs a model; set `model` in the graph or give --model"
    if member.address and not member.address.startswith(("tcp://", "ipc://")):
        yield "an address starts with tcp:// or ipc://"
    if isinstance(node, External):
        if member.gives and not member.address:
            yield "it needs the `address` at which it publishes"
    elif not isinstance(node, Source) and not member.inputs:
        yield "its input is not connected; list topics in `inputs`"
    for topic in member.inputs:
        if topic not in graph.publishers:
            yield str(unknown("topic", topic, graph.publishers))
            continue
        publisher = graph.publishers[topic]
        if publisher.gives and not issubclass(publisher.gives, tuple(node.takes)):
            taken = " or ".join(kind.__name__ for kind in node.takes) or "no input"
            yield f"it takes {taken}, but {topic!r} carries {publisher.gives.__name__}"
        if isinstance(node, External) and not publisher.address:
            yield f"it cannot find {topic!r} unless {publisher.name} is given an `address`"
