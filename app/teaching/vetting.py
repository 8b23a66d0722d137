"""Whether a take says its prompt: in English by hearing it, and otherwise by the other takes."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from lipbus.clips.manifest import Clip
from lipbus.models.base.arrays import Floats
from lipbus.models.base.errors import InputError
from lipbus.models.language.grammar import Sentence
from lipbus.models.language.units import SILENCE
from lipbus.models.model import Model
from lipbus.models.training.adapting.labelling import scores_of
from lipbus.models.training.aligning.forced import align
from lipbus.models.training.augmenting.augmenter import plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.calibrating.hearing import finals, verdicts
from lipbus.models.training.data.takes import Take
from lipbus.models.training.enrolling.likeness import likeness, outline
from lipbus.teaching.listening import BadTakeError

WIDEST_GAP = 2.3
"""How far the prompt may score below the likeliest phonemes, as a mean over the ticks of speech.
It is lenient, since enrolment is for those whom `english` hears badly."""
LEAST_LIKENESS, TWIN_LIKENESS, LEAD = 0.55, 0.62, 0.1
"""One person's takes of a phrase are at least so alike; those of two phrases are less alike than
twins; and another phrase may be nearer than the prompt's own by this much."""


class OtherSpeechError(BadTakeError):
    """`rival` is the one take that it disagrees with, which may be the wrong one of the two."""

    def __init__(self, problem: str, rival: Clip | None = None) -> None:
        keep = "keep it instead" if rival else "keep it"
        super().__init__(f"{problem} If it was right, press k to {keep}.")
        self.rival = rival


class Heard:
    """A take's sound, said for the prompt `words`, as `english` hears it."""

    def __init__(self, english: Model, samples: Floats, words: Sentence) -> None:
        self._take = Take(samples, np.zeros((0, 1, 1), np.uint8), np.zeros(0, bool), words)
        self._english, self.words = english, words
        self._sound = plain(english.front_ends["audio"], Scene.plain(self._take))

    @cached_property
    def outline(self) -> Floats:
        return outline(self._english.streams["audio"].machine, self._sound)

    @cached_property
    def is_english(self) -> bool:
        """Whether it sounds like its words, read as English."""
        english = self._english
        scores = scores_of(english, english.streams["audio"], self._sound)
        try:
            labels = align(english.units_for(self.words), [self._take], [scores])[0].labels
        except InputError:  # It is too short for them.
            return False
        gaps = scores.max(axis=1) - scores[np.arange(len(scores)), labels]
        is_speech = (labels != SILENCE) | (scores.argmax(axis=1) != SILENCE)
        return bool(gaps[is_speech].mean() <= WIDEST_GAP)

    def vet_in_english(self) -> None:
        """`english` must have the user's grammar."""
        commands = finals(verdicts(self._english, self._english.search, {"audio": self._sound}))
        if commands and commands != [self.words]:
            raise OtherSpeechError(f'That sounded like "{" ".join(commands[0])}".')
        if not (commands or self.is_english):
            raise OtherSpeechError(f'That did not sound like "{" ".join(self.words)}" in English.')

    def vet_against(self, earlier: Sequence[tuple[Clip, "Heard"]], speaker: str) -> None:
        alike = [(likeness(self.outline, each.outline), clip) for clip, each in earlier]
        same = [(score, clip) for score, clip in alike if clip.words == self.words]
        own = [(score, clip) for score, clip in same if clip.speaker == speaker]
        # Sentences that share words are alike, so they are rivals only of a take of the same words.
        rivals = [
            (score, " ".join(clip.words))
            for score, clip in alike
            if clip.words != self.words and (own or not {*clip.words} & {*self.words})
        ]
        nearest, text = max(rivals, default=(0.0, ""))
        best = max((score for score, _ in own), default=None)
        if nearest > (TWIN_LIKENESS if best is None else max(best + LEAD, LEAST_LIKENESS)):
            raise OtherSpeechError(f'That sounded like "{text}".')
        if best is not None and best < LEAST_LIKENESS:
            rival = own[0][1] if len(own) == 1 else None
            raise OtherSpeechError("That was unlike how you said it before.", rival)
