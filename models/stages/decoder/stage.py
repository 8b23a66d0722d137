"""The `decoder` stage: finds commands in an endless stream of scores, in bounded memory."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import Struct

from lipbus.models.base.ticks import TICK_RATE, Event, Likelihoods
from lipbus.models.language.grammar import WILDCARD
from lipbus.models.language.grammar.automaton import END
from lipbus.models.stages.decoder.attention import Attention
from lipbus.models.stages.decoder.cues import Evidence
from lipbus.models.stages.decoder.endpointer import Endpointer
from lipbus.models.stages.decoder.events import rejected, sentence_event, speech_event
from lipbus.models.stages.decoder.rejector import SPEECH_AFTER, Rejector, Verdict
from lipbus.models.stages.decoder.search import Path, Role, Search, SearchSettings
from lipbus.models.stages.decoder.trail import Trail
from lipbus.models.stages.decoder.viterbi import Tokens


class DecoderModel(Struct, frozen=True):
    search: SearchSettings = SearchSettings()
    endpointer: Endpointer = Endpointer()
    rejector: Rejector = Rejector()


class Decoder:
    """`source` is the name that its events carry."""

    def __init__(
        self, search: Search, endpointer: Endpointer, rejector: Rejector, source: str = ""
    ) -> None:
        self._trail, self._endpointer, self._rejector = Trail(search), endpointer, rejector
        self._source, self._attention = source, Attention()
        self._partial: list[str] = []
        self._held: list[Event] = []
        """Commands that the same voice ran on from, until it is known what it went on to say."""

    def push(self, tick: Likelihoods) -> list[Event]:
        ticks, break_ns = self._trail.ticks, self._endpointer.break_ticks * 10**9 // TICK_RATE
        is_break = ticks and not 0 < tick.time_ns - ticks[-1].time_ns < break_ns
        events = self.flush() if is_break else []
        self._trail.add(tick)
        return events + self._attended(self._catch_up())

    def flush(self) -> list[Event]:
        trail, events = self._trail, []
        if trail.ticks:
            trail.pad(self._endpointer.if_may_continue)
            spare = self._endpointer.if_may_continue - self._endpointer.after_silence
            events = self._catch_up(spare) + self._give_up(is_last_chance=True)
        events += self._drop_held()
        self._trail, self._partial = Trail(trail.search), []
        return self._attended([event for event in events if event.type != "partial"])

    @property
    def is_closing(self) -> bool:
        """Whether the best path is in a sentence's last word, or past it."""
        return self._trail.best_target() == END

    def switch(self, search: Search) -> None:
        """Listen for another grammar, from the start of any utterance that is under way."""
        self._trail.search = search
        self._restart(0)

    def mute(self, is_muted: bool, time: float) -> None:
        """From that capture time on, in seconds."""
        self._attention.mute(is_muted, time)

    def _attended(self, events: list[Event]) -> list[Event]:
        wake = self._trail.search.wake
        return [passed for event in events for passed in self._attention.filter(event, wake)]

    def _restart(self, start: int) -> None:
        self._trail.restart(start)
        self._partial = []

    def _catch_up(self, spare: int = 0) -> list[Event]:
        """The last `spare` ticks are padding, which only a sentence under way has need of."""
        trail, every, events = self._trail, self._endpointer.partial_every, []
        while trail.unsearched:
            if trail.role == Role.SILENCE_BEFORE and trail.unsearched < spare:
                break
            trail.advance()
            path = self._endpointer.finished(trail)
            if path and self._needs_no_lips(path):
                trail.forget_lips()
                path = self._endpointer.finished(trail)
            if path:
                events += self._conclude(trail.history, path)
                self._restart(path.spans[-1].stop)
            elif trail.role < Role.SILENCE_AFTER and self._is_stale():
                events += self._give_up()
                self._restart(len(trail.history) - self._endpointer.overlap)
            elif trail.role in (Role.WORD, Role.PAUSE) and len(trail.history) % every == 0:
                events += self._report_progress(trail.best_path())
        return events

    def _needs_no_lips(self, path: Path) -> bool:
        check, trail = self._rejector.phonemes, self._trail
        if check is None or all(tick.streams is None for tick in trail.ticks):
            return False
        return check.needs_no_lips(self._rejector.evidence(trail, trail.history, path))

    def _is_stale(self) -> bool:
        return self._endpointer.is_stale(self._trail, has_begun=bool(self._partial or self._held))

    def _report_progress(self, path: Path) -> list[Event]:
        words = [word for word in path.words if word != WILDCARD]
        if (
            words == self._partial
            or not words
            or len(path.states) < self._endpointer.shortest_speech
        ):
            return []
        self._partial = words
        return [sentence_event(self._source, self._trail, path, None)]

    def _give_up(self, is_last_chance: bool = False) -> list[Event]:
        """Account for speech that the search has made no sentence of."""
        if self._held:
            return self._drop_held()
        if not (self._partial or self._endpointer.has_spoken(self._trail)):
            return []
        return [speech_event(self._source, self._trail.speech() or self._trail.ticks)]

    def _conclude(self, history: Sequence[Tokens], path: Path) -> list[Event]:
        trail = self._trail
        evidence = self._rejector.evidence(trail, history, path)
        verdict = self._rejector.judge(trail, path, evidence)
        event = sentence_event(self._source, trail, path, verdict)
        if not verdict.reason:
            trail.command_end_ns = trail.ticks[path.spans[-1].stop - 1].time_ns
        return self._decide(event, verdict, evidence)

    def _decide(self, event: Event, verdict: Verdict, evidence: Evidence) -> list[Event]:
        if verdict.reason:
            return [*self._drop_held(), rejected(event, verdict.reason)]
        gap, most_held = self._endpointer.back_to_back / TICK_RATE, self._endpointer.most_held
        is_apart = self._held and event.start - self._held[-1].end > gap
        events = self._drop_held() if is_apart else []
        self._held.append(event)
        released = max(len(self._held) - most_held, 0) if verdict.runs_on else len(self._held)
        events += self._held[:released]
        del self._held[:released]
        return events

    def _drop_held(self) -> list[Event]:
        held, self._held = self._held, []
        return [rejected(replace(event, confidence=0.0), SPEECH_AFTER) for event in held]
