"""Running a graph for `listen`, `replay` and `run`, and printing what it hears."""

import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from lipbus.console.output import listening_for, show
from lipbus.launch.graph import Graph
from lipbus.launch.processes import on_ending_signals
from lipbus.launch.standard import add_recorder
from lipbus.launch.supervisor import Supervisor
from lipbus.models.base.errors import InputError
from lipbus.models.base.settings import Table
from lipbus.models.model_file import load_model
from lipbus.nodes.decoder import Decoder
from lipbus.nodes.words import event_of
from lipbus.protocol.messages import Words

log = logging.getLogger("lipbus")


@dataclass
class Outcome:
    failures: int = 0
    """Files that could not be read."""
    was_stopped: bool = False


def run_graph(
    table: Table,
    folder: Path = Path(),
    *,
    as_json: bool = False,
    record: Path | None = None,
    record_from: str = "capture",
    monitor: bool = False,
    host: str | None = None,
    ray: str | None = None,
    on_words: Callable[[Words], None] | None = None,
    says_grammar: bool = False,
    follow: Path | None = None,
) -> Outcome:
    """A live graph on one machine takes up the model at `follow` whenever it is replaced."""
    if record:
        if "model" not in table:
            raise InputError("recording needs a model; set `model` in the graph or give --model")
        model = load_model(str(table["model"]), folder)
        add_recorder(table, folder, model, record, record_from, host, bool(ray))
    graph, outcome = Graph(table, folder), Outcome()
    with ExitStack() as stack:
        # Until the nodes run, a signal has only the graph's folder to clear away.
        stack.enter_context(on_ending_signals(lambda number: sys.exit(128 + number)))
        if ray:
            from lipbus.launch.ray_cluster import placed

            cluster = stack.enter_context(placed(graph, ray))
            supervisor, run = cluster.supervisor, cluster.run
        else:
            supervisor = stack.enter_context(Supervisor(graph, host, follow=follow))
            run = supervisor.run
        if monitor:
            from lipbus.monitor.server import serving

            address = stack.enter_context(serving(supervisor.listing, supervisor.model))
            # The log would hide the secret in its path.
            print(f"lipbus: monitor at {address}", file=sys.stderr, flush=True)

        def on_ready() -> None:
            log.info("ready: %s", supervisor.roll_call() or "elsewhere")
            for node in (member.node for member in graph.members.values()):
                if says_grammar and isinstance(node, Decoder):
                    log.info("%s", listening_for(node.search.grammar, node.search.wake))
                    if node.muted:
                        log.info("muted until `lipbus topic unmute`")

        supervisor.stop_on_signals()
        for message in run(on_ready):
            if isinstance(message, Words):
                show(event_of(message), as_json)
                if on_words:
                    on_words(message)
            elif message.error:
                log.error("%s", message.error)
                outcome.failures += 1
        outcome.was_stopped = supervisor.was_stopped
    return outcome
