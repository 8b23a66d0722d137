"""One take of one stream in the `features` node, with holes where a live one lost signal."""

import math
from collections.abc import Collection, Iterator

from lipbus.models.base import ticks
from lipbus.models.base.ticks import SILENT_LEVEL, TICK_RATE, Modality, nearest_tick, tick_time
from lipbus.models.frontends.timeline.mouth_track import BRIDGED_NS
from lipbus.models.model import Model
from lipbus.models.pipeline import new_extractor
from lipbus.models.stages.features import FeatureExtractor
from lipbus.nodes.gaps import Puncher
from lipbus.protocol.messages import End, Features, Message, Picture, Sound

LIVE_PATIENCE_NS = 300_000_000
SOUND_GAP_NS = 120_000_000
"""A device's stamps may step by less than this on a busy machine, and no word fits in it."""
EDGE_TICKS = TICK_RATE // 2
"""So many empty ticks beyond a hole carry it through the SVMs' look-ahead, to the decoder."""
CALM_TICKS = TICK_RATE


class Take:
    """`coming` are the streams to wait for."""

    def __init__(self, model: Model, end: End, coming: Collection[Modality], is_live: bool) -> None:
        self.end, self.coming = end, set(coming)
        self.is_cut = False
        """Whether its start may have been shed."""
        self._model, self._is_live = model, is_live
        self._last: int | None = None
        """The latest tick that was made."""
        self._forget()

    def _forget(self) -> None:
        self._extractor: FeatureExtractor | None = None
        self._puncher = Puncher()
        self._heard_ns, self._sequence, self._is_deaf = math.inf, 0, False
        self._seen: Picture | None = None
        self._is_blind = False
        self._calm_ticks, self._sound = 0, b""

    @property
    def is_calm(self) -> bool:
        """Whether, for a while, the speech encoder has slept and any lips have been still."""
        return self._calm_ticks >= CALM_TICKS

    @property
    def extractor(self) -> FeatureExtractor:
        if self._extractor is None:
            self._extractor = new_extractor(self._model, self.coming, LIVE_PATIENCE_NS)
        return self._extractor

    def hear(self, message: Sound) -> Iterator[Message]:
        sound = ticks.Sound(message.time_ns, message.samples, message.rate)
        is_next, self._sequence = message.sequence <= self._sequence + 1, message.sequence
        if sound.time_ns > self._heard_ns + (SOUND_GAP_NS if is_next else 0):
            self._puncher.punch(self._heard_ns, sound.time_ns)
        self._heard_ns = sound.end_ns
        return self._publish(self.extractor.push(sound))

    def see(self, message: Picture) -> Iterator[Message]:
        seen, self._seen = self._seen, message
        has_lost = seen and message.sequence != seen.sequence + 1
        if seen and has_lost and message.time_ns > seen.time_ns + BRIDGED_NS:
            self._puncher.punch(seen.time_ns, message.time_ns)
        elif self._is_blind:
            self._puncher.punch(message.time_ns)
        self._is_blind = False
        made = self.extractor.push(ticks.Frame(message.time_ns, message.pixels))
        yield from self._publish(made)
        if (mouth := self.extractor.mouth) is not None:
            yield Picture(stream=self.end.stream, time_ns=message.time_ns, pixels=mouth)

    def stop(self, modality: Modality) -> Iterator[Message]:
        """That stream has ended, or is no longer waited for."""
        self.coming.discard(modality)
        self._heard_ns = math.inf if modality == "audio" else self._heard_ns
        return self._publish(self._extractor.end(modality) if self._extractor else [])

    def shed_pictures(self) -> Iterator[Message]:
        if self._seen and self._extractor and self._extractor.mouth is not None:
            self._puncher.punch(self._seen.time_ns)
        self._seen, self._is_blind = None, True
        return self.stop("video")

    def shed(self) -> Iterator[Message]:
        if self._extractor and self._last is not None:
            yield from self._edge(self._last + 2)
        self.is_cut = True
        self._forget()

    def _edge(self, first: int) -> Iterator[Message]:
        for number in range(first, first + EDGE_TICKS):
            yield self._message(ticks.Features(tick_time(number), None, None, SILENT_LEVEL, 0.0))

    def _publish(self, made: list[ticks.Features]) -> Iterator[Message]:
        if made and self.is_cut and self._last is None:
            yield from self._edge(nearest_tick(made[0].time_ns) - EDGE_TICKS - 1)
        if made:
            self._note_calm(made)
        for tick in made:
            self._last = nearest_tick(tick.time_ns)
            was_deaf, self._is_deaf = self._is_deaf, tick.time_ns > self._heard_ns
            is_whole = self._puncher.spares(tick.time_ns) and was_deaf == self._is_deaf
            if is_whole or not self._is_live:
                yield self._message(tick)

    def _note_calm(self, made: list[ticks.Features]) -> None:
        sound = b"" if made[-1].sound is None else made[-1].sound.tobytes()
        is_still = max(tick.motion for tick in made) <= self._model.decoder.rejector.still_motion
        self._calm_ticks = self._calm_ticks + len(made) if is_still and sound == self._sound else 0
        self._sound = sound

    def _message(self, tick: ticks.Features) -> Features:
        return Features(stream=self.end.stream, take=self.end.take, **tick._asdict())
