"""Whether commands count just now: not while muted and, with a wake phrase, only after it."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

from lipbus.models.base.ticks import Event
from lipbus.models.stages.decoder.events import rejected

NOT_WOKEN = "the wake phrase was not said"
AWAKE_SECONDS = 5.0
"""A command counts if it starts this soon after an utterance that began with the wake phrase."""
SLACK_SECONDS = 0.15
"""People start to speak as they press a key, and let go as they finish."""
MOST_SWITCHES = 256


class Attention:
    def __init__(self) -> None:
        self._awake_until = -math.inf
        self._muted: deque[list[float]] = deque(maxlen=MOST_SWITCHES)
        """When each mute began and ended, in seconds of capture time."""

    def mute(self, is_muted: bool, time: float) -> None:
        was_muted = bool(self._muted) and self._muted[-1][1] == math.inf
        if is_muted and not was_muted:
            self._muted.append([time, math.inf])
        elif was_muted and not is_muted:
            self._muted[-1][1] = time

    def filter(self, event: Event, wake: Sequence[str]) -> list[Event]:
        """Nothing of muted speech comes out. The wake phrase is taken off, and is no event."""
        slack = min(SLACK_SECONDS, (event.end - event.start) / 2)
        if any(
            start < event.end - slack and event.start + slack < end for start, end in self._muted
        ):
            return []
        if not wake:
            return [event]
        said = [word.word for word in event.words]
        is_woken = said[: len(wake)] == list(wake)
        if event.type == "final" and (is_woken or event.start <= self._awake_until):
            self._awake_until = event.end + AWAKE_SECONDS if is_woken else self._awake_until
        elif event.type == "final":
            return [rejected(event, NOT_WOKEN)]
        if not is_woken:
            return [event] if event.type != "partial" or event.start <= self._awake_until else []
        words = event.words[len(wake) :]
        if not words:
            return [event] if event.type == "rejected" else []
        return [replace(event, text=" ".join(said[len(wake) :]), start=words[0].start, words=words)]
