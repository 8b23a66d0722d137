"""What one person still has to record for a grammar, and the model that the takes give."""

import logging
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from lipbus.clips.manifest import Clip, speaker_name
from lipbus.clips.takes import load_takes
from lipbus.console.summary import expectations
from lipbus.models.base.arrays import Floats
from lipbus.models.base.errors import printable
from lipbus.models.base.threads import cores
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.language.grammar import Grammar, Sentence
from lipbus.models.model_file import load_bundled, save_model
from lipbus.models.recipe import PRETRAINED, read_recipe
from lipbus.models.training.data.takes import waveform
from lipbus.teaching.prompts import Coverage, is_spelt_in_english
from lipbus.teaching.takes import Takes
from lipbus.teaching.undoing import keep_previous
from lipbus.teaching.vetting import Heard

Language = Literal["auto", "english", "other"]
USUAL_TAKES = 2
MOST_HEARD = 12
"""How many takes say which language is spoken."""

log = logging.getLogger("lipbus")


class Enrolment:
    """`each` is how many takes every phrase and word should have, if the user has said."""

    def __init__(
        self,
        grammar: Grammar,
        takes: Takes,
        speaker: str = "",
        each: int | None = None,
        language: Language = "auto",
    ) -> None:
        self.grammar, self.takes, self.speaker = grammar, takes, speaker_name(speaker)
        self.english = replace(load_bundled(PRETRAINED), grammar=grammar.source)
        assert self.english.dictionary is not None
        self._dictionary, self._each = self.english.dictionary, each
        if language == "english":
            self.english.search_for(grammar)  # A word that cannot be English is refused early.
        elif not is_spelt_in_english(grammar, self._dictionary):
            language = "other"
        self.language = language
        self._heard: dict[Clip, Heard | None] = {}

    @property
    def is_english(self) -> bool:
        """A foreign word may be spelt as an English one, so the takes have the last say."""
        if self.language != "auto":
            return self.language == "english"
        heard = map(self._hear, self.takes.usable(self.grammar)[:MOST_HEARD])
        are_english = [each is not None and each.is_english for each in heard]
        return not are_english or 2 * sum(are_english) > len(are_english)

    def owed(self) -> list[tuple[Sentence, int]]:
        """The sentences still to record, each with the number of its take."""
        said = [c.words for c in self.takes.usable(self.grammar) if c.speaker == self.speaker]
        if self._each is None and self.is_english:
            prompts = self._coverage.prompts(said)
        else:
            prompts = self.grammar.prompts(self._each or USUAL_TAKES, said)
        counts, owed = Counter(said), []
        for words in prompts:
            counts[words] += 1
            owed.append((words, counts[words]))
        return owed

    def vet(self, words: Sentence, samples: Floats, instead_of: Clip | None = None) -> None:
        """Raise `OtherSpeechError` if the sound is not that of the prompt."""
        heard = Heard(self.english, samples, words)
        if self.is_english:
            return heard.vet_in_english()
        clips = [clip for clip in self.takes.usable(self.grammar) if clip != instead_of]
        heard.vet_against([(c, each) for c in clips if (each := self._hear(c))], self.speaker)

    def teach(self, output: Path, roi: Roi, seed: int) -> None:
        """Write the model, from everyone's takes."""
        # Training is slow to import, and the first prompt need not wait for it.
        from lipbus.models.training.adapting.adapt import adapt
        from lipbus.models.training.enrolling.enrol import enrol
        from lipbus.models.training.train import train

        takes = load_takes(self.takes.usable(self.grammar), roi, self.english.area)
        recipe, grammar = read_recipe("default"), self.grammar
        if not all(take.has("audio") for take in takes):
            model = train(takes, recipe, roi, grammar, None, seed, cores(), log.info)
        elif self.is_english:
            model = adapt(replace(self.english, roi=roi), takes, seed, cores(), log.info, grammar)
        else:
            model = enrol(takes, recipe, roi, grammar, seed, log.info)
        keep_previous(output)
        save_model(model, output)
        if model.dictionary:
            print(printable(f"Wrote {output}: {PRETRAINED}, adapted on {len(takes)} takes"))
        else:
            print(printable(f"Wrote {output}"), *expectations(model.report), sep="\n")

    @cached_property
    def _coverage(self) -> Coverage:
        return Coverage(self.grammar, self._dictionary)

    def _hear(self, clip: Clip) -> Heard | None:
        """None for a take without sound."""
        if clip not in self._heard:
            samples = waveform(clip.open()[0])
            self._heard[clip] = Heard(self.english, samples, clip.words) if samples.any() else None
        return self._heard[clip]
