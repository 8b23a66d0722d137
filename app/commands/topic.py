import itertools
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from lipbus.models.base.errors import printable

if TYPE_CHECKING:
    from lipbus.protocol.messages import Message

command = Typer(
    help="Look into a running graph, mute it, or switch its grammar.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Pid = Annotated[int | None, Option(help="Which graph, by its supervisor's process id.")]
Topic = Annotated[str, Argument(help="A topic, as `lipbus topic list` names it.")]
Count = Annotated[int | None, Option("--count", "-n", min=1, help="Stop after this many lines.")]
STATUS_SECONDS = 1.5


@command.command("list")
def list_topics(pid: Pid = None) -> None:
    """Each topic, with its node's rate, delay and faults."""
    from lipbus.launch.running import find_graph, watch
    from lipbus.protocol.messages import Status

    nodes, statuses = find_graph(pid).nodes, {}
    deadline = time.monotonic() + STATUS_SECONDS
    for seen in watch(nodes, statuses_only=[node.carries for node in nodes]):
        if seen and isinstance(seen[1], Status):
            statuses[seen[0].name] = seen[1]
        if len(statuses) == len(nodes) or time.monotonic() > deadline:
            break
    row = "{:<18} {:<12} {:<18} {:>7} {:>9} {:>10} {:>6} {:>8}  {}".format
    print(row("topic", "type", "node", "Hz", "delay ms", "malformed", "lost", "dropped", "shed"))
    for node in nodes:
        figures: list[object] = ["silent", "", "", "", "", ""]
        if s := statuses.get(node.name):
            figures = [f"{s.rate:.1f}", f"{s.delay_ms:.1f}", s.malformed, s.lost, s.dropped, s.shed]
        print(printable(row(node.topic or "-", node.carries or "-", node.name, *figures).rstrip()))


def _frames(topic: str, pid: int | None) -> Iterator["Message | None"]:
    """The topic's frames until the graph ends, with None at least once a second."""
    from lipbus.launch.running import find_graph, is_running, watch
    from lipbus.models.base.settings import unknown
    from lipbus.protocol.messages import type_name

    listing = find_graph(pid)
    nodes = {node.topic: node for node in listing.nodes if node.topic}
    if topic.lower() not in nodes:
        raise unknown("topic", topic, nodes)
    node = nodes[topic.lower()]
    for seen in watch([node]):
        if seen is None and not is_running(listing):
            return
        yield seen[1] if seen and type_name(type(seen[1])) in (node.carries, "end") else None


@command.command()
def echo(topic: Topic, count: Count = None, pid: Pid = None) -> None:
    """Print a topic's frames as JSON, with arrays shown by their shape."""
    import msgspec

    for message in itertools.islice(filter(None, _frames(topic, pid)), count):
        fields = msgspec.to_builtins(
            message, enc_hook=lambda array: f"{array.dtype}{list(array.shape)}"
        )
        print(json.dumps(fields), flush=True)


@command.command()
def hz(topic: Topic, count: Count = None, pid: Pid = None) -> None:
    """Print a topic's rate once a second."""
    since, frames, lines = None, 0, 0
    for message in _frames(topic, pid):
        now = time.monotonic()
        frames += message is not None and since is not None
        since = since or now
        if now > since + 1:
            print(f"{frames / (now - since):.1f} Hz", flush=True)
            since, frames, lines = now, 0, lines + 1
        if lines == count:
            return


@command.command()
def grammar(
    file: Annotated[Path, Argument(help="A JSGF file, or a list of phrases.")], pid: Pid = None
) -> None:
    """Make the graph listen for other sentences."""
    from lipbus.launch.running import find_graph, switch_grammar
    from lipbus.models.language.grammar import Grammar

    switch_grammar(find_graph(pid), Grammar.read(file).source)
    print(printable(f"The graph now listens for {file}"))


@command.command()
def mute(pid: Pid = None) -> None:
    """Make the graph ignore whatever is said from now on."""
    from lipbus.launch import running

    running.mute(running.find_graph(pid), True)
    print("The graph is muted")


@command.command()
def unmute(pid: Pid = None) -> None:
    """Make a muted graph listen again."""
    from lipbus.launch import running

    running.mute(running.find_graph(pid), False)
    print("The graph is listening")
