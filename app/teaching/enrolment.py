"""Prompting for takes, and keeping them as ordinary clips with a manifest."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from lipbus.clips.manifest import Clip, read_manifest, write_manifest
from lipbus.models.base.errors import InputError
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.language.grammar import Grammar
from lipbus.nodes.media.writer import write_clip
from lipbus.teaching.listening import BadTakeError, Utterance, next_utterance
from lipbus.teaching.studio import Studio

Phrase = tuple[str, ...]
MOST_BAD_TAKES = 5
LENGTH_RATIO = 2.5


class Takes:
    """The manifest is rewritten after each take, so stopping at any moment loses nothing."""

    def __init__(self, folder: Path) -> None:
        self.manifest = folder / "manifest.csv"
        listed = read_manifest(self.manifest) if self.manifest.exists() else []
        self.clips = [clip for clip in listed if clip.path.exists()]

    def usable(self, grammar: Grammar) -> list[Clip]:
        """The takes that hold only words of the grammar."""
        words = set(grammar.words)
        return [clip for clip in self.clips if words.issuperset(clip.words)]

    def owed(self, grammar: Grammar, each: int) -> list[tuple[Phrase, int]]:
        """The sentences still to record, each with the number of its take."""
        counts = Counter(clip.words for clip in self.usable(grammar))
        owed = []
        for phrase in grammar.prompts(each, counts.elements()):
            counts[phrase] += 1
            owed.append((phrase, counts[phrase]))
        return owed

    def add(self, phrase: Phrase, utterance: Utterance) -> None:
        folder = self.manifest.parent
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        stem = re.sub(r"\W+", "-", " ".join(phrase)).strip("-")[:40] or "take"
        paths = (folder / f"{stem}-{number}.mkv" for number in itertools.count(1))
        path = next(path for path in paths if not path.exists())
        write_clip(path, utterance.samples, utterance.frames)
        self.clips.append(Clip(path, phrase))
        write_manifest(self.manifest, self.clips)


def ask(
    studio: Studio, roi: Roi, prompt: str, vet: Callable[[Utterance], None] = lambda _: None
) -> Utterance:
    for _ in range(MOST_BAD_TAKES):
        print(prompt, flush=True)
        try:
            utterance = next_utterance(studio.pieces(), studio.modalities, roi)
            vet(utterance)
        except BadTakeError as problem:
            print(f"  {problem}", flush=True)
        else:
            return utterance
    raise InputError(f"{MOST_BAD_TAKES} bad takes in a row; `lipbus doctor` may say why")


def record_takes(
    studio: Studio, roi: Roi, takes: Takes, owed: Sequence[tuple[Phrase, int]]
) -> None:
    lengths: dict[Phrase, list[float]] = defaultdict(list)
    for done, (phrase, number) in enumerate(owed, 1):
        earlier = lengths[phrase]

        def vet(utterance: Utterance, earlier: list[float] = earlier) -> None:
            ratio = utterance.seconds / median(earlier) if len(earlier) > 1 else 1
            if not 1 / LENGTH_RATIO < ratio < LENGTH_RATIO:
                raise BadTakeError("That was far longer or shorter than your other takes of it.")

        prompt = f'[{done}/{len(owed)}] Say: "{" ".join(phrase)}" (take {number})'
        utterance = ask(studio, roi, prompt, vet)
        earlier.append(utterance.seconds)
        takes.add(phrase, utterance)
