"""Puts sound and mouth crops on one 30 Hz grid, by capture time alone."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple, TypeVar

from lipbus.models.base.arrays import Floats
from lipbus.models.base.ticks import MODALITIES, TICK_RATE, Frame, Modality, Sound, tick_time
from lipbus.models.frontends.timeline.clock import Clock
from lipbus.models.frontends.timeline.mouth_track import Area, MouthTrack, Roi
from lipbus.models.frontends.timeline.sound_track import RATE, SoundTrack

EMPTY_TICKS = 2 * TICK_RATE
"""After this many ticks with neither stream, the grid jumps to wherever one resumes."""
T = TypeVar("T")


class Moment(NamedTuple):
    time_ns: int
    window: Floats | None
    """The sound centred on the tick, or None if it is missing or is digital silence."""
    crop: Floats | None
    face: int = 0
    """The number of the face that is read, which changes when another speaks."""


class Grid:
    """A tick comes out once both streams have passed it, and is always later than the last.

    Pieces may be stamped anyhow: `Clock` says what becomes of stamps that jump.

    A stream is no longer waited for when it ends, or while it is stalled: that is, once the other
    delivers again although already `patience_ns` ahead. Feeding whichever is `lagging` therefore
    never stalls either.
    """

    def __init__(
        self, roi: Roi, area: Area, window: int, coming: Collection[Modality], patience_ns: int
    ) -> None:
        self.sound, self.mouth = SoundTrack(window), MouthTrack(roi, area)
        self._window, self._reach_ns = window, window * 10**9 // RATE // 2
        self._open = [modality for modality in MODALITIES if modality in coming]
        self._awaited = set(coming)
        self._patience_ns = patience_ns
        self._tick: int | None = None
        self._empty_ticks = 0
        self._began_ns: int | None = None
        self._clock: Clock[Sound | Frame] = Clock()

    def push(self, piece: Sound | Frame) -> list[Moment]:
        is_sound = isinstance(piece, Sound)
        modality, other = MODALITIES if is_sound else MODALITIES[::-1]
        if self._began_ns is None:
            self._began_ns = piece.time_ns
        if other in self._awaited and (ahead := self._covered(modality)) is not None:
            behind = self._covered(other)
            is_late = ahead - (self._began_ns if behind is None else behind) > self._patience_ns
            if is_late and not self._clock.is_holding_near(other, ahead, self._patience_ns):
                self._awaited.discard(other)
        if modality not in self._open:
            self._open.append(modality)
        self._awaited.add(modality)
        length_ns = piece.end_ns - piece.time_ns if isinstance(piece, Sound) else tick_time(1)
        self._lay_out(self._clock.push(modality, piece.time_ns, length_ns, piece))
        return self._ready()

    def end(self, modality: Modality) -> list[Moment]:
        if modality in self._open:
            self._open.remove(modality)
            self._lay_out(self._clock.flush(modality))
            (self.sound if modality == "audio" else self.mouth).end()
        self._awaited.discard(modality)
        return self._ready()

    def lagging(self) -> Modality | None:
        """The stream to feed next, or None when both have ended."""
        if len(self._open) < 2:
            return next(iter(self._open), None)
        sound, pictures = self._covered("audio"), self._covered("video")
        return "audio" if sound is None or (pictures is not None and sound <= pictures) else "video"

    def _lay_out(self, pieces: list[tuple[int, Sound | Frame]]) -> None:
        for time_ns, piece in pieces:
            if isinstance(piece, Sound):
                self.sound.push(piece._replace(time_ns=time_ns))
            else:
                self.mouth.push(piece._replace(time_ns=time_ns))

    def _covered(self, modality: Modality) -> int | None:
        if modality == "video":
            return self.mouth.covered_ns
        return None if self.sound.covered_ns is None else self.sound.covered_ns - self._reach_ns

    def _ready(self) -> list[Moment]:
        limit: float = float("inf")
        for modality in self._awaited:
            covered = self._covered(modality)
            if covered is None:
                return []
            limit = min(limit, covered)
        moments: list[Moment] = []
        while True:
            if self._tick is None or self._empty_ticks >= EMPTY_TICKS or not self._awaited:
                now = -(2**63) if self._tick is None else tick_time(self._tick)
                times = self.sound.resumes_ns(now), self.mouth.resumes_ns(now)
                resumes = min((time for time in times if time is not None), default=None)
                if resumes is None or resumes > limit:
                    return moments
                if self._tick is None or self._empty_ticks >= EMPTY_TICKS:
                    self._tick = -(-resumes * TICK_RATE // 10**9)
            time_ns = tick_time(self._tick)
            if time_ns > limit:
                return moments
            samples = self.sound.window(time_ns + self._reach_ns, self._window)
            window = samples if samples.any() else None
            moment = Moment(time_ns, window, self.mouth.crop(time_ns, window), self.mouth.face)
            is_empty = moment.window is None and moment.crop is None
            self._empty_ticks = (self._empty_ticks + 1) * is_empty
            self._tick += 1
            moments.append(moment)


def drain(
    sounds: Iterable[Sound],
    frames: Iterable[Frame],
    lagging: Callable[[], Modality | None],
    push: Callable[[Sound | Frame], Iterable[T]],
    end: Callable[[Modality], Iterable[T]],
) -> Iterator[T]:
    """Feed two whole streams to a stage, in the order in which a lossless graph feeds them."""
    pieces: dict[Modality, Iterator[Sound | Frame]] = {"audio": iter(sounds), "video": iter(frames)}
    while modality := lagging():
        piece = next(pieces[modality], None)
        yield from end(modality) if piece is None else push(piece)
