"""The Python API: load a model, recognize a file, or feed it sound and pictures as they come."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lipbus.models.base.errors import InputError
from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import MODALITIES, Event, Frame, Modality, Sound
from lipbus.models.language.grammar import Grammar
from lipbus.models.model import Model
from lipbus.models.model_file import load_model
from lipbus.models.pipeline import Pipeline
from lipbus.models.recipe import Weight
from lipbus.models.stages.decoder.search import Search
from lipbus.nodes.media.files import Media
from lipbus.nodes.media.frames import grey, mix_down

Streams = Literal["both", "audio", "video"]
StrPath = str | PathLike[str]
GATHERED_NS, MOST_GATHERED = 200_000_000, 500
"""Until a command nears its end, input is worked through in batches this long, which is cheaper."""


def modalities_for(model: Model, streams: str) -> list[Modality]:
    """Those of the chosen streams that the model can use."""
    if streams not in ("both", *MODALITIES):
        raise InputError(f"the modality is both, audio or video, not {streams!r}")
    usable = [each for each in MODALITIES if streams in (each, "both") and each in model.modalities]
    if not usable:
        raise InputError(f"the model was trained without {streams}")
    return usable


def checked_weight(weight: str | float | None) -> Weight | None:
    if weight is None or weight in ("auto", "dispersion"):
        return weight  # type: ignore[return-value]
    with suppress(ValueError):
        if 0 <= float(weight) <= 1:
            return float(weight)
    raise InputError(f"a weight is auto, dispersion or from 0 to 1, not {weight!r}")


def load(
    model: StrPath,
    *,
    grammar: StrPath | None = None,
    modality: Streams = "both",
    reject: bool = True,
    weight: Weight | None = None,
) -> "Recognizer":
    """Open a model file, or a bundled model by name. `grammar` is a file to replace its own."""
    loaded = load_model(fspath(model))
    search = (
        loaded.search if grammar is None else Search(loaded.units, Grammar.read(fspath(grammar)))
    )
    return Recognizer(
        loaded, search, modalities_for(loaded, modality), reject, checked_weight(weight)
    )


class Recognizer:
    """Made by `load`. It holds no state of its own, so any number of streams can share it."""

    def __init__(
        self,
        model: Model,
        search: Search,
        modalities: list[Modality],
        reject: bool,
        weight: Weight | None,
    ) -> None:
        self._model, self._modalities = model, modalities
        self._settings = search, reject, weight

    @property
    def words(self) -> list[str]:
        """Every word that a grammar for this model may use."""
        return sorted(self._model.units.spellings)

    def recognize(self, path: StrPath) -> list[Event]:
        """The commands in a media file: its `final` events."""
        return [event for event in self.events(path) if event.type == "final"]

    def events(self, path: StrPath) -> Iterator[Event]:
        """Every event of a media file, as soon as it is known."""
        media = Media(Path(path))
        has = {"audio": media.has_sound, "video": media.has_pictures}
        coming = [modality for modality in self._modalities if has[modality]]
        pipeline = Pipeline(self._model, coming, *self._settings, source=fspath(path))
        events = pipeline.run(media.sound(), media.pictures())
        while True:
            with one_thread():
                event = next(events, None)
            if event is None:
                return
            yield event

    def stream(self, source: str = "stream") -> "Stream":
        """A stream to feed. `source` is the name that its events carry."""
        pipeline = Pipeline(self._model, self._modalities, *self._settings, source=source)
        return Stream(self._model, pipeline, self._modalities)


class Stream:
    """Times are capture times in seconds, on any one clock. Each call returns the new events.

    Keep the two streams within two seconds of each other: one that falls further behind is taken
    to have stalled, and recognition goes on without it until it is back.
    """

    def __init__(self, model: Model, pipeline: Pipeline, modalities: list[Modality]) -> None:
        self._model, self._pipeline, self._modalities = model, pipeline, modalities
        self._sound_since_ns = self._samples = self._rate = 0
        self._pieces: list[Sound | Frame] = []
        self._is_finished = False

    def feed_sound(
        self, samples: NDArray[Any], rate: int, time: float | None = None
    ) -> list[Event]:
        """Floats or integers, one row a sample if there are several channels.

        `time` is the first sample's. Without it, the samples follow the last ones, or start at 0.
        """
        samples = np.asarray(samples)
        if not 4000 <= rate <= 768_000:
            raise InputError(f"a sample rate of {rate} Hz is not from 4,000 to 768,000")
        if (
            samples.dtype.kind not in "fiu"
            or not 0 < samples.ndim < 3
            or (samples.ndim == 2 and not 0 < samples.shape[1] <= 64)
        ):
            raise InputError("sound is an array of numbers: samples, or samples by channels")
        if time is not None or rate != self._rate:
            self._sound_since_ns = self._next_sound_ns() if time is None else _nanoseconds(time)
            self._samples, self._rate = 0, int(rate)
        time_ns = self._next_sound_ns()
        self._samples += len(samples)
        if not len(samples) or "audio" not in self._modalities:
            return []
        mono = mix_down(samples[None] if samples.ndim == 1 else samples.T)
        return self._push(Sound(time_ns, mono.copy(), self._rate))

    def feed_picture(self, picture: NDArray[Any], time: float) -> list[Event]:
        """An upright `uint8` picture: grey, or with three or four channels in any order."""
        picture = np.asarray(picture)
        if (
            picture.dtype != np.uint8
            or picture.shape[2:] not in ((), (1,), (3,), (4,))
            or picture.ndim < 2
            or not picture.size
        ):
            raise InputError("a picture is a uint8 array: rows by columns, then 1, 3 or 4 channels")
        if "video" not in self._modalities:
            return []
        return self._push(Frame(_nanoseconds(time), grey(picture).copy()))

    def switch_grammar(self, grammar: str) -> None:
        """Listen for other sentences from now on: JSGF text, or phrases one a line."""
        self._pipeline.tail.decoder.switch(Search(self._model.units, Grammar(grammar)))

    def finish(self) -> list[Event]:
        """End the stream, and return what it was holding back."""
        self._is_finished = True
        return self._catch_up(self._modalities)

    def _next_sound_ns(self) -> int:
        return self._sound_since_ns + self._samples * 10**9 // (self._rate or 1)

    def _push(self, piece: Sound | Frame) -> list[Event]:
        if self._is_finished:
            raise InputError("the stream is finished; open another")
        self._pieces.append(piece)
        until_ns = piece.end_ns if isinstance(piece, Sound) else piece.time_ns
        is_due = abs(until_ns - self._pieces[0].time_ns) >= GATHERED_NS
        is_due |= len(self._pieces) > MOST_GATHERED
        return self._catch_up() if is_due or self._pipeline.tail.decoder.is_closing else []

    def _catch_up(self, ending: Sequence[Modality] = ()) -> list[Event]:
        pieces, self._pieces, extractor = self._pieces, [], self._pipeline.extractor
        with one_thread():
            ticks = [tick for piece in pieces for tick in extractor.push(piece)]
            events = self._pipeline.classify(ticks + [t for m in ending for t in extractor.end(m)])
            events += self._pipeline.flush() if ending else []
        return events


def _nanoseconds(seconds: float) -> int:
    if not abs(seconds) < 4e9:
        raise InputError(f"{seconds} is not a time in seconds")
    return round(seconds * 1e9)
