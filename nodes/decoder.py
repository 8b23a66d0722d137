"""Scaled likelihoods in, words out."""

import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Event
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.lexicon import read_lexicon
from lipbus.models.pipeline import Choices, Pause, Probability, new_decoder
from lipbus.models.stages.decoder import stage
from lipbus.models.stages.decoder.events import rejected
from lipbus.models.stages.decoder.search import Search
from lipbus.nodes.choices import checked_choices, wake_words
from lipbus.nodes.gaps import CLEAR_SECONDS, LOST_SIGNAL
from lipbus.nodes.muting import Muting
from lipbus.nodes.node import Context
from lipbus.nodes.stage import StageNode
from lipbus.protocol.messages import (
    End,
    GrammarQuery,
    Likelihoods,
    Message,
    Mute,
    Reply,
    Status,
    SwitchGrammar,
    Words,
)


class Decoder(StageNode):
    takes = (Likelihoods,)
    gives = Words

    grammar: str | None = None
    """A file to use instead of the model's own grammar."""
    reject: bool = True
    """False forces every utterance to be some sentence of the grammar."""
    lexicon: str | None = None
    """A file of pronunciations, which override the model's."""
    wake: str = ""
    """A phrase without which no command counts."""
    min_confidence: Probability | None = None
    """A command that is less sure than this is rejected."""
    pause: Pause | None = None
    """How many seconds of silence end a sentence."""
    muted: bool = False
    """Whether it starts muted, as for push-to-talk."""
    recorded_mutes: list[Mute] = []
    """Filled in when a recording is replayed."""

    @property
    def search(self) -> Search:
        """What it listens for. It is known once `check` has run."""
        return self._search

    def check(self, context: Context) -> None:
        self._choices = checked_choices(Choices(self.reject, None, self.min_confidence, self.pause))
        grammar = Grammar.read(context.folder / self.grammar) if self.grammar else None
        self._search = self._search_for(context, grammar or context.model.search.grammar)

    def open(self, context: Context) -> None:
        super().open(context)
        self._muting = Muting(context.scratch, context.name, self.muted, self.recorded_mutes)
        if self._switched().exists():
            self._search = self._search_for(context, Grammar.read(self._switched()))

    def new_stage(self) -> stage.Decoder:
        return new_decoder(self.context.model, self._search, self._choices)

    def to_message(self, tick: Event) -> Message:
        fields = msgspec.to_builtins(tick)
        fields |= {"status": fields.pop("type"), "time_ns": round(tick.end * 1e9)}
        return msgspec.convert(fields, Words)

    def to_messages(self, ticks: Iterable[Event], cause: Message) -> list[Message]:
        return [self.to_message(self._unless_cut(event, cause)) for event in ticks]

    def _unless_cut(self, event: Event, cause: Message) -> Event:
        if event.type != "final":
            return event
        clear_from = event.start - max(CLEAR_SECONDS, self.pause or 0)
        is_cut = self.holes_in(cause).any_since(clear_from * 1e9)
        return rejected(replace(event, confidence=0.0), LOST_SIGNAL) if is_cut else event

    def handle(self, message: Message, topic: str) -> Iterable[Message]:
        self._muting.before(message, self.stage_for(message))
        return super().handle(message, topic)

    def end(self, message: End, topic: str) -> Iterable[Message]:
        self._muting.forget(message)
        return super().end(message, topic)

    def answer(self, request: Message) -> Reply | None:
        if isinstance(request, SwitchGrammar):
            self._switch(request.grammar)
        elif isinstance(request, Mute):
            self._muting.switch(request.muted, self.context.clock.now())
        elif isinstance(request, GrammarQuery):
            return Reply(grammar=self._search.grammar.source, wake=" ".join(self._search.wake))
        else:
            raise InputError("a decoder takes no such request")
        return None

    def amend_status(self, status: Status) -> None:
        status.muted = self._muting.is_muted
        status.grammar_hash = f"{zlib.crc32(self._search.grammar.source.encode()):08x}"

    def _switch(self, grammar: str) -> None:
        self._search = self._search_for(self.context, Grammar(grammar))
        self._switched().write_text(grammar, encoding="utf-8")
        for decoder in self.stages.values():
            decoder.switch(self._search)

    def _search_for(self, context: Context, grammar: Grammar) -> Search:
        lexicon = read_lexicon(context.folder / self.lexicon) if self.lexicon else None
        return context.model.search_for(grammar, lexicon, wake_words(self.wake))

    def _switched(self) -> Path:
        """Where a switched grammar is kept, so that a restart does not undo the switch."""
        return self.context.scratch / f"{self.context.name}.grammar"
