"""Runs one host's share of a graph for a Ray actor, until the actor closes its standard input."""

import os
import sys
import tempfile
import threading
from pathlib import Path

import msgspec

from lipbus.launch.graph import Graph
from lipbus.launch.supervisor import Supervisor
from lipbus.models.base.errors import GraphError, InputError
from lipbus.models.base.settings import Table


class Orders(msgspec.Struct):
    table: Table
    """The graph. In it, "{sent}" stands for the folder that `files` are written to."""
    folder: str
    host: str
    secret: bytes
    files: dict[str, bytes]


def follow(orders: Orders) -> None:
    with tempfile.TemporaryDirectory(prefix="lipbus-sent-") as sent:
        for name, content in orders.files.items():
            (Path(sent) / name).write_bytes(content)
        text = msgspec.json.encode(orders.table).replace(b"{sent}", sent.encode())
        graph = Graph(msgspec.json.decode(text), Path(orders.folder))
        with Supervisor(graph, orders.host, orders.secret, printed=[]) as supervisor:

            def stop_with_actor() -> None:
                os.read(sys.stdin.fileno(), 1)
                supervisor.stop()

            supervisor.stop_on_signals()
            threading.Thread(target=stop_with_actor, daemon=True).start()
            for _ in supervisor.run():
                pass


if __name__ == "__main__":
    try:
        follow(msgspec.msgpack.decode(sys.stdin.buffer.read(int(sys.argv[1])), type=Orders))
    except (InputError, GraphError, OSError) as error:
        sys.exit(str(error))
