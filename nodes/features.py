"""One camera's pictures and one microphone's sound in, ticks of the 30 Hz grid out."""

import math
import time
from collections.abc import Iterator
from typing import Literal

import numpy as np

from lipbus.models.base import ticks
from lipbus.models.base.errors import InputError
from lipbus.models.base.threads import one_thread
from lipbus.models.pipeline import new_extractor
from lipbus.nodes.node import Context, Node
from lipbus.nodes.take import Take
from lipbus.protocol.messages import End, Features, Message, Picture, Reply, Shed, Sound, Status

BLANK = np.zeros((64, 64), np.uint8)
Loss = Literal["", "pictures", "stream"]
MODALITY_OF: dict[type[Message], ticks.Modality] = {Sound: "audio", Picture: "video"}


class FeaturesNode(Node):
    takes = (Picture, Sound)
    gives = Features
    needs_model = gathers = True

    stream: str = ""
    """The name that results carry. The default is the file's path, or "live"."""

    def check(self, context: Context) -> None:
        if len(set(context.inputs.values())) < len(context.inputs):
            raise InputError("it takes one camera and one microphone; add a node for each pair")
        # Networks that are loaded before the fork are shared by every stream's process, and live
        # frames do not pile up while they load. One that cannot run stops the graph here.
        with one_thread():
            for front_end in context.model.front_ends.values():
                front_end.prepare()
            if "video" in context.model.modalities and Picture in context.inputs.values():
                new_extractor(context.model, ["video"], 0).push(ticks.Frame(0, BLANK))

    def open(self, context: Context) -> None:
        self._context = context
        self._modality = {topic: MODALITY_OF[kind] for topic, kind in context.inputs.items()}
        self._takes: dict[int, tuple[Take, set[str]]] = {}
        """Each with the inputs on which it has not ended."""
        self._next_take = dict.fromkeys(context.inputs, 0)
        self._is_lipless = len(context.inputs) > 1 and "video" not in context.model.modalities
        self._shed: Loss = ""
        self._leases: dict[Loss, float] = {"stream": -math.inf, "pictures": -math.inf}
        """Until when each is to be shed, on the monotonic clock."""
        self._is_cut = False

    def handle(self, message: Message, topic: str) -> Iterator[Message]:
        yield from self._follow_leases()
        if message.take < self._next_take[topic] or not self._uses(topic, self._shed):
            return  # The first is a restarted source that is catching up.
        yield from self._end_takes_before(message.take, topic)
        take, unended = self._take(message)
        unended.add(topic)
        take.coming.add(self._modality[topic])
        if isinstance(message, Sound):
            yield from take.hear(message)
        else:
            assert isinstance(message, Picture)
            yield from take.see(message)

    def end(self, message: End, topic: str) -> Iterator[Message]:
        if message.take >= self._next_take[topic]:
            end = self._take(message)[0].end
            end.error = end.error or message.error
            yield from self._end_takes_before(message.take + 1, topic)
        if self._context.live:
            self._next_take[topic] = 0  # A device that was stopped may start again.

    def holds(self, topic: str) -> bool:
        """Only the input that lags is read, so that nothing piles up waiting for the other."""
        take = min(self._next_take.values())
        if self._next_take[topic] > take:
            return True
        both_here = list(self._next_take.values()) == [take, take] and take in self._takes
        if not both_here or self._is_lipless:
            return False
        return self._takes[take][0].extractor.lagging() != self._modality[topic]

    def wants(self, topic: str) -> bool:
        # It takes a message to start shedding, and another to stop.
        return self._uses(topic, self._shed) or self._uses(topic, self._leased())

    def may_doze(self) -> bool:
        return bool(self._takes) and all(take.is_calm for take, _ in self._takes.values())

    def answer(self, request: Message) -> Reply | None:
        if not isinstance(request, Shed):
            return super().answer(request)
        if not self._context.live:
            raise InputError("a graph that is not live sheds nothing")
        until = time.monotonic() + request.seconds
        self._leases[request.what] = max(self._leases[request.what], until)
        return None

    def amend_status(self, status: Status) -> None:
        status.shed = self._leased()

    def _uses(self, topic: str, shed: Loss) -> bool:
        is_spare = self._modality[topic] == "video" and (self._is_lipless or shed == "pictures")
        return shed != "stream" and not is_spare

    def _leased(self) -> Loss:
        now = time.monotonic()
        return next((loss for loss, until in self._leases.items() if now < until), "")

    def _follow_leases(self) -> Iterator[Message]:
        if (leased := self._leased()) == self._shed:
            return
        self._is_cut, self._shed = self._shed == "stream", leased
        for take, _ in self._takes.values():
            if leased == "stream":
                yield from take.shed()
            if leased:
                yield from take.shed_pictures()

    def _take(self, message: Message) -> tuple[Take, set[str]]:
        if message.take not in self._takes:
            unended = {topic for topic, take in self._next_take.items() if take <= message.take}
            coming = [self._modality[topic] for topic in unended if self._uses(topic, self._shed)]
            end = End(stream=self.stream or message.stream, take=message.take)
            take = Take(self._context.model, end, coming, self._context.live)
            take.is_cut = self._is_cut or self._shed == "stream"
            self._takes[message.take] = take, unended
        self._is_cut = False
        return self._takes[message.take]

    def _end_takes_before(self, number: int, topic: str) -> Iterator[Message]:
        for earlier in sorted(self._takes):
            if self._next_take[topic] <= earlier < number:
                take, unended = self._takes[earlier]
                yield from take.stop(self._modality[topic])
                unended.discard(topic)
                if not unended:
                    del self._takes[earlier]
                    yield take.end
        self._next_take[topic] = number
