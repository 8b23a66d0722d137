"""A path through the ticks, as an event."""

from collections.abc import Sequence
from dataclasses import replace

from lipbus.models.base.ticks import TICK_RATE, DecidedBy, Event, Word
from lipbus.models.language.grammar import WILDCARD
from lipbus.models.stages.decoder.rejector import NO_COMMAND, Verdict
from lipbus.models.stages.decoder.search import Path
from lipbus.models.stages.decoder.trail import Tick, Trail

DECIDING_WEIGHT = 0.75
"""A stream decided alone if it had this much of the weight."""


def sentence_event(source: str, trail: Trail, path: Path, verdict: Verdict | None) -> Event:
    """A final, or without a verdict a partial. The wildcard has no place in its text."""
    ticks, spans = trail.ticks, [span for span in path.spans if span.word != WILDCARD]
    rights = verdict.words_right if verdict else [0.0] * len(spans)
    words = [
        Word(word, _start(ticks[start]), _end(ticks[stop - 1]), round(right, 4))
        for (word, start, stop), right in zip(spans, rights, strict=True)
    ]
    search, said = trail.search, path.words
    is_woken = search.wake and said[: len(search.wake)] == search.wake
    meaning = verdict and search.grammar.parse(said[len(search.wake) :] if is_woken else said)
    spoken = ticks[path.spans[0].start : path.spans[-1].stop]
    return replace(
        _over(source, spoken),
        type="final" if verdict else "partial",
        text=" ".join(word.word for word in words),
        confidence=round(verdict.confidence, 4) if verdict else 0.0,
        slots=meaning.slots if meaning else {},
        words=words,
        intent=meaning.intent if meaning else "",
    )


def speech_event(source: str, ticks: Sequence[Tick]) -> Event:
    """The rejection of speech that came nowhere near a sentence."""
    return rejected(_over(source, ticks), NO_COMMAND)


def rejected(event: Event, reason: str) -> Event:
    return replace(event, type="rejected", slots={}, intent="", reason=reason)


def _over(source: str, ticks: Sequence[Tick]) -> Event:
    weight = round(sum(tick.audio_weight for tick in ticks) / len(ticks), 3)
    decided_by: DecidedBy = "both"
    if max(weight, 1 - weight) >= DECIDING_WEIGHT:
        decided_by = "sound" if weight > 0.5 else "lips"
    start, end = _start(ticks[0]), _end(ticks[-1])
    return Event("partial", source, "", start, end, 0.0, weight, {}, [], decided_by=decided_by)


def _start(tick: Tick) -> float:
    return round(max(tick.time_ns / 1e9 - 0.5 / TICK_RATE, 0), 3)


def _end(tick: Tick) -> float:
    return round(max(tick.time_ns / 1e9 + 0.5 / TICK_RATE, 0), 3)
