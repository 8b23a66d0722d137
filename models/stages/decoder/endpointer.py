"""When an utterance is over."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from lipbus.models.base.ticks import TICK_RATE
from lipbus.models.stages.decoder.search import Path, Role
from lipbus.models.stages.decoder.trail import Trail

Ticks = Annotated[int, Meta(ge=1, le=120 * TICK_RATE)]


class Endpointer(Struct, frozen=True):
    """Its lengths are in ticks."""

    after_silence: Ticks = 2
    """A whole sentence is over after this much silence."""
    after_garbage: Ticks = 10
    """Or after this much speech that is no part of it."""
    if_may_continue: Ticks = 15
    """Or after this much of either, if it is also the start of a longer sentence."""
    longest_pause: Ticks = 36
    """Part of a sentence is given up after this."""
    quiet: Ticks = 15
    """Speech that began no sentence is over after this much silence."""
    idle: Ticks = 120
    """The search starts afresh after this long in silence, which bounds its memory."""
    longest_background: Ticks = 480
    """The same when there is no silence, or a choice is still owed."""
    longest_utterance: Ticks = 60 * TICK_RATE
    overlap: Ticks = 12
    """How much is searched again after a fresh start, since a sentence may have just begun."""
    shortest_speech: Ticks = 8
    """Less than this is not worth an event."""
    break_ticks: Ticks = TICK_RATE
    """Ticks that come this far apart belong to different utterances."""
    partial_every: Ticks = 3
    back_to_back: float = 13.5
    """A command that follows another this closely is of the same breath."""
    most_held: Annotated[int, Meta(ge=0)] = 2
    """A command that this many more have followed, back to back, was no scrap of other talk."""
    least_speech_share: float = 0.7
    """A forced sentence must be mostly speech, or every cough would be given one."""

    def __post_init__(self) -> None:
        shortest = min(
            self.longest_pause, self.quiet, self.longest_background, self.longest_utterance
        )
        if self.overlap >= shortest:
            raise ValueError("the endpointer would search the same ticks for ever")

    def with_pause(self, seconds: float) -> "Endpointer":
        """One for which a silence of that length, and none shorter, ends a sentence."""
        ticks = max(round(seconds * TICK_RATE), 1)
        return replace(
            self,
            after_silence=ticks,
            if_may_continue=ticks,
            longest_pause=ticks,
            overlap=min(self.overlap, ticks - 1),
        )

    def finished(self, trail: Trail) -> Path | None:
        """The whole sentence that the best path holds, once no more of it can be coming."""
        if trail.role < Role.SILENCE_AFTER:
            return None
        path = trail.best_path()
        waited = len(trail.history) - path.spans[-1].stop
        lately = path.states[-min(waited, self.after_silence) :]
        if trail.search.may_continue(path.words):
            needed = self.if_may_continue
        elif all(trail.search.roles[state] == Role.SILENCE_AFTER for state in lately):
            needed = self.after_silence
        else:
            needed = self.after_garbage
        return path if waited >= needed else None

    def has_spoken(self, trail: Trail) -> bool:
        return len(trail.speech()) >= self.shortest_speech

    def is_stale(self, trail: Trail, has_begun: bool) -> bool:
        """Whether to give up on what has been heard. It `has_begun` if an event is due for it."""
        if trail.role == Role.PAUSE and trail.lasted >= self.longest_pause:
            return True
        if trail.role == Role.SILENCE_BEFORE and trail.lasted >= self.quiet:
            is_fresh = trail.lasted == self.quiet and (has_begun or self.has_spoken(trail))
            return is_fresh or len(trail.history) > self.idle
        is_waiting = trail.role in (Role.PAUSE, Role.SILENCE_BEFORE)
        return self.is_too_long(trail, in_words=is_waiting or trail.role == Role.WORD)

    def is_too_long(self, trail: Trail, in_words: bool) -> bool:
        searched = len(trail.history)
        return searched >= self.longest_utterance or (
            not in_words and searched > self.longest_background
        )
