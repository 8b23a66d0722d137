"""Watches how far one host's stages lag, and tells `features` nodes on any host what to shed."""

import math
from collections.abc import Sequence

from lipbus.launch.graph import Graph, Member
from lipbus.launch.kinds import STAGES
from lipbus.launch.node_process import NodeProcess
from lipbus.launch.shedding import LEASE_SECONDS, STEP_SECONDS, Shedder
from lipbus.launch.wiring import Wiring
from lipbus.models.model import Model
from lipbus.nodes.features import FeaturesNode
from lipbus.protocol.messages import Shed
from lipbus.protocol.requests import Asker
from lipbus.protocol.sockets import Sockets


class LoadWatcher:
    """Users' nodes, actions and recorders may take their time: none of them makes it shed."""

    def __init__(
        self,
        graph: Graph,
        wiring: Wiring,
        model: Model | None,
        processes: Sequence[NodeProcess],
        sockets: Sockets,
    ) -> None:
        self._graph, self._wiring, self._sockets = graph, wiring, sockets
        stages = [each for each in processes if each.member.kind in STAGES and graph.live]
        self._served = [(each.vitals, self._streams_of(each.member)) for each in stages]
        served = {name for _, names in self._served for name in names}
        self._streams = {name: False for name in graph.members if name in served}
        self._shedder = Shedder(self._streams)
        self.use(model)
        self._askers: dict[str, Asker] = {}
        self._due = -math.inf

    def use(self, model: Model | None) -> None:
        has_both = model is not None and len(model.streams) == 2
        for name in self._streams:
            self._streams[name] = has_both and len(self._graph.members[name].inputs) == 2

    def tend(self, now: float) -> None:
        """`now` is `time.monotonic()`."""
        if now < self._due:
            return
        self._due = now + STEP_SECONDS
        lags = [(vitals.standing_lag(now), names) for vitals, names in self._served]
        behind = {name for lag, names in lags if lag for name in names}
        self._shedder.step(now, sum(lag for lag, _ in lags), behind)
        for name, loss in self._shedder.shed.items():
            if name not in self._askers:
                control = self._wiring.reach(self._graph.members[name], "control")
                self._askers[name] = Asker(self._sockets, control)
            self._askers[name].tell(Shed(what=loss, seconds=LEASE_SECONDS))

    def _streams_of(self, member: Member) -> list[str]:
        near = [member, *self._graph.above(member), *self._graph.readers(member)]
        return [each.name for each in near if isinstance(each.node, FeaturesNode)]
