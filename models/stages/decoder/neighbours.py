"""A command is a whole utterance. This listens for the same voice on either side of a sentence."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from lipbus.models.base.ticks import SILENT_LEVEL
from lipbus.models.language.units import SILENCE
from lipbus.models.stages.decoder.search import Span
from lipbus.models.stages.decoder.trail import Tick, Trail


class Neighbours(NamedTuple):
    """How many ticks of the same voice there were, close to the sentence."""

    before: float
    after: float
    lately: float
    """In all the time that the room is judged by."""


class NeighbourCheck(Struct, frozen=True):
    near_ticks: int = 10
    """Speech this close to a sentence is part of the same utterance."""
    least_speech: float = 0.5
    """A tick that is no likelier than this to be speech is left out, lest doubts add up."""
    most_ticks: float = 2.5
    """Fewer ticks of speech than this may be a breath, or the edge of a word."""
    touching_ticks: int = 2
    """So many just before it count twice: the rest of a short word may hide in its first."""
    room_ticks: int = 60
    """The room is judged by this long before. If it was `room_margin` decibels quieter than the
    sentence, what is no louder than the room is a television or other people."""
    room_margin: float = 6.5
    short_ticks: int = 30
    short_room_margin: float = 10.0
    """A sentence no longer than that needs this margin, or it may be the stressed word of talk."""
    sure_speech: float = 0.9
    sure_weight: float = 0.7
    """After one, a tick this sure to be speech counts so much, even if no louder than the room.
    The encoder follows the louder voice, and is seldom so sure of another just after it."""
    faintest: float = 28.0
    """A sound this many decibels below the sentence's loudest is not the same voice."""
    lead: float = 3.0
    """With lips in view, speech is the speaker's only where fusion puts silence this far behind."""
    talk_ticks: float = 12.0
    talk_cost: float = 4.0
    """So many ticks of talk lately lower the log odds by this much: it may be a pause in talk."""
    scrap_ticks: int = 20
    """A longer sentence pays less of that, being unlikely by chance. It may be a second try."""

    def count(self, trail: Trail, spans: Sequence[Span], n_words: int) -> Neighbours:
        """Beyond all the `spans`, which may be those of several alignments of one sentence."""
        first, last = min(span.start for span in spans), max(span.stop for span in spans)
        earlier, peak = trail.before(first), max(tick.level for tick in trail.ticks[first:last])
        room = [tick.level for tick in earlier[-self.room_ticks : -self.near_ticks]]
        room_level = float(np.percentile(room, 98)) if room else SILENT_LEVEL
        floor = faintest = peak - self.faintest
        is_short = last - first <= self.short_ticks
        if room_level < peak - (self.short_room_margin if is_short else self.room_margin):
            floor = max(floor, room_level + 1)

        def speech(ticks: Sequence[Tick], floor: float, least: float = self.least_speech) -> float:
            """The sum of the ticks' probabilities of speech, where they are over `least`."""
            loud = (tick for tick in ticks if tick.level > floor and trail.is_after_command(tick))
            return sum(chance for chance in map(self._chance_of_speech, loud) if chance > least)

        after = trail.ticks[last : len(trail.history)][: self.near_ticks]
        sure = self.sure_weight * speech(after, faintest, self.sure_speech) if is_short else 0
        before = earlier[-self.near_ticks :]
        if n_words > 1:  # A word said alone often begins with a hum or a hiss.
            before += earlier[::-1][: self.touching_ticks]
        return Neighbours(
            speech(before, floor),
            max(speech(after, floor), sure),
            speech(earlier[-self.room_ticks :], floor),
        )

    def doubt(self, neighbours: Neighbours, n_ticks: int) -> float:
        """What talk before it takes from the log odds of a sentence of that length."""
        talk = min(neighbours.lately / self.talk_ticks, 1)
        return self.talk_cost * talk * min(self.scrap_ticks / n_ticks, 1)

    def _chance_of_speech(self, tick: Tick) -> float:
        is_own = tick.motion is None or tick.scores[SILENCE] < -self.lead
        if tick.phonemes is None or not is_own:
            return 0.0
        return 1 - math.exp(min(tick.phonemes[SILENCE], 0))
