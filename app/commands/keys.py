from typing import Annotated

from typer import Argument

from lipbus.models.base.errors import InputError


def command(graph: Annotated[str, Argument(help="A graph file that has a `key` setting.")]) -> None:
    """Make the key that encrypts a graph's links."""
    from lipbus.launch.graph import read_graph
    from lipbus.protocol.sockets import write_key

    table, folder = read_graph(graph)
    if not isinstance(table.get("key"), str):
        raise InputError(f'{graph} names no key; put a line such as `key = "graph.key"` at its top')
    path = folder / table["key"]
    if path.exists():
        raise InputError(f"{path} exists; to replace the key, remove it first")
    write_key(path)
    print(f"Wrote {path}. Copy it to each host, beside the graph file, and keep it secret.")
