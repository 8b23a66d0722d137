"""Everything that training learns."""

import hashlib
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

import msgspec

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.front_end import FrontEnd
from lipbus.models.frontends.lip_front_end import LipFrontEnd
from lipbus.models.frontends.timeline.mouth_track import Area, Roi
from lipbus.models.language.dictionary import Dictionary
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.language.units import SILENCE, Units
from lipbus.models.recipe import Recipe
from lipbus.models.stages.classifier.decider import StreamModel
from lipbus.models.stages.classifier.machine import Machine
from lipbus.models.stages.decoder.search import Search
from lipbus.models.stages.decoder.stage import DecoderModel
from lipbus.models.stages.fusion.stage import FusionModel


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
    adapted_ticks: dict[str, int] = {}
    """For each modality, the speech that adapting has learnt from, to weigh later takes by."""


class Model(msgspec.Struct, kw_only=True, dict=True):
    recipe: Recipe
    """What training was asked for. Recognition depends on the fields below alone."""
    roi: Roi
    grammar: str
    units: Units
    dictionary: Dictionary | None = None
    """Spells any English word, if the units are English phonemes."""
    audio: StreamModel | None
    video: StreamModel | None
    first_hearing: Machine | None = None
    """The phoneme SVM as it was before any adapting. It labels the takes to adapt on."""
    fusion: FusionModel = FusionModel()
    decoder: DecoderModel = DecoderModel()
    report: Report

    @property
    def streams(self) -> dict[Modality, StreamModel]:
        both: dict[Modality, StreamModel | None] = {"audio": self.audio, "video": self.video}
        return {modality: stream for modality, stream in both.items() if stream}

    @property
    def front_ends(self) -> dict[Modality, FrontEnd]:
        return {each.modality: each for s in self.streams.values() for each in s.front_ends}

    @property
    def modalities(self) -> set[str]:
        return set(self.front_ends)

    @property
    def area(self) -> Area:
        """The part of the face that it reads, or would learn to read."""
        lips = self.front_ends.get("video")
        return lips.area if isinstance(lips, LipFrontEnd) else self.recipe.area

    @cached_property
    def search(self) -> Search:
        """For the model's own grammar."""
        return self.search_for(Grammar(self.grammar))

    def search_for(
        self, grammar: Grammar, lexicon: Lexicon | None = None, wake: Sequence[str] = ()
    ) -> Search:
        units = self.units_for([*grammar.words, *wake], lexicon)
        return Search(units, grammar, self.decoder.search, wake)

    def units_for(self, words: Collection[str], lexicon: Lexicon | None = None) -> Units:
        """With those words spelt: by `lexicon`, or else as in training, or by the dictionary."""
        given = {word: lexicon[word] for word in words if lexicon and word in lexicon}
        symbols = set(self.units.symbols[SILENCE + 1 :])
        for word, ways in given.items():
            if unknown := {phoneme.upper() for way in ways for phoneme in set(way) - symbols}:
                listed = " ".join(sorted(unknown))
                raise InputError(f"{word!r} in the lexicon has phonemes the model lacks: {listed}")
        if self.dictionary:
            new = set(words) - given.keys() - self.units.spellings.keys()
            given |= {word: self.dictionary.pronounce(word) for word in sorted(new)}
        return self.units.with_words(given)

    def features_fingerprint(self) -> str:
        """Equal for two models if either can use the other's features."""
        parameters = {modality: each.parameters() for modality, each in self.front_ends.items()}
        return fingerprint([parameters, self.roi])


def fingerprint(value: Any) -> str:
    encoded = msgspec.msgpack.encode(value, enc_hook=lambda array: array.tobytes(), order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:16]
