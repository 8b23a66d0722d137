"""Scaled likelihoods in, words out."""

from pathlib import Path

import msgspec

from lipbus.models.base.ticks import Event
from lipbus.models.language.grammar import Grammar
from lipbus.models.stages.decoder import stage
from lipbus.models.stages.decoder.search import Search
from lipbus.nodes.node import Context
from lipbus.nodes.stage import StageNode
from lipbus.protocol.messages import Likelihoods, Message, SwitchGrammar, Words


class Decoder(StageNode):
    takes = (Likelihoods,)
    gives = Words

    grammar: str | None = None
    """A file to use instead of the model's own grammar."""
    reject: bool = True
    """False forces every utterance to be some sentence of the grammar."""

    def check(self, context: Context) -> None:
        self._search = context.model.search
        if self.grammar:
            self._search = Search(context.model.units, Grammar.read(context.folder / self.grammar))

    def open(self, context: Context) -> None:
        super().open(context)
        if self._switched().exists():
            self._search = Search(context.model.units, Grammar.read(self._switched()))

    def new_stage(self) -> stage.Decoder:
        return stage.Decoder(self.context.model, self._search, self.reject)

    def to_message(self, tick: Event) -> Message:
        fields = msgspec.to_builtins(tick)
        fields |= {"status": fields.pop("type"), "time_ns": round(tick.end * 1e9)}
        return msgspec.convert(fields, Words)

    def answer(self, request: Message) -> None:
        if not isinstance(request, SwitchGrammar):
            return super().answer(request)
        self._search = Search(self.context.model.units, Grammar(request.grammar))
        self._switched().write_text(request.grammar, encoding="utf-8")
        for decoder in self.stages.values():
            decoder.switch(self._search)

    def _switched(self) -> Path:
        """Where a switched grammar is kept, so that a restart does not undo the switch."""
        return self.context.scratch / f"{self.context.name}.grammar"
