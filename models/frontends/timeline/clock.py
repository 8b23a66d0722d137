"""The one policy for timestamps that jump, shared by sound and pictures.

docs/limits.md states it for users. `Grid` applies it to all that it is fed. A media file's reader
applies it first, to packets, because only their order in the file says which belong together.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

JUMP_NS = 500_000_000
"""A piece stamped further than this from where its stream had got to has jumped."""
CONFIRMED_NS = 250_000_000
"""A jump is believed once the stream has kept to it for this long."""
APART_NS = 2 * 10**9
"""Streams on one clock arrive within this of each other."""
T = TypeVar("T")


class _Piece(NamedTuple, Generic[T]):
    stamp_ns: int
    length_ns: int
    content: T


@dataclass
class _Stream(Generic[T]):
    first_ns: int
    start_ns: int
    """Where its latest piece starts on the time line."""
    end_ns: int
    shift_ns: int = 0
    """What is added to its stamps."""
    lead_ns: int = 0
    """How far it was ahead of the others before any jump."""
    held: list[_Piece[T]] = field(default_factory=list)

    def place(self, piece: _Piece[T], time_ns: int) -> tuple[int, T]:
        self.start_ns, self.end_ns = time_ns, max(self.end_ns, time_ns + piece.length_ns)
        return time_ns, piece.content


class _Leap(NamedTuple):
    """One stream has leapt far ahead of another. Each one's end at that moment is noted."""

    size_ns: int
    ahead: Hashable
    ahead_ns: int
    behind: Hashable
    behind_ns: int


def _follows(time_ns: int, start_ns: int, end_ns: int) -> bool:
    """Whether a piece at `time_ns` goes on from one with that start and end. It may overlap it."""
    return min(start_ns, end_ns - JUMP_NS) < time_ns < end_ns + JUMP_NS


class Clock(Generic[T]):
    """Stamped pieces in, in their order of arrival; each out with its time on one time line.

    - A few stray stamps are ignored: those pieces go where they were due.
    - A jump forward is a gap, however long.
    - After a jump back, time runs on, and streams that jump together stay in step.
    - A stream that goes on as before while another leaps ahead is moved up beside it.
    """

    def __init__(self) -> None:
        self._streams: dict[Hashable, _Stream[T]] = {}
        self._leap: _Leap | None = None

    def push(self, name: Hashable, stamp_ns: int, length_ns: int, item: T) -> list[tuple[int, T]]:
        """The pieces of the stream `name` whose times are now known, in order."""
        piece = _Piece(stamp_ns, length_ns, item)
        if name not in self._streams:
            return self._begin(name, piece)
        stream, placed = self._streams[name], []
        if stream.held:
            last = stream.held[-1]
            if not _follows(stamp_ns, last.stamp_ns, last.stamp_ns + last.length_ns):
                from_old = abs(stamp_ns + stream.shift_ns - stream.end_ns)
                is_back = from_old < abs(stamp_ns - last.stamp_ns)
                placed = self._ignore_jump(stream) if is_back else self._accept_jump(name)
        if not stream.held and _follows(stamp_ns + stream.shift_ns, stream.start_ns, stream.end_ns):
            self._move_up(name)
            placed.append(stream.place(piece, stamp_ns + stream.shift_ns))
            stream.lead_ns = stream.end_ns - min(each.end_ns for each in self._streams.values())
            return placed
        stream.held.append(piece)
        if stamp_ns + length_ns - stream.held[0].stamp_ns >= CONFIRMED_NS:
            placed += self._accept_jump(name)
        return placed

    def flush(self, name: Hashable) -> list[tuple[int, T]]:
        """What a stream that has ended still holds back."""
        return self._accept_jump(name) if name in self._streams else []

    def is_holding_near(self, name: Hashable, time_ns: int, reach_ns: int) -> bool:
        """Whether a stream seems to be back at about this time, though that is not yet believed."""
        stream = self._streams.get(name)
        if stream is None or not stream.held:
            return False
        return abs(stream.held[-1].stamp_ns + stream.shift_ns - time_ns) <= reach_ns

    def _begin(self, name: Hashable, piece: _Piece[T]) -> list[tuple[int, T]]:
        others = list(self._streams.items())
        partner = self._partner(piece.stamp_ns, 0)
        shift_ns = partner.shift_ns if partner else 0
        time_ns = piece.stamp_ns + shift_ns
        stream = self._streams[name] = _Stream(time_ns, time_ns, time_ns, shift_ns)
        placed = [stream.place(piece, time_ns)]
        for other_name, other in others:
            if time_ns - other.start_ns > APART_NS:
                self._note_leap(name, time_ns - other.start_ns)
            elif other.first_ns - time_ns > APART_NS:
                self._note_leap(other_name, other.first_ns - time_ns)
        return placed

    def _ignore_jump(self, stream: _Stream[T]) -> list[tuple[int, T]]:
        held, stream.held = stream.held, []
        return [stream.place(piece, stream.end_ns) for piece in held]

    def _accept_jump(self, name: Hashable) -> list[tuple[int, T]]:
        stream = self._streams[name]
        held, stream.held = stream.held, []
        if not held:
            return []
        stamp_ns, before_ns = held[0].stamp_ns, stream.end_ns
        partner = self._partner(stamp_ns, stream.shift_ns)
        stream.shift_ns = max((partner or stream).shift_ns, before_ns - stamp_ns)
        if partner:
            partner.shift_ns = stream.shift_ns
        placed = [stream.place(piece, piece.stamp_ns + stream.shift_ns) for piece in held]
        self._note_leap(name, placed[0][0] - before_ns)
        return placed

    def _partner(self, stamp_ns: int, shift_ns: int) -> _Stream[T] | None:
        """Another stream that has already made the same jump, if there is one."""
        for other in self._streams.values():
            fitting_ns = other.end_ns - stamp_ns
            if abs(other.shift_ns - fitting_ns) < abs(shift_ns - fitting_ns):
                return other
        return None

    def _note_leap(self, name: Hashable, size_ns: int) -> None:
        stream = self._streams[name]
        for other_name, other in self._streams.items():
            # A stream that only arrives late is as far behind after the other's gap as before it.
            if stream.end_ns - other.end_ns > max(APART_NS, stream.lead_ns + JUMP_NS):
                self._leap = _Leap(size_ns, name, stream.end_ns, other_name, other.end_ns)
            elif other is not stream:
                other.lead_ns = min(other.lead_ns, max(other.end_ns - stream.end_ns, 0))

    def _move_up(self, name: Hashable) -> None:
        """If both streams keep coming after one has leapt, that was no gap but another clock."""
        leap = self._leap
        if leap is None:
            return
        ahead, behind = self._streams[leap.ahead], self._streams[leap.behind]
        lead_ns = ahead.end_ns - behind.end_ns
        gone_on_ns = min(ahead.end_ns - leap.ahead_ns, behind.end_ns - leap.behind_ns)
        if lead_ns <= APART_NS:
            self._leap = None
        elif name == leap.behind and gone_on_ns >= JUMP_NS:
            # The lead is only as exact as the pieces are short, so a leap that explains it is used.
            explains = abs(leap.size_ns - lead_ns) < APART_NS < leap.size_ns
            behind.shift_ns += leap.size_ns if explains else lead_ns
            self._leap, ahead.lead_ns = None, 0
