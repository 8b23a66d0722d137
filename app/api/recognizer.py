"""The Python API: load a model, then recognize a file, live devices, or what you feed it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from lipbus.api.arguments import StrPath, checked_path, grammar_from, reading
from lipbus.api.defaults import DEFAULT_MODEL
from lipbus.api.feed import Feed
from lipbus.api.stream import Stream
from lipbus.models.base.errors import InputError
from lipbus.models.base.settings import convert
from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import MODALITIES, Event, Modality
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.lexicon import read_lexicon
from lipbus.models.model import Model
from lipbus.models.model_file import load_model
from lipbus.models.pipeline import Choices, Pipeline
from lipbus.models.stages.decoder.search import Search
from lipbus.models.stages.fusion.stage import Weight
from lipbus.nodes.choices import checked_choices, wake_words
from lipbus.nodes.media.container import is_pipe
from lipbus.nodes.media.files import Media, Reader, lacking

if TYPE_CHECKING:
    from lipbus.api.live import AsyncListening, Device, Listening

Streams = Literal["both", "audio", "video"]
STANDARD_INPUT = "-"
T = TypeVar("T")


def modalities_for(model: Model, streams: str) -> list[Modality]:
    """Those of the chosen streams that the model can use."""
    if streams not in ("both", *MODALITIES):
        raise InputError(f"the modality is both, audio or video, not {streams!r}")
    usable = [each for each in MODALITIES if streams in (each, "both") and each in model.modalities]
    if not usable:
        raise InputError(f"the model was trained without {streams}")
    return usable


def checked_weight(weight: str | float | None) -> Weight | None:
    if weight is None or (isinstance(weight, str) and weight in ("auto", "dispersion")):
        return weight  # type: ignore[return-value]
    with suppress(ValueError, TypeError, OverflowError):
        if 0 <= float(weight) <= 1:
            return float(weight)
    raise InputError(f"a weight is auto, dispersion or from 0 to 1, not {weight!r}")


def is_read_once(name: str) -> bool:
    return name == STANDARD_INPUT or is_pipe(Path(name))


def load(
    model: StrPath = DEFAULT_MODEL,
    *,
    grammar: StrPath | None = None,
    modality: Streams = "both",
    reject: bool = True,
    weight: Weight | None = None,
    lexicon: StrPath | None = None,
    wake: str = "",
    min_confidence: float | None = None,
    pause: float | None = None,
) -> "Recognizer":
    """Open a model file, or a bundled model by name.

    `grammar` replaces the model's own. It is a file's path, or the text that such a file holds.
    """
    with reading():
        loaded = load_model(checked_path(model, "a model"))
        spelling = (
            None if lexicon is None else read_lexicon(Path(checked_path(lexicon, "a lexicon")))
        )
    given = {
        "reject": bool(reject),
        "min_confidence": min_confidence,
        "pause": pause,
        "weight": checked_weight(weight),
    }
    choices = checked_choices(convert(given, Choices))
    search_for = partial(loaded.search_for, lexicon=spelling, wake=wake_words(wake))
    sentences = loaded.search.grammar if grammar is None else grammar_from(grammar)
    return Recognizer(loaded, search_for, sentences, modalities_for(loaded, modality), choices)


class Recognizer:
    """Made by `load`. It holds no state of its own, so any number of streams can share it."""

    def __init__(
        self,
        model: Model,
        search_for: Callable[[Grammar], Search],
        grammar: Grammar,
        modalities: list[Modality],
        choices: Choices,
    ) -> None:
        self._model, self._modalities, self._choices = model, modalities, choices
        self._search_for, self._search = search_for, search_for(grammar)
        for modality in modalities:
            model.front_ends[modality].prepare()  # Now, and not in each forked worker.

    @property
    def words(self) -> list[str]:
        """The words that the model has spelt. One with a dictionary can guess any other, too."""
        listed = self._model.dictionary.words() if self._model.dictionary else ()
        return sorted({*self._model.units.spellings, *listed})

    def recognize(self, path: StrPath) -> list[Event]:
        """The commands in a media file: its `final` events."""
        return [event for event in self.events(path) if event.type == "final"]

    def events(self, path: StrPath) -> Iterator[Event]:
        """Every event of a media file or pipe, as soon as it is known. "-" is the standard input.

        A file that breaks off raises `InputError` after the events that came before the break.
        """
        name = checked_path(path, "a media file")
        problems: list[InputError] = []
        with reading():
            yield from (self._of_pipe if is_read_once(name) else self._of_file)(name, problems)
        if problems:
            raise problems[0]

    def stream(self, source: str = "stream") -> Stream:
        """A stream to feed. `source` is the name that its events carry."""
        feed = self._feed(self._modalities, source)
        return Stream(feed, lambda grammar: self._search_for(grammar_from(grammar)))

    def listen(self, *, camera: "Device" = None, microphone: "Device" = None) -> "Listening":
        """Every event from live devices, until the iterator is closed.

        Each device is given as to `lipbus listen`: None is the system's, and "none" is left out.
        """
        from lipbus.api import live

        devices = self._devices(camera, microphone)
        return live.Listening(self._feed(list(devices), "live"), devices)

    def listen_async(
        self, *, camera: "Device" = None, microphone: "Device" = None
    ) -> "AsyncListening":
        """`listen`, for `async for`."""
        from lipbus.api import live

        devices = self._devices(camera, microphone)
        return live.AsyncListening(self._feed(list(devices), "live"), devices)

    def _pipeline(self, coming: list[Modality], source: str) -> Pipeline:
        return Pipeline(self._model, coming, self._search, self._choices, source)

    def _feed(self, coming: list[Modality], source: str) -> Feed:
        return Feed(self._pipeline(coming, source), coming)

    def _of_file(self, name: str, problems: list[InputError]) -> Iterator[Event]:
        media = Media(Path(name))
        pipeline = self._pipeline(self._coming(media.modalities, name), name)
        events = pipeline.run(_until(media.sound(), problems), _until(media.pictures(), problems))
        while True:
            with one_thread():
                event = next(events, None)
            if event is None:
                return
            yield event

    def _of_pipe(self, name: str, problems: list[InputError]) -> Iterator[Event]:
        reader = Reader(None if name == STANDARD_INPUT else Path(name))
        coming = self._coming(reader.modalities, reader.name)
        feed = self._feed(coming, name)
        for piece in _until(reader.pieces(coming), problems):
            yield from feed.push(piece)
        yield from feed.finish()

    def _coming(self, held: list[Modality], name: str) -> list[Modality]:
        if coming := [modality for modality in self._modalities if modality in held]:
            return coming
        raise lacking(self._modalities[0], name)

    def _devices(self, camera: "Device", microphone: "Device") -> dict[Modality, "Device"]:
        given: dict[Modality, Device] = {"audio": microphone, "video": camera}
        for device in given.values():
            if not isinstance(device, int | str | None):
                raise InputError(f"a device is given by a number or a string, not {device!r:.60}")
        if devices := {each: given[each] for each in self._modalities if given[each] != "none"}:
            return devices
        raise InputError("that leaves no device that the model can use")


def _until(pieces: Iterable[T], problems: list[InputError]) -> Iterator[T]:
    """Ends a stream where it breaks off, so that what came before is still recognized."""
    try:
        yield from pieces
    except InputError as error:
        problems.append(error)
