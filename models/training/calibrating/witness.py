"""Decoding that keeps the evidence for each sentence, for the rejector to learn from."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from lipbus.models.base.ticks import Event, Posteriors
from lipbus.models.model import Model
from lipbus.models.pipeline import Tail, new_decoder, new_fuser
from lipbus.models.stages.decoder.cues import Evidence
from lipbus.models.stages.decoder.forced import ForcedDecoder
from lipbus.models.stages.decoder.rejector import Verdict
from lipbus.models.stages.decoder.search import Search


class Found(NamedTuple):
    words: list[str]
    evidence: Evidence


class _Witness(ForcedDecoder):
    """Keeps the evidence for each sentence."""

    found: list[Found]

    def _decide(self, event: Event, verdict: Verdict, evidence: Evidence) -> list[Event]:
        self.found.append(Found(event.text.split(), evidence))
        return super()._decide(event, verdict, evidence)


def witness(model: Model, search: Search, posteriors: Iterable[Posteriors]) -> list[Found]:
    """The streams must be in step."""
    decoder = new_decoder(model, search, kind=_Witness)
    assert isinstance(decoder, _Witness)
    decoder.found = []
    in_step = replace(model, fusion=replace(model.fusion, lag=replace(model.fusion.lag, start=0)))
    tail = Tail(new_fuser(in_step), decoder)
    tail.push(posteriors)
    tail.flush()
    return decoder.found
