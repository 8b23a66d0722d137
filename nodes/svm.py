"""Features in, one stream's posteriors out."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Modality
from lipbus.models.pipeline import new_classifier
from lipbus.models.stages.classifier.stage import Classifier
from lipbus.nodes.stage import StageNode
from lipbus.protocol.messages import Features, Message, Posteriors


class Svm(StageNode):
    takes = (Features,)
    gives = Posteriors
    modality: ClassVar[Modality]

    def new_stage(self) -> Classifier:
        return new_classifier(self.context.model, self.modality)

    def wants(self, topic: str) -> bool:
        return self.context.is_read or self.modality in self.context.model.streams

    def handle_burst(self, messages: Sequence[Message], topic: str) -> Iterable[Message] | None:
        try:
            made = self.stage_for(messages[0]).push_all(messages)
        except InputError:
            return None
        for message in messages:
            self.holes_in(message).note(message)
        return self.to_messages(made, messages[0])

    def to_messages(self, ticks: Iterable[Any], cause: Message) -> list[Message]:
        """A tick whose look-ahead fell in a hole would pass for silence, and end a sentence."""
        holes = self.holes_in(cause)
        whole = (tick for tick in ticks if not holes.any_since(tick.time_ns))
        return super().to_messages(whole, cause)
