"""Enrolment's takes, kept as ordinary clips with a manifest."""

import itertools
import re
from pathlib import Path

from lipbus.clips.manifest import Clip, read_manifest, write_manifest
from lipbus.models.language.grammar import Grammar, Sentence
from lipbus.nodes.media.writer import write_clip
from lipbus.teaching.listening import Utterance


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

    def add(
        self, words: Sentence, speaker: str, utterance: Utterance, instead_of: Clip | None = None
    ) -> Clip:
        folder = self.manifest.parent
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        stem = re.sub(r"\W+", "-", " ".join([speaker, *words])).strip("-")[:40] or "take"
        paths = (folder / f"{stem}-{number}.mkv" for number in itertools.count(1))
        clip = Clip(next(path for path in paths if not path.exists()), words, speaker)
        write_clip(clip.path, utterance.samples, utterance.frames)
        self.clips = [each for each in self.clips if each != instead_of] + [clip]
        write_manifest(self.manifest, self.clips)
        # A manifest that was edited may name a recording that is not ours to delete.
        is_ours = instead_of and instead_of.path.parent == folder and instead_of.start is None
        if instead_of and is_ours:
            instead_of.path.unlink(missing_ok=True)
        return clip
