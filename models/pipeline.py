"""The graph's stages chained in one process."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

import numpy as np

from lipbus.models.base.ticks import MODALITIES, Event, Features, Frame, Modality, Posteriors, Sound
from lipbus.models.frontends.lips import CROP_SIZE
from lipbus.models.frontends.sound import WINDOWS
from lipbus.models.frontends.timeline.grid import drain
from lipbus.models.model import Model
from lipbus.models.recipe import Weight
from lipbus.models.stages.classifier.stage import Classifier
from lipbus.models.stages.decoder.search import Search
from lipbus.models.stages.decoder.stage import Decoder
from lipbus.models.stages.features import Describer, FeatureExtractor
from lipbus.models.stages.fusion.stage import Fuser

PATIENCE_NS = 2 * 10**9
T = TypeVar("T")
BLOCK = 32
"""A file goes through each stage in blocks, which keeps that stage in the processor's cache."""


class Tail:
    """Everything after the SVMs: posteriors in, events out."""

    def __init__(self, decoder: Decoder, fuser: Fuser) -> None:
        self.decoder, self._fuser = decoder, fuser

    def push(self, posteriors: Iterable[Posteriors]) -> list[Event]:
        fused = (tick for each in posteriors for tick in self._fuser.push(each))
        return [event for tick in fused for event in self.decoder.push(tick)]

    def flush(self) -> list[Event]:
        events = [event for tick in self._fuser.flush() for event in self.decoder.push(tick)]
        return events + self.decoder.flush()


class Pipeline:
    def __init__(
        self,
        model: Model,
        coming: Collection[Modality] = MODALITIES,
        search: Search | None = None,
        reject: bool = True,
        weight: Weight | None = None,
        source: str = "",
    ) -> None:
        self.extractor = FeatureExtractor(model.recipe, model.roi, coming, PATIENCE_NS)
        self._classifiers = [Classifier("audio", model.audio), Classifier("video", model.video)]
        if model.recipe.fusion == "decision":
            self._classifiers = [self._classifiers[MODALITIES.index(each)] for each in coming]
        patience = None if len(self._classifiers) == 2 else 0
        decoder = Decoder(model, search or model.search, reject, source)
        self.tail = Tail(decoder, Fuser(model, weight, patience))

    def run(self, sounds: Iterable[Sound], frames: Iterable[Frame]) -> Iterator[Event]:
        extractor = self.extractor
        sounds, frames = chain.from_iterable(_blocks(sounds)), chain.from_iterable(_blocks(frames))
        for block in _blocks(
            drain(sounds, frames, extractor.lagging, extractor.push, extractor.end)
        ):
            yield from self.classify(block)
        yield from self.flush()

    def classify(self, ticks: list[Features]) -> list[Event]:
        made = [p for each in self._classifiers for tick in ticks for p in each.push(tick)]
        return self.tail.push(made)

    def flush(self) -> list[Event]:
        made = [posteriors for each in self._classifiers for posteriors in each.flush()]
        return self.tail.push(made) + self.tail.flush()


def _blocks(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(islice(rest, BLOCK)), [])


def rehearse(model: Model) -> None:
    """Put a tick through every stage, so that a model whose parts do not fit fails at once."""
    describer = Describer(model.recipe)
    sound = describer.sound(np.ones((1, WINDOWS[model.recipe.sound.features]), np.float32))[0]
    lips = describer.lips(np.zeros((1, CROP_SIZE, CROP_SIZE), np.float32))[0]
    for stream in (model.audio, model.video):
        if stream and stream.mouth_check:
            lips = stream.mouth_check.template[None]
        if stream and not all(0 < front.span < 100 > front.taps[-1] for front in stream.fronts):
            raise ValueError("its taps are out of range")
    pipeline = Pipeline(model)
    pipeline.classify([Features(0, sound[0], lips[0], 0.0, 0.0)])
    pipeline.flush()
