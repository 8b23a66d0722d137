"""The one place where a model's parts become stages, and the stages chained in one process."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Annotated, TypeVar

from msgspec import Meta, Struct
from msgspec.structs import replace

from lipbus.models.base.ticks import (
    MODALITIES,
    Event,
    Features,
    Frame,
    Modality,
    Posteriors,
    Sound,
    tick_time,
)
from lipbus.models.frontends.front_end import SoundFrontEnd
from lipbus.models.frontends.lip_front_end import LipFrontEnd
from lipbus.models.frontends.timeline.grid import drain
from lipbus.models.model import Model
from lipbus.models.stages.classifier.stage import Classifier
from lipbus.models.stages.decoder.forced import ForcedDecoder
from lipbus.models.stages.decoder.search import Search
from lipbus.models.stages.decoder.stage import Decoder
from lipbus.models.stages.features import FeatureExtractor
from lipbus.models.stages.fusion.stage import Fuser, Weight

PATIENCE_NS = 2 * 10**9
BLOCK = 48
"""A file goes through each stage in blocks, which keeps that stage in the processor's cache."""
T = TypeVar("T")
Probability = Annotated[float, Meta(ge=0, le=1)]
Pause = Annotated[float, Meta(ge=0.05, le=10)]


class Choices(Struct, frozen=True):
    """What a user may set over the model's own settings. None leaves the model's."""

    reject: bool = True
    weight: Weight | None = None
    min_confidence: Probability | None = None
    pause: Pause | None = None
    """How many seconds of silence end a sentence."""


DEFAULTS = Choices()


def new_extractor(model: Model, coming: Collection[Modality], patience_ns: int) -> FeatureExtractor:
    sound, lips = map(model.front_ends.get, MODALITIES)
    assert isinstance(sound, SoundFrontEnd | None)
    assert isinstance(lips, LipFrontEnd | None)
    return FeatureExtractor(sound, lips, model.roi, coming, patience_ns)


def new_classifier(model: Model, modality: Modality) -> Classifier:
    return Classifier(modality, model.streams.get(modality))


def new_fuser(model: Model, weight: Weight | None = None, patience: int | None = None) -> Fuser:
    fusion = model.fusion if weight is None else replace(model.fusion, weight=weight)
    return Fuser(fusion, model.units.log_priors, patience)


def new_decoder(
    model: Model,
    search: Search,
    choices: Choices = DEFAULTS,
    source: str = "",
    kind: type[Decoder] | None = None,
) -> Decoder:
    endpointer, rejector = model.decoder.endpointer, model.decoder.rejector
    if choices.pause is not None:
        endpointer = endpointer.with_pause(choices.pause)
    if choices.min_confidence is not None:
        rejector = replace(rejector, min_confidence=choices.min_confidence)
    kind = kind or (Decoder if choices.reject else ForcedDecoder)
    return kind(search, endpointer, rejector, source)


class Tail:
    """Everything after the SVMs: posteriors in, events out."""

    def __init__(self, fuser: Fuser, decoder: Decoder) -> None:
        self._fuser, self.decoder = fuser, decoder

    def push(self, posteriors: Iterable[Posteriors]) -> list[Event]:
        fused = (tick for each in posteriors for tick in self._fuser.push(each))
        return [event for tick in fused for event in self.decoder.push(tick)]

    def flush(self) -> list[Event]:
        events = [event for tick in self._fuser.flush() for event in self.decoder.push(tick)]
        return events + self.decoder.flush()


class Pipeline:
    """`coming` are the streams to wait for."""

    def __init__(
        self,
        model: Model,
        coming: Collection[Modality] = MODALITIES,
        search: Search | None = None,
        choices: Choices = DEFAULTS,
        source: str = "",
    ) -> None:
        self.extractor = new_extractor(model, coming, PATIENCE_NS)
        self._classifiers = [
            new_classifier(model, modality)
            for modality, stream in model.streams.items()
            if any(each.modality in coming for each in stream.front_ends)
        ]
        fuser = new_fuser(model, choices.weight, None if len(self._classifiers) == 2 else 0)
        self.tail = Tail(fuser, new_decoder(model, search or model.search, choices, source))

    def run(self, sounds: Iterable[Sound], frames: Iterable[Frame]) -> Iterator[Event]:
        extractor = self.extractor
        sounds, frames = chain.from_iterable(_blocks(sounds)), chain.from_iterable(_blocks(frames))
        push = partial(extractor.push, batch=BLOCK)
        for block in _blocks(drain(sounds, frames, extractor.lagging, push, extractor.end)):
            yield from self.classify(block)
        yield from self.flush()

    def classify(self, ticks: list[Features]) -> list[Event]:
        made = [p for each in self._classifiers for p in each.push_all(ticks)]
        return self.tail.push(made)

    def flush(self) -> list[Event]:
        made = [posteriors for each in self._classifiers for posteriors in each.flush()]
        return self.tail.push(made) + self.tail.flush()


def _blocks(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, BLOCK)), [])


def validate(model: Model) -> None:
    """Put a few ticks through every stage, so that a model whose parts do not fit fails at once."""
    if not model.streams:
        raise ValueError("it has no classifier")
    rows = {modality: each.context.typical for modality, each in model.front_ends.items()}
    for front_end in model.front_ends.values():
        front_end.validate()
    count = max(each.delay for each in model.front_ends.values()) + 1
    pipeline = Pipeline(model)
    pipeline.classify(
        [
            Features(tick_time(n), rows.get("audio"), rows.get("video"), 0.0, 0.0)
            for n in range(count)
        ]
    )
    pipeline.flush()
