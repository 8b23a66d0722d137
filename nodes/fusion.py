"""Both streams' posteriors in, scaled likelihoods out."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from lipbus.models.base.ticks import MODALITIES, Modality
from lipbus.models.pipeline import new_fuser
from lipbus.models.stages.fusion.stage import Fuser, Weight
from lipbus.nodes.gaps import Deliveries
from lipbus.nodes.node import Context
from lipbus.nodes.stage import StageNode
from lipbus.protocol.messages import End, Likelihoods, Message, Posteriors

SVMS: dict[Modality, str] = {"audio": "audio-svm", "video": "visual-svm"}
LIVE_PATIENCE_TICKS = 15
MAX_BACKLOG_TICKS = 4096


class Fusion(StageNode):
    takes = (Posteriors,)
    gives = Likelihoods

    weight: Weight | None = None
    """The sound's share: a number, "auto" or "dispersion". The model's recipe gives the default."""

    def open(self, context: Context) -> None:
        super().open(context)
        lacking = {kind for each, kind in SVMS.items() if each not in context.model.streams}
        self._idle = {t for t, kind in context.kinds.items() if kind in lacking and context.live}
        """The topics of SVMs that the model does not have, which are not worth waiting for."""
        self._modality_of: dict[str, Modality] = {}
        self._ended: dict[tuple[str, int], set[str]] = {}
        self._deliveries: dict[tuple[str, int], Deliveries] = defaultdict(Deliveries)

    def new_stage(self) -> Fuser:
        patience = LIVE_PATIENCE_TICKS if self.context.live else None
        if len(self.context.inputs) - len(self._idle) == 1:
            patience = 0
        return new_fuser(self.context.model, self.weight, patience)

    def handle(self, message: Message, topic: str) -> Iterable[Message]:
        assert isinstance(message, Posteriors)
        self._modality_of[topic] = message.modality
        self._ended.get((message.stream, message.take), set()).discard(topic)
        if not self.context.live:
            return super().handle(message, topic)
        if topic in self._idle:
            return ()
        self.stage_for(message)  # It may refuse the stream.
        self._deliveries[message.stream, message.take].note(message.modality, message.time_ns)
        return super().handle(message, topic)

    def to_messages(self, ticks: Iterable[Any], cause: Message) -> list[Message]:
        if self.context.live:
            ticks = filter(self._deliveries[cause.stream, cause.take].spares, ticks)
        return super().to_messages(ticks, cause)

    def wants(self, topic: str) -> bool:
        return topic not in self._idle

    def end(self, message: End, topic: str) -> Iterable[Message]:
        key = (message.stream, message.take)
        self._ended.setdefault(key, set()).add(topic)
        if len(self._ended[key]) < min(len(self.context.inputs), len(MODALITIES)):
            return ()
        del self._ended[key]
        made = super().end(message, topic)
        self._deliveries.pop(key, None)
        return made

    def holds(self, topic: str) -> bool:
        modality = self._modality_of.get(topic)
        waiting = sum(stage.backlog(modality) for stage in self.stages.values()) if modality else 0
        return waiting > MAX_BACKLOG_TICKS
