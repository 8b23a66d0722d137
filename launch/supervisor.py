"""Runs one host's share of a graph: starts its nodes, keeps them alive and collects the words."""

import gc
import logging
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from pathlib import Path

import zmq

from lipbus.launch import running
from lipbus.launch.checks import check
from lipbus.launch.following import Follower
from lipbus.launch.graph import CONSOLE, Graph, Member
from lipbus.launch.joining import check_running_hosts, model_hash
from lipbus.launch.kinds import STAGES
from lipbus.launch.load import LoadWatcher
from lipbus.launch.node_main import Job
from lipbus.launch.node_process import NodeProcess
from lipbus.launch.processes import on_ending_signals
from lipbus.launch.wiring import Wiring
from lipbus.models.base.errors import GraphError, InputError
from lipbus.models.base.settings import unknown
from lipbus.models.model import Model
from lipbus.models.model_file import find_model, load_model
from lipbus.nodes.node import Context, Source
from lipbus.protocol.clocks import Clock, wall_offset_ns
from lipbus.protocol.messages import Close, End, Reply, Words
from lipbus.protocol.requests import Answerer
from lipbus.protocol.sockets import Sockets
from lipbus.protocol.topics import Counts, Subscriber

TEND_EVERY_SECONDS = 0.1
FLUSH_SECONDS = 0.4
"""How long, on being stopped, the last words have to come down the graph."""

log = logging.getLogger("lipbus")


class Supervisor:
    """Entering it makes every check and starts nothing; `run` starts the nodes.

    With `host` None, every node runs here. `printed` are the nodes whose words `run` yields: by
    default, this host's. A live graph takes up the model at `follow` whenever it is replaced.
    """

    def __init__(
        self,
        graph: Graph,
        host: str | None = None,
        secret: bytes | None = None,
        printed: list[Member] | None = None,
        follow: Path | None = None,
    ) -> None:
        self.graph, self._host, self._secret, self._printed = graph, host, secret, printed
        self._follower = Follower(follow) if follow and graph.live and host is None else None
        self._clock = Clock(wall_offset_ns())
        self._cleanup = ExitStack()
        self._stop = threading.Event()

    def __enter__(self) -> "Supervisor":
        graph = self.graph
        check(graph)
        if self._host is not None:
            if self._host not in graph.hosts:
                raise unknown("host", self._host, graph.hosts)
            if unplaced := [member.name for member in graph.started() if not member.host]:
                raise InputError(f"these nodes need a `host`: {', '.join(unplaced)}")
        with ExitStack() as cleanup:
            folder = tempfile.TemporaryDirectory(
                prefix=running.PREFIX, dir=running.home(), ignore_cleanup_errors=True
            )
            self._scratch = Path(cleanup.enter_context(folder))
            self._wiring = Wiring(graph, self._host, self._scratch, self._secret)
            here = [member for member in graph.started() if self._wiring.is_here(member)]
            self.model, self._model_hash = None, ""
            if graph.model and any(member.node.needs_model for member in here):
                self.model = load_model(graph.model, graph.folder)
                if self._host is not None:
                    self._model_hash = model_hash(find_model(graph.model, graph.folder))
            self.processes = [NodeProcess(each, self._job(each, self.model)) for each in here]
            self.listing = running.list_graph(graph, self._wiring)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._end_nodes()
        self._cleanup.close()

    def _end_nodes(self) -> None:
        for process in self.processes:
            process.ask_to_stop()
        deadline = time.monotonic() + 1.5
        for process in self.processes:
            process.kill(deadline - time.monotonic())

    def _job(self, member: Member, model: Model | None) -> Job:
        graph = self.graph
        inputs = {t: kind for t in member.inputs if (kind := graph.publishers[t].gives)}
        context = Context(
            member.name, inputs, model, self._clock, graph.live, graph.folder, self._scratch
        )
        context.kinds = {topic: graph.publishers[topic].kind for topic in inputs}
        try:
            member.node.check(context)
        except InputError as error:
            raise InputError(f"node {member.name}: {error}") from None
        links, clock = (
            self._wiring.links(member, self._model_hash),
            self._wiring.followed_clock(member),
        )
        return Job(member.node, context, links, clock)

    def _follow(self, now: float, load: LoadWatcher) -> None:
        if not (self._follower and (model := self._follower.new_model(now))):
            return
        stages = [
            p for p in self.processes if p.member.kind in STAGES and p.member.node.needs_model
        ]
        try:
            # Checking changes a node, and the old one may yet have to be restarted.
            jobs = [self._job(replace(p.member, node=copy(p.member.node)), model) for p in stages]
        except InputError as error:
            log.warning("%s; going on with the model as it was", error)
            return
        for process, job in zip(stages, jobs, strict=True):
            process.renew(job)
        self.model = model
        load.use(model)
        self._start_nodes()
        log.info("listening with the new model")

    def _start_nodes(self) -> None:
        gc.freeze()  # Otherwise each node's collector would copy the memory that they share.
        self._tend(0)
        gc.unfreeze()

    def roll_call(self) -> str:
        """The nodes that run here, each with its process id."""
        working = [process for process in self.processes if not process.vitals.gave_up]
        return ", ".join(f"{process.member.name} ({process.pid})" for process in working)

    def stop(self) -> None:
        """Make `run` return soon. Safe to call from a signal handler or another thread."""
        self._stop.set()

    def stop_on_signals(self) -> None:
        self._cleanup.enter_context(on_ending_signals(lambda _: self.stop()))

    @property
    def was_stopped(self) -> bool:
        return self._stop.is_set()

    def run(
        self,
        on_ready: Callable[[], None] = lambda: None,
        meanwhile: Callable[[], object] = lambda: None,
    ) -> Iterator[Words | End]:
        """The graph's results, until it ends or is stopped. `meanwhile` is called throughout.

        At the end it raises `GraphError` if a final may not have reached one of its readers.
        """
        if self._model_hash:
            check_running_hosts(self._wiring.other_clocks(), self._model_hash)
        self._start_nodes()
        running.announce(self.listing, self._scratch)
        sockets = self._cleanup.enter_context(Sockets())
        clock = Answerer(sockets, self._wiring.own_clock())
        readers = all_readers = self._readers(sockets)
        load = LoadWatcher(self.graph, self._wiring, self.model, self.processes, sockets)
        is_ready, tended, deadline = False, time.monotonic(), float("inf")
        while (readers or not all(p.finished for p in self.processes)) and tended < deadline:
            polled = [(s, zmq.POLLIN) for s in (clock.socket, *(r.socket for r in readers))]
            readable = dict(zmq.zmq_poll(polled, 100 if is_ready and readers else 20))
            if clock.socket in readable:
                clock.answer(
                    lambda _: Reply(time_ns=self._clock.now(), model_hash=self._model_hash)
                )
            if not is_ready and self._is_ready():
                is_ready = True
                on_ready()
            for reader in readers:
                if reader.socket in readable:
                    yield from _results(reader)
                    if self._follower:
                        self._follower.note_words(time.monotonic())
            readers = [reader for reader in readers if not reader.closed]
            meanwhile()
            since, tended = tended, time.monotonic()
            if not self.was_stopped:
                # A supervisor that was itself held up must not take its nodes for hung.
                self._tend(min(tended - since, 2 * TEND_EVERY_SECONDS))
                if is_ready or not any(each.vitals.is_preparing for each in self.processes):
                    load.tend(tended)
                self._follow(tended, load)
            elif deadline == float("inf"):
                deadline = tended + FLUSH_SECONDS
                for process in self.processes:
                    if isinstance(process.member.node, Source):
                        process.ask_to_stop()
        self._end_nodes()
        self._report_losses(all_readers)

    def _is_ready(self) -> bool:
        """Whether every node is, but for optional devices that did not open while another did."""
        sources = [p.vitals for p in self.processes if isinstance(p.member.node, Source)]
        if sources and all(vitals.gave_up for vitals in sources):
            return False
        return all(p.vitals.is_ready or p.vitals.gave_up for p in self.processes)

    def _report_losses(self, readers: list[Subscriber]) -> None:
        causes = [f"there was a gap in {reader.topic}" for reader in readers if reader.missed_words]
        for process in self.processes:
            if why := process.why_commands_may_be_lost():
                causes.append(f"{process.member.name} {why}")
        if causes:
            raise GraphError(f"commands may have been lost: {'; '.join(causes)}")
        if failed := [
            f"{p.vitals.failed} in {p.member.name}" for p in self.processes if p.vitals.failed
        ]:
            raise GraphError(f"some commands were not carried out: {', '.join(failed)}")
        restarted = [process.member.name for process in self.processes if process.restarts]
        if restarted and not self.graph.live and not self.was_stopped:
            raise GraphError(f"words may be missing: {', '.join(restarted)} had to be restarted")

    def _readers(self, sockets: Sockets) -> list[Subscriber]:
        printed = self._printed
        if printed is None:
            printed = [member for member in self.graph.printed() if self._wiring.is_here(member)]
        ends = {member.topic: self._wiring.reach(member, "output") for member in printed}
        lossless = not self.graph.live
        return [
            Subscriber(sockets, endpoint, CONSOLE, topic, Words, lossless, Counts())
            for topic, endpoint in ends.items()
        ]

    def _tend(self, seconds: float) -> None:
        for process in self.processes:
            process.tend(seconds)


def _results(reader: Subscriber) -> Iterator[Words | End]:
    reader.read()
    while reader.queue and not reader.closed:
        message = reader.queue.popleft()
        if isinstance(message, Close):
            reader.closed = True
            reader.finish()
        elif isinstance(message, Words | End):
            yield message
