"""Prompting a person for takes, at a camera and a microphone."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from statistics import median

from lipbus.clips.manifest import Clip
from lipbus.models.base.errors import InputError
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.language.grammar import Sentence
from lipbus.teaching.enrolment import Enrolment
from lipbus.teaching.listening import BadTakeError, Utterance, next_utterance
from lipbus.teaching.studio import Piece, Studio
from lipbus.teaching.vetting import OtherSpeechError

MOST_BAD_TAKES = 5
LENGTH_RATIO = 2.5
REDO, KEEP = "r", "k"
LAST_CHANCE_SECONDS = 2.0
PROMPT_SECONDS, LETTER_SECONDS, TRAINING_SECONDS = 2.5, 0.08, 30


class _KeyPressedError(Exception):
    """Its argument is the key."""


def how_long(prompts: Sequence[Sentence]) -> str:
    letters = sum(len(" ".join(words)) for words in prompts)
    seconds = PROMPT_SECONDS * len(prompts) + LETTER_SECONDS * letters + TRAINING_SECONDS
    minutes = max(round(seconds / 60), 1)
    count = f"{len(prompts)} prompt{'s' * (len(prompts) > 1)}"
    return f"{count}: about {minutes} minute{'s' * (minutes > 1)}, with the training."


def ask(
    studio: Studio,
    roi: Roi,
    prompt: str,
    vet: Callable[[Utterance], None] = lambda _: None,
    pieces: Callable[[], Iterator[Piece]] | None = None,
) -> Utterance:
    for _ in range(MOST_BAD_TAKES):
        print(prompt, flush=True)
        try:
            utterance = next_utterance((pieces or studio.pieces)(), studio.modalities, roi)
            vet(utterance)
        except BadTakeError as problem:
            print(f"  {problem}", flush=True)
            is_other_speech = isinstance(problem, OtherSpeechError)
        else:
            return utterance
    advice = "for commands that are not English, give `--language other`"
    advice = advice if is_other_speech else "`lipbus doctor` may say why"
    raise InputError(f"{MOST_BAD_TAKES} bad takes in a row; {advice}")


class Sitting:
    """`typed` gives the keys that were pressed since it was last called."""

    def __init__(
        self, studio: Studio, roi: Roi, enrolment: Enrolment, typed: Callable[[], str]
    ) -> None:
        self._studio, self._roi, self._enrolment, self._typed = studio, roi, enrolment, typed
        self._made: list[tuple[Clip, float]] = []
        """This sitting's takes, each with how long its speech lasts."""
        self._refused: tuple[Utterance, Clip | None] | None = None

    def run(self) -> None:
        wants_redo = False
        while (owed := self._enrolment.owed()) or wants_redo or (wants_redo := self._last_chance()):
            if wants_redo:
                last = self._made[-1][0]
                wants_redo = self._take(
                    last.words, f'Once more. Say: "{" ".join(last.words)}"', last
                )
                continue
            (words, number), done = owed[0], len(self._made)
            prompt = f'[{done + 1}/{done + len(owed)}] Say: "{" ".join(words)}" (take {number})'
            wants_redo = self._take(words, prompt, None)

    def _take(self, words: Sentence, prompt: str, instead_of: Clip | None) -> bool:
        """Whether the user asked to redo the take before, rather than give this one."""
        self._refused = None
        try:
            utterance = ask(
                self._studio,
                self._roi,
                prompt,
                lambda said: self._vet(words, said, instead_of),
                self._pieces,
            )
        except _KeyPressedError as key:
            if key.args[0] == REDO:
                return True
            assert self._refused is not None
            utterance, instead_of = self._refused[0], instead_of or self._refused[1]
        clip = self._enrolment.takes.add(words, self._enrolment.speaker, utterance, instead_of)
        self._made = [each for each in self._made if each[0] != instead_of]
        self._made.append((clip, utterance.seconds))
        return False

    def _vet(self, words: Sentence, utterance: Utterance, instead_of: Clip | None) -> None:
        self._refused = None
        earlier = [seconds for clip, seconds in self._made if clip.words == words]
        ratio = utterance.seconds / median(earlier) if len(earlier) > 1 else 1
        if not 1 / LENGTH_RATIO < ratio < LENGTH_RATIO:
            raise BadTakeError("That was far longer or shorter than your other takes of it.")
        try:
            if utterance.samples.any():
                self._enrolment.vet(words, utterance.samples, instead_of)
        except OtherSpeechError as problem:
            self._refused = utterance, problem.rival
            raise

    def _pieces(self) -> Iterator[Piece]:
        for piece in self._studio.pieces():
            typed = self._typed()
            for key, is_offered in ((KEEP, self._refused), (REDO, self._made)):
                if key in typed and is_offered:
                    raise _KeyPressedError(key)
            yield piece

    def _last_chance(self) -> bool:
        if self._made and sys.stdin and sys.stdin.isatty():
            print(f"That is all. Press {REDO} now to redo the last take.", flush=True)
            time.sleep(LAST_CHANCE_SECONDS)
        return bool(self._made) and REDO in self._typed()
