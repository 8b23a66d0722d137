"""What a live graph gives up when its nodes fall behind, and when it takes that back."""

import logging
import math
from collections.abc import Collection, Mapping
from typing import Literal

Loss = Literal["pictures", "stream"]
STEP_SECONDS = 0.5
"""How long a step is given to show what it does."""
LEASE_SECONDS = 1.5
"""A `features` node takes back what it has shed, unless it is told again within this."""
CALM_SECONDS, LONGEST_CALM_SECONDS = 4.0, 60.0
"""How long all must have kept up before more is taken back, and before a load that was too much
is tried again. Each such try that fails doubles the wait for the next, up to the second."""
CATCHING_UP = 0.9
"""A lag that shrinks to this share of itself in a step needs no further one."""

log = logging.getLogger("lipbus")


class Shedder:
    """Sheds pictures first, then whole streams but for one, from the end of the graph's file.

    `streams` names the `features` nodes, and says of each whether it can do without its pictures.
    """

    def __init__(self, streams: Mapping[str, bool]) -> None:
        self._streams = streams
        self._steps: list[tuple[str, Loss]] = []
        self._lag, self._stride = 0.0, 0
        """The stride doubles while steps go the same way. Below 0, they are being taken back."""
        self._too_few = -1
        """How many steps had been taken when the latest overload began."""
        self._calm_since, self._retry_seconds = -math.inf, CALM_SECONDS

    @property
    def shed(self) -> dict[str, Loss]:
        return dict(self._steps)

    def step(self, now: float, lag: float, behind: Collection[str]) -> None:
        """Call it every `STEP_SECONDS` with the streams that are behind and by how much in all."""
        was_behind, is_catching_up = self._lag > 0, lag < CATCHING_UP * self._lag
        self._lag = lag
        if behind:
            if not was_behind:
                is_again = self._stride < 0 and now < self._calm_since + LONGEST_CALM_SECONDS
                wait = min(2 * self._retry_seconds, LONGEST_CALM_SECONDS)
                self._retry_seconds = wait if is_again else CALM_SECONDS
                self._too_few, self._stride = len(self._steps), 0
            self._calm_since = now
            if not is_catching_up:
                self._stride = min(max(2 * self._stride, 1), math.ceil(len(self._streams) / 4))
                self._shed(behind)
        elif self._steps:
            spare = len(self._steps) - self._too_few - 1
            if now >= self._calm_since + (CALM_SECONDS if spare else self._retry_seconds):
                most = math.ceil(len(self._streams) / 8)
                self._stride = -min(max(-2 * self._stride, 1), most) if spare < 0 else -1
                self._take_back(min(math.ceil(spare / 2), most) if spare > 0 else -self._stride)
                self._calm_since = now

    def _shed(self, behind: Collection[str]) -> None:
        shed, last_first = self.shed, [*self._streams][::-1]
        order = sorted(last_first, key=lambda name: name not in behind)
        if seeing := [name for name in order if self._streams[name] and name not in shed]:
            for name in seeing[: self._stride]:
                self._steps.append((name, "pictures"))
                log.warning("%s: the graph is overloaded; shedding its pictures", name)
            if len(seeing) <= self._stride:
                self._stride = 0  # Streams are dearer, so they start one at a time.
            return
        hearing = [name for name in order if shed.get(name) != "stream"]
        self._stride = min(self._stride, math.ceil(len(hearing) / 5))
        for name in [name for name in hearing[:-1] if name in behind][: self._stride]:
            self._steps.append((name, "stream"))
            log.warning("%s: the graph is overloaded; shedding the stream", name)

    def _take_back(self, count: int) -> None:
        for _ in range(min(count, len(self._steps))):
            name, loss = self._steps.pop()
            what = "its pictures" if loss == "pictures" else "the stream"
            log.warning("%s: there is room again; taking back %s", name, what)
