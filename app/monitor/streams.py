"""The last few seconds of each stream that is playing now."""

import base64
import math
import time
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from lipbus.models.model import Model
from lipbus.protocol import messages
from lipbus.protocol.messages import Features, Likelihoods, Picture, Posteriors, Words

KEPT_TICKS = 180
STALE_SECONDS = 1.5
"""What has not been renewed for this long is no longer shown."""
GAP_SECONDS = 0.5
"""After this long without them, the mouth and the sound count as missing."""
PARTIAL_SECONDS = 3.0
"""A decoder that is restarted never finishes its sentence."""


class Layout(NamedTuple):
    """What the page needs to know of the model."""

    symbols: list[str]
    """The word or phoneme of each unit. The chart sums each one's states into a row."""
    has_lips: bool

    @classmethod
    def of(cls, model: Model | None) -> "Layout":
        return cls(model.units.symbols, model.video is not None) if model else cls([], True)


class Stream:
    def __init__(self, take: int) -> None:
        self.take, self.heard_at, self.seconds = take, time.monotonic(), 0.0
        self.features: Features | None = None
        self.mouth: Picture | None = None
        self.partial: Words | None = None
        self.series: dict[str, deque[tuple[float, Any]]] = {
            name: deque(maxlen=KEPT_TICKS) for name in ("level", "audio", "video", "weight")
        }

    def view(self) -> dict[str, Any]:
        mouth, partial, levels = None, "", self.series["level"]
        # The mouth and the level come on the features' tap, which may be read later than others.
        since = (self.features.time_ns / 1e9 if self.features else -math.inf) - GAP_SECONDS
        if self.mouth and self.mouth.time_ns / 1e9 > since:
            height, width = self.mouth.pixels.shape
            mouth = {"width": width, "height": height, "pixels": _base64(self.mouth.pixels)}
        if self.partial and self.partial.end > self.seconds - PARTIAL_SECONDS:
            partial = self.partial.text
        return {
            "seconds": self.seconds,
            "mouth": mouth,
            "lacksSound": (levels[-1][0] if levels else -math.inf) < since,
            "partial": partial,
            "series": {name: list(ticks) for name, ticks in self.series.items()},
        }


class Streams:
    def __init__(self, symbols: list[str]) -> None:
        self.rows = list(dict.fromkeys(symbols))
        self._row_of_unit = np.array([self.rows.index(symbol) for symbol in symbols], int)
        self._streams: dict[str, Stream] = {}
        """The one that began or spoke last comes last."""

    def add(self, message: messages.Message) -> None:
        if isinstance(message, Features | Posteriors | Likelihoods):
            self._add_tick(message)
        elif stream := self._streams.get(message.stream):
            if isinstance(message, Picture):
                stream.mouth = message
            elif isinstance(message, Words) and message.take == stream.take:
                stream.partial = message if message.status == "partial" else None
                if stream.partial:
                    self._streams[message.stream] = self._streams.pop(message.stream)

    def playing(self) -> list[str]:
        oldest = time.monotonic() - STALE_SECONDS
        self._streams = {name: s for name, s in self._streams.items() if s.heard_at > oldest}
        return list(self._streams)

    def view(self, chosen: str) -> dict[str, Any] | None:
        """The chosen stream, or with no choice the latest. None if it is not playing."""
        playing = self.playing()
        name = chosen or (playing[-1] if playing else "")
        return {"name": name} | self._streams[name].view() if name in playing else None

    def _add_tick(self, tick: Features | Posteriors | Likelihoods) -> None:
        stream = self._streams.get(tick.stream)
        if stream is None or tick.take > stream.take:
            self.playing()  # Lets go of those that are over.
            self._streams.pop(tick.stream, None)
            stream = self._streams[tick.stream] = Stream(tick.take)
        elif tick.take < stream.take:
            return
        seconds = tick.time_ns / 1e9
        stream.heard_at, stream.seconds = time.monotonic(), max(stream.seconds, seconds)
        match tick:
            case Features():
                stream.features = tick
                if tick.sound is not None:
                    stream.series["level"].append((seconds, round(tick.level, 1)))
            case Posteriors(modality=modality, log_posteriors=logs) if logs is not None:
                stream.series[modality].append((seconds, self._shades(logs)))
            case Likelihoods(scores=scores, audio_weight=weight) if scores is not None:
                stream.series["weight"].append((seconds, round(weight, 2)))

    def _shades(self, log_posteriors: messages.Array) -> str:
        shares = np.exp(log_posteriors)
        if len(shares) == len(self._row_of_unit):
            shares = np.bincount(self._row_of_unit, shares)
        return _base64(np.sqrt(shares.clip(0, 1)) * 255)


def _base64(array: messages.Array) -> str:
    return base64.b64encode(array.astype(np.uint8).tobytes()).decode()
