"""The `decoder` stage: finds utterances in an endless stream of scores, in bounded memory."""

from collections.abc import Callable, Sequence

import numpy as np

from lipbus.models.base.arrays import Floats
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import TICK_RATE, Event, EventType, Likelihoods, Word
from lipbus.models.frontends.sound import SILENT_LEVEL
from lipbus.models.language.grammar.automaton import END
from lipbus.models.language.units import SILENCE
from lipbus.models.model import Model
from lipbus.models.stages.decoder.judge import FADE_DECIBELS, Evidence, Heard, weigh
from lipbus.models.stages.decoder.search import Path, Role, Search
from lipbus.models.stages.decoder.viterbi import Tokens

# All in ticks. An utterance is over after this much silence, or speech that is not part of it.
END_SILENCE, END_GARBAGE, END_IF_MAY_CONTINUE = 2, 10, 15
LONGEST_PAUSE, LONGEST_UTTERANCE = 36, 60 * TICK_RATE
QUIET, IDLE, KEPT = 15, 120, 12
SHORTEST_SPEECH, PARTIAL_EVERY = 8, 3

ACCEPTED = 0.5
MISSING_COST = 3.0
"""What a word pays for a tick with neither sound nor lips, which is taken for silence."""


class Decoder:
    """With `reject` off it forces a sentence on whatever it would have rejected.

    With `whole`, the stream is one utterance, as in an isolated-word recognizer.
    """

    def __init__(
        self, model: Model, search: Search, reject: bool, source: str = "", whole: bool = False
    ) -> None:
        self._judge, self._search = model.judge, search
        self._reject, self._source, self._whole = reject, source, whole
        self._missing = np.full(len(model.units) + 1, -MISSING_COST, np.float32)
        self._missing[SILENCE] = 0
        self._ticks: list[Heard] = []
        self._has_chosen = False
        self.on_evidence: Callable[[Evidence], None] = lambda _: None
        """Called with the evidence for each whole sentence, just before its event is made."""
        self._restart(0)

    def push(self, tick: Likelihoods) -> list[Event]:
        scores, best = self._missing, 0.0
        if tick.scores is not None:
            if len(tick.scores) != len(scores) - 1:
                raise InputError("the scores are not for this model's units")
            best, scores = float(tick.scores.max()), np.empty_like(scores)
            np.subtract(tick.scores, best, out=scores[:-1])
            scores[-1] = -self._judge.garbage_cost
        is_break = self._ticks and not 0 < tick.time_ns - self._ticks[-1].time_ns < 10**9
        events = self.flush() if is_break else []
        level = SILENT_LEVEL if tick.level is None else tick.level
        last = self._ticks[-1] if self._ticks else None
        echo = max(last.level, last.echo) - FADE_DECIBELS if last else SILENT_LEVEL
        self._ticks.append(
            Heard(tick.time_ns, scores, best, tick.audio_weight, tick.motion, level, echo)
        )
        return events if self._whole else events + self._catch_up()

    def flush(self) -> list[Event]:
        events: list[Event] = []
        if self._ticks:
            silence = self._ticks[-1]._replace(
                scores=self._missing, best=0.0, motion=None, level=SILENT_LEVEL
            )
            self._ticks += [silence] * END_IF_MAY_CONTINUE
            events = [] if self._whole else self._catch_up(is_ending=True)
            events += self._give_up(is_last_chance=True)
        self._restart(len(self._ticks))
        return [event for event in events if event.type != "partial"]

    @property
    def is_closing(self) -> bool:
        """Whether the best path is in a sentence's last word, or past it."""
        if not self._history:
            return False
        tokens, trellis = self._history[-1], self._search.trellis
        chain = int(trellis.chain_of[tokens.states[tokens.scores.argmax()]])
        return trellis.chains[chain].target == END

    def switch(self, search: Search) -> None:
        """Listen for another grammar, from the start of any utterance that is under way."""
        self._search = search
        self._restart(0)

    def _restart(self, start: int) -> None:
        """Forget the ticks before `start`, and search those after it afresh."""
        del self._ticks[:start]
        self._history: list[Tokens] = []
        self._role, self._since = Role.SILENCE_BEFORE, 0
        self._partial: list[str] = []

    def _catch_up(self, is_ending: bool = False) -> list[Event]:
        events = []
        while len(self._history) < len(self._ticks):
            if is_ending and self._role == Role.SILENCE_BEFORE and self._is_padding():
                break
            scores = self._ticks[len(self._history)].scores
            self._history.append(self._search.step(self._history, scores))
            events += self._look()
        return events

    def _is_padding(self) -> bool:
        return len(self._ticks) - len(self._history) < END_IF_MAY_CONTINUE - END_SILENCE

    def _look(self) -> list[Event]:
        """Act on where the best path now stands."""
        now, tokens = len(self._history), self._history[-1]
        best = int(tokens.scores.argmax())
        role = self._search.roles[tokens.states[best]]
        if role != self._role:
            self._role, self._since = role, now - 1
        if role >= Role.SILENCE_AFTER:
            return self._end_if_over(self._search.path(self._history, best))
        lasted = now - self._since
        if role == Role.PAUSE and (self._reject or self._has_chosen):
            is_over = lasted >= LONGEST_PAUSE
        elif role == Role.SILENCE_BEFORE and (self._reject or self._has_chosen):
            is_over = lasted >= QUIET and (now > IDLE or (lasted == QUIET and self._is_speech()))
        else:
            is_over = role != Role.WORD and now > 4 * IDLE
        if is_over or now >= LONGEST_UTTERANCE:
            events = self._give_up()
            self._restart(now - KEPT)
            return events
        if role >= Role.WORD and now % PARTIAL_EVERY == 0:
            path = self._search.path(self._history, best)
            words = [span.word for span in path.spans]
            if words != self._partial and len(path.states) >= SHORTEST_SPEECH:
                self._partial = words
                return [self._event("partial", path)]
        return []

    def _end_if_over(self, path: Path) -> list[Event]:
        roles = {self._search.roles[state] for state in path.states[-END_SILENCE:]}
        needed = END_SILENCE if roles == {Role.SILENCE_AFTER} else END_GARBAGE
        stop = path.spans[-1].stop
        if self._search.may_continue([span.word for span in path.spans]):
            needed = END_IF_MAY_CONTINUE
        if len(self._history) - stop < needed:
            return []
        event = self._conclude(self._history, path)
        self._restart(stop)
        return [event]

    def _speech(self) -> list[Heard]:
        return [tick for tick in self._ticks if tick.scores[SILENCE] < tick.scores[-1]]

    def _is_speech(self) -> bool:
        return bool(self._partial) or len(self._speech()) >= SHORTEST_SPEECH

    def _give_up(self, is_last_chance: bool = False) -> list[Event]:
        """Account for speech that the search has made no sentence of."""
        speech = self._speech()
        is_owed = is_last_chance and not self._has_chosen
        is_owed &= any(tick.scores is not self._missing for tick in self._ticks)
        if self._whole or (not self._reject and (is_owed or len(speech) >= SHORTEST_SPEECH)):
            forced = self._search.force([tick.scores for tick in self._ticks])
            spoken = sum(span.stop - span.start for span in forced[1].spans) if forced else 0
            if forced and (is_owed or len(speech) > 0.7 * spoken):
                return [self._conclude(*forced)]
        if not self._reject or not self._is_speech():
            return []
        speech = speech or self._ticks
        start, end = _seconds(speech[0], -1), _seconds(speech[-1], 1)
        return [Event("rejected", self._source, "", start, end, 0.0, _weight(speech), {}, [])]

    def _conclude(self, history: Sequence[Tokens], path: Path) -> Event:
        evidence = weigh(self._search, self._ticks, history, path)
        self.on_evidence(evidence)
        is_command, right = self._judge.is_command(evidence), self._judge.words_right(evidence)
        self._has_chosen = True
        if is_command > ACCEPTED:  # One command may follow hard on another.
            stop = path.spans[-1].stop
            self._ticks[stop:] = [tick._replace(echo=SILENT_LEVEL) for tick in self._ticks[stop:]]
        if self._reject and is_command < ACCEPTED:
            return self._event("rejected", path, right, is_command)
        return self._event("final", path, right, is_command)

    def _event(
        self, kind: EventType, path: Path, right: Floats | None = None, is_command: float = 0.0
    ) -> Event:
        ticks = self._ticks
        right = np.zeros(len(path.spans)) if right is None else right
        words = [
            Word(word, _seconds(ticks[start], -1), _seconds(ticks[stop - 1], 1), round(sure, 4))
            for (word, start, stop), sure in zip(path.spans, right.tolist(), strict=True)
        ]
        said = [word.word for word in words]
        return Event(
            type=kind,
            source=self._source,
            text=" ".join(said),
            start=words[0].start,
            end=words[-1].end,
            confidence=round(is_command * float(right.prod()), 4),
            audio_weight=_weight(ticks[path.spans[0].start : path.spans[-1].stop]),
            slots=(self._search.grammar.slots(said) or {}) if kind == "final" else {},
            words=words,
        )


def _seconds(tick: Heard, side: int) -> float:
    """When a tick begins (-1) or ends (1)."""
    return round(max(tick.time_ns / 1e9 + side / (2 * TICK_RATE), 0), 3)


def _weight(ticks: Sequence[Heard]) -> float:
    return round(sum(tick.audio_weight for tick in ticks) / len(ticks), 3)
