import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from lipbus.commands import options
from lipbus.models.base.errors import InputError, printable


def command(
    graph: Annotated[str, Argument(help="A graph file, or a shipped graph's name.")],
    check: Annotated[bool, Option("--check", help="Look for mistakes, and start nothing.")] = False,
    model: Annotated[str | None, Option("--model", "-m", help="Use this model instead.")] = None,
    host: Annotated[str | None, Option(help="Start only this host's nodes.")] = None,
    ray: options.Ray = None,
    grammar: options.Grammar = None,
    lexicon: options.Lexicon = None,
    wake: options.Wake = None,
    min_confidence: options.MinConfidence = None,
    pause: options.Pause = None,
    muted: options.Muted = False,
    execs: options.Exec = None,
    mqtt: options.Mqtt = None,
    webhook: options.Webhook = None,
    record: options.Record = None,
    record_from: options.RecordFrom = "capture",
    monitor: options.Monitor = False,
    as_json: options.Json = False,
) -> None:
    """Run the nodes of a graph file."""
    from lipbus.console.graphs import run_graph
    from lipbus.launch.graph import Graph, read_graph
    from lipbus.launch.standard import add_actions, set_decoders, set_on
    from lipbus.launch.supervisor import Supervisor
    from lipbus.models.model_file import find_model

    if host and ray:
        raise InputError("give --host or --ray, not both")
    table, folder = read_graph(graph)
    host = host and host.strip().lower()
    if model:
        table["model"] = str(find_model(model, Path()).absolute())
    set_decoders(table, grammar, lexicon, wake, min_confidence, pause)
    set_on(table, ["decoder"], muted=muted or None)
    add_actions(table, execs, mqtt, webhook, folder, host)
    if check:
        with Supervisor(Graph(table, folder), host) as supervisor:
            print(f"{printable(graph)}: {len(supervisor.graph.members)} nodes, no problem found")
        return
    if table.get("hosts") and not host and not ray:
        logging.getLogger("lipbus").info("without --host or --ray, every node runs on this machine")
    outcome = run_graph(
        table,
        folder,
        as_json=as_json,
        record=record,
        record_from=record_from,
        monitor=monitor,
        host=host,
        ray=ray,
    )
    raise Exit(int(outcome.failures > 0))
