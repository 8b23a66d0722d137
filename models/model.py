"""Everything that training learns."""

import hashlib
from functools import cached_property

import msgspec

from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.units import Units
from lipbus.models.recipe import Recipe
from lipbus.models.stages.classifier.stage import StreamModel
from lipbus.models.stages.decoder.judge import Judge
from lipbus.models.stages.decoder.search import Search
from lipbus.models.stages.fusion.gate import Gate


class Report(msgspec.Struct):
    """What a model was trained on, and how it did on takes that were kept out of a trial fit."""

    takes: int
    seconds: float
    seed: int
    held_out_takes: int = 0
    word_errors: dict[str, float] = {}
    """For each modality, as a share of the held-out words."""
    confusions: list[tuple[str, str, int]] = []
    """What was said, what was recognized and how often, in quiet and in noise together."""
    adapted_takes: int = 0


class Model(msgspec.Struct, dict=True):
    recipe: Recipe
    roi: Roi
    grammar: str
    units: Units
    audio: StreamModel | None
    video: StreamModel | None
    gate: Gate | None
    judge: Judge
    lag: int
    """How many ticks the picture was behind the sound in training. Fusion starts from this."""
    report: Report

    @cached_property
    def search(self) -> Search:
        return Search(self.units, Grammar(self.grammar))

    @property
    def modalities(self) -> set[str]:
        streams = [stream for stream in (self.audio, self.video) if stream]
        return {front.modality for stream in streams for front in stream.fronts}

    def features_fingerprint(self) -> str:
        """Equal for two models if either can use the other's features."""
        settings = msgspec.json.encode([self.recipe.sound, self.recipe.lips, self.roi])
        return hashlib.sha256(settings).hexdigest()[:16]
