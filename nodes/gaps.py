"""In a live graph, whoever loses signal leaves a hole in the ticks, and no command spans a hole.

What is left of a sentence may well be another sentence, so it cannot be judged by its own scores.
A stream of digital silence has ticks that hold nothing, but it has no hole.
"""

from lipbus.models.base.ticks import MODALITIES, TICK_RATE, Likelihoods, Modality, nearest_tick
from lipbus.models.frontends.timeline.grid import EMPTY_TICKS
from lipbus.protocol.messages import Features, Message

LOST_SIGNAL = "some of the signal around it was lost"
CLEAR_SECONDS = 0.5
"""A command must start this long after a hole, or its first words may have been in the hole."""
FILE_GAP_TICKS = EMPTY_TICKS // 2
"""The grid leaps a file's gap only after a long run of empty ticks, and that is no hole."""


def _is_empty(tick: Message) -> bool:
    if isinstance(tick, Features):
        return tick.sound is None and tick.lips is None
    return getattr(tick, "scores", None) is None


class Holes:
    """Finds the holes in one stream's ticks, whether it is live or a recording of a live one.

    It `is_cut` if it was under way before its first tick here.
    """

    def __init__(self, is_live: bool, is_cut: bool) -> None:
        self._is_live, self._is_cut = is_live, is_cut
        self._last: int | None = None
        self._empty_ticks = 0
        self.resumed_ns: int | None = None
        """The time of the first tick after the latest hole."""

    def note(self, tick: Message) -> None:
        number = nearest_tick(tick.time_ns)
        has_jumped = self._is_cut if self._last is None else number - self._last not in (0, 1)
        if has_jumped and (self._is_live or self._empty_ticks < FILE_GAP_TICKS):
            self.resumed_ns = tick.time_ns
        self._last, self._empty_ticks = number, self._empty_ticks + 1 if _is_empty(tick) else 0

    def any_since(self, time_ns: float) -> bool:
        return self.resumed_ns is not None and self.resumed_ns > time_ns


class Puncher:
    """Makes a hole at each time where one of a stream's two inputs broke off or came back."""

    def __init__(self) -> None:
        self._due_ns: list[float] = []

    def punch(self, *times_ns: float) -> None:
        self._due_ns = [*self._due_ns[-TICK_RATE:], *times_ns]

    def spares(self, time_ns: int) -> bool:
        """Whether the tick at this time, which is the next one, is to be published."""
        due_ns, self._due_ns = self._due_ns, [each for each in self._due_ns if each > time_ns]
        return len(due_ns) == len(self._due_ns)


class Deliveries:
    """Which SVMs each tick was fused from. Fusion goes on without one that is late."""

    def __init__(self) -> None:
        self._waiting: dict[Modality, set[int]] = {modality: set() for modality in MODALITIES}
        self._last: tuple[int, list[bool], float] | None = None

    def note(self, modality: Modality, time_ns: int) -> None:
        number = nearest_tick(time_ns)
        if self._last is None or not 0 <= self._last[0] - number < 60 * TICK_RATE:
            self._waiting[modality].add(number)

    def spares(self, tick: Likelihoods) -> bool:
        """Not if the stream with the most weight broke off or came back at this tick."""
        number = nearest_tick(tick.time_ns)
        came = [number in numbers for numbers in self._waiting.values()]
        for numbers in self._waiting.values():
            numbers.discard(number)
        last, self._last = self._last, (number, came, tick.audio_weight)
        if last is None or came == last[1]:
            return True
        weights = last[2], tick.audio_weight
        shares = max(weights), 1 - min(weights)
        changes = zip(came, last[1], shares, strict=True)
        return all(now == before or share < 0.5 for now, before, share in changes)
