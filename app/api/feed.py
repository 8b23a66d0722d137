"""Pieces of sound and pictures in, as they come, and events out."""

import math
from collections.abc import Collection

from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import Event, Frame, Modality, Sound
from lipbus.models.pipeline import BLOCK, Pipeline
from lipbus.models.stages.decoder.search import Search
from lipbus.nodes.muting import stream_time

GATHERED_NS, MOST_GATHERED = 200_000_000, 500
"""Until a command nears its end, input is worked through in batches this long, which is cheaper."""


class Feed:
    """For one thread at a time. `modalities` are the streams that have not ended."""

    def __init__(self, pipeline: Pipeline, modalities: Collection[Modality]) -> None:
        self._pipeline, self.modalities = pipeline, list(modalities)
        self._pieces: list[Sound | Frame] = []
        self._fed_ns: int | None = None
        self._decoded_ns: int | None = None

    def push(self, piece: Sound | Frame) -> list[Event]:
        self._pieces.append(piece)
        until_ns = piece.end_ns if isinstance(piece, Sound) else piece.time_ns
        self._fed_ns = until_ns if self._fed_ns is None else max(self._fed_ns, until_ns)
        is_due = abs(until_ns - self._pieces[0].time_ns) >= GATHERED_NS
        is_due |= len(self._pieces) > MOST_GATHERED
        return self.end(()) if is_due or self._pipeline.tail.decoder.is_closing else []

    def switch(self, search: Search) -> None:
        self._pipeline.tail.decoder.switch(search)

    def mute(self, is_muted: bool, now_ns: int | None = None) -> None:
        """From the capture time `now_ns` on: by default, the end of what has been pushed."""
        now_ns = self._fed_ns if now_ns is None else now_ns
        if now_ns is not None and self._decoded_ns is not None:
            now_ns = stream_time(now_ns, self._decoded_ns)
        self._pipeline.tail.decoder.mute(is_muted, -math.inf if now_ns is None else now_ns / 1e9)

    def end(self, ending: Collection[Modality]) -> list[Event]:
        """Work through what has been gathered, then end these streams."""
        pieces, self._pieces, extractor = self._pieces, [], self._pipeline.extractor
        with one_thread():
            ticks = [tick for piece in pieces[:-1] for tick in extractor.push(piece, BLOCK)]
            ticks += extractor.push(pieces[-1]) if pieces else []
            ticks += [tick for modality in ending for tick in extractor.end(modality)]
            self._decoded_ns = ticks[-1].time_ns if ticks else self._decoded_ns
            events = self._pipeline.classify(ticks)
            self.modalities = [each for each in self.modalities if each not in ending]
            return events + (self._pipeline.flush() if ending and not self.modalities else [])

    def finish(self) -> list[Event]:
        return self.end(self.modalities)
