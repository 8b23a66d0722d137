from typing import Annotated

from typer import Argument

from lipbus.models.base.errors import InputError, printable


def command(graph: Annotated[str, Argument(help="A graph file that has a `key` setting.")]) -> None:
    """Make the key that encrypts a graph's links."""
    from lipbus.launch.graph import read_graph
    from lipbus.models.base.files import check_output, written_whole
    from lipbus.protocol.sockets import new_key

    table, folder = read_graph(graph)
    if not isinstance(table.get("key"), str):
        raise InputError(f'{graph} names no key; put a line such as `key = "graph.key"` at its top')
    path = folder / table["key"]
    check_output(path, kind="key")
    with written_whole(path) as file:
        file.write(new_key() + b"\n")
    advice = "Copy it to each host, beside the graph file, and keep it secret."
    print(printable(f"Wrote {path}. {advice}"))
