"""Decoders that reject nothing, for measuring and for training."""

from lipbus.models.base.ticks import Event
from lipbus.models.stages.decoder.cues import Evidence
from lipbus.models.stages.decoder.rejector import Verdict
from lipbus.models.stages.decoder.search import Role
from lipbus.models.stages.decoder.stage import Decoder


class ForcedDecoder(Decoder):
    """Gives the nearest sentence for each utterance, and at least one for the stream."""

    _has_chosen = False

    def _is_stale(self) -> bool:
        if self._has_chosen:
            return super()._is_stale()
        return self._endpointer.is_too_long(self._trail, in_words=self._trail.role == Role.WORD)

    def _give_up(self, is_last_chance: bool = False) -> list[Event]:
        trail = self._trail
        is_owed = is_last_chance and not self._has_chosen
        is_owed &= not all(tick.is_missing for tick in trail.ticks)
        if not (is_owed or self._endpointer.has_spoken(trail)):
            return []
        forced = trail.search.force([tick.scores for tick in trail.ticks])
        if forced is None:
            return []
        spoken = sum(span.stop - span.start for span in forced[1].spans)
        is_speech = len(trail.speech()) > self._endpointer.least_speech_share * spoken
        return self._conclude(*forced) if is_owed or is_speech else []

    def _decide(self, event: Event, verdict: Verdict, evidence: Evidence) -> list[Event]:
        self._has_chosen = True
        return [event]


class IsolatedDecoder(ForcedDecoder):
    """The stream is one utterance, as in the papers' isolated-word recognizers."""

    def _catch_up(self, spare: int = 0) -> list[Event]:
        return []
