"""Ray chooses hosts and starts things on them. Frames still travel over ZeroMQ."""

import copy
import dataclasses
import importlib
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from lipbus.launch.checks import check
from lipbus.launch.graph import Graph
from lipbus.launch.host import Orders
from lipbus.launch.supervisor import Supervisor
from lipbus.launch.wiring import CHANNELS
from lipbus.models.base.errors import GraphError, InputError
from lipbus.models.language.grammar import Grammar
from lipbus.models.model_file import find_model
from lipbus.nodes.actions.action import Action
from lipbus.nodes.capture import Capture
from lipbus.protocol.messages import End, Words
from lipbus.protocol.sockets import new_key

Job = TypeVar("Job")
Result = TypeVar("Result")
DRIVER = "driver"
"""The host name of the machine that `lipbus run` was typed on."""
START_SECONDS = 60


def _ray() -> Any:
    try:
        return importlib.import_module("ray")
    except ImportError:
        raise InputError("--ray needs Ray: `pip install ray`") from None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    ray = _ray()
    host, _, port = address.rpartition(":")
    try:
        # Ray itself would try a dead address for many minutes.
        socket.create_connection((host, int(port)), timeout=5).close()
    except (OSError, ValueError, OverflowError):
        raise InputError(f"no Ray head answers at {address}; give its HOST:PORT") from None
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield ray
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", None)
        raise cause if isinstance(cause, InputError) else GraphError(f"Ray: {error}") from None
    finally:
        ray.shutdown()


def _call(work: Callable[[Job], Result], job: Job) -> Result:
    return work(job)


def spread_over_ray(
    work: Callable[[Job], Result], jobs: Sequence[Job], address: str
) -> Iterator[Result]:
    with _connected(address) as ray:
        shared, task = ray.put(work), ray.remote(scheduling_strategy="SPREAD")(_call)
        pending = [task.remote(shared, job) for job in reversed(jobs)]
        while pending:
            # Ray's arrays are views of its store, which it reuses once we have disconnected.
            yield copy.deepcopy(ray.get(pending.pop()))


def _hold_ports(held: ExitStack, address: str, count: int) -> int:
    """The first of that many free ports in a row, which stay taken until `held` is closed."""
    for first in range(20_000 + os.getpid() % 500 * 20, 32_000, count):
        with suppress(OSError), ExitStack() as taken:
            for port in range(first, first + count):
                taken.enter_context(socket.create_server((address, port)))
            held.push(taken.pop_all())
            return first
    raise InputError(f"{address} has no {count} free ports in a row")


class Agent:
    """A Ray actor that runs one host's supervisor, in a process of its own so that it may fork."""

    def where(self, ports: int) -> tuple[str, int]:
        """This host's address, and the first of that many free ports."""
        self._held, address = ExitStack(), _ray().util.get_node_ip_address()
        return address, _hold_ports(self._held, address, ports)

    def start(self, orders: bytes) -> None:
        self._held.close()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._read = 0
        self._process = subprocess.Popen(
            [sys.executable, "-m", "lipbus.launch.host", str(len(orders))],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
        assert self._process.stdin is not None
        self._process.stdin.write(orders)
        self._process.stdin.flush()

    def news(self) -> tuple[int | None, str]:
        """The supervisor's exit status if it has one, and what it has logged since last time."""
        status, text = self._process.poll(), os.pread(self._log.fileno(), 1 << 16, self._read)
        self._read += len(text)
        return status, text.decode(errors="replace")

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait()


@dataclasses.dataclass
class Cluster:
    """A graph whose nodes are on their hosts, and the supervisor that collects its words here."""

    supervisor: Supervisor
    _ray: Any
    _agents: dict[str, Any]
    _orders: Orders
    _asked: float = 0.0

    def run(self, on_ready: Callable[[], None]) -> Iterator[Words | End]:
        starts = []
        for name, agent in self._agents.items():
            orders = msgspec.structs.replace(self._orders, host=name)
            starts.append(agent.start.remote(msgspec.msgpack.encode(orders)))
        self._ray.get(starts)
        try:
            yield from self.supervisor.run(on_ready, self._look)
            while not self.supervisor.was_stopped and not self._look():
                time.sleep(0.1)
        finally:
            self._ray.wait(
                [a.stop.remote() for a in self._agents.values()], num_returns=len(starts), timeout=5
            )
        self._asked = 0.0
        self._look()  # A host tells of lost commands as it stops.

    def _look(self) -> bool:
        """Pass on the hosts' logs and failures. True once every host has finished."""
        if time.monotonic() < self._asked + 0.5:
            return False
        self._asked = time.monotonic()
        news = self._ray.get([agent.news.remote() for agent in self._agents.values()])
        for name, (status, text) in zip(self._agents, news, strict=True):
            if status and not (status == -signal.SIGTERM and self.supervisor.was_stopped):
                raise GraphError(f"host {name}: {text.strip() or f'exited with {status}'}")
            for line in text.splitlines():
                logging.getLogger("lipbus").warning("host %s: %s", name, line)
        return all(status is not None for status, _ in news)


@contextmanager
def placed(graph: Graph, address: str) -> Iterator[Cluster]:
    """Nodes with a `host` are pinned to it; Ray spreads the others."""
    check(graph)
    table = copy.deepcopy(graph.table)
    for member in graph.started():
        if isinstance(member.node, Capture) and member.node.is_live and not member.host:
            raise InputError(f"node {member.name}: give it the `host` that has its device")
        is_local = member.kind in ("recorder", "player") or isinstance(
            member.node, Capture | Action
        )
        table["nodes"][member.name]["host"] = member.host or (DRIVER if is_local else member.name)
    hosts = [table["nodes"][member.name]["host"] for member in graph.started()]
    with _connected(address) as ray:
        own = ray.util.get_node_ip_address()
        addresses = {node["NodeManagerAddress"] for node in ray.nodes() if node["Alive"]}
        agents, places = {}, {}
        for name in dict.fromkeys(hosts):
            options: dict[str, Any] = {"scheduling_strategy": "SPREAD", "num_cpus": 0.01}
            if name in graph.hosts:
                wanted = socket.gethostbyname(graph.hosts[name].address)
                if wanted not in addresses:
                    raise InputError(f"host {name}: the Ray cluster has no machine at {wanted}")
                options = {"resources": {f"node:{wanted}": 0.001}, "num_cpus": 0}
            ports = 1 + len(CHANNELS) * hosts.count(name)
            if name != DRIVER:
                agents[name] = ray.remote(**options)(Agent).remote()
                places[name] = agents[name].where.remote(ports)
        found = dict(
            zip(places, ray.get(list(places.values()), timeout=START_SECONDS), strict=True)
        )
        with ExitStack() as held:
            found[DRIVER] = own, _hold_ports(held, own, 1 + len(CHANNELS) * hosts.count(DRIVER))
        table["hosts"] = {name: {"address": ip, "port": port} for name, (ip, port) in found.items()}
        graph, secret = Graph(table, graph.folder), new_key()
        with Supervisor(graph, DRIVER, secret, graph.printed()) as supervisor:
            yield Cluster(supervisor, ray, agents, _orders(graph, secret))


def _orders(graph: Graph, secret: bytes) -> Orders:
    """The graph with the files that it names: its model, grammars, lexicons and nodes' own code."""
    table = copy.deepcopy(graph.table)
    files: dict[str, bytes] = {}

    def send(path: Path, content: bytes | None = None) -> str:
        name = f"{len(files)}-{path.name}"
        files[name] = content or path.read_bytes()
        return "{sent}/" + name

    if graph.model:
        table["model"] = send(find_model(graph.model, graph.folder))
    for name, node in table["nodes"].items():
        place, _, kind = graph.members[name].kind.rpartition(":")
        if place.endswith(".py"):
            node["kind"] = f"{send(graph.folder / place)}:{kind}"
        if kind == "decoder" and node.get("grammar"):
            path = graph.folder / node["grammar"]
            node["grammar"] = send(path, Grammar.read(path).source.encode())  # With its imports.
        if kind == "decoder" and node.get("lexicon"):
            node["lexicon"] = send(graph.folder / node["lexicon"])
    return Orders(table, str(graph.folder), "", secret, files)
