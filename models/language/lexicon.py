"""Pronunciations in the format of the CMU Pronouncing Dictionary."""

import re
from pathlib import Path

from lipbus.models.base.errors import InputError
from lipbus.models.base.text import read_text, words_of

Lexicon = dict[str, list[tuple[str, ...]]]
"""Each word's pronunciations, as phonemes in lower case and without stress marks."""
HEADINGS = {"word", "words"}, {"pronunciation", "pronunciations", "phonemes", "phones"}


def parse_lexicon(text: str, name: str = "lexicon") -> Lexicon:
    lexicon: Lexicon = {}
    for number, line in enumerate(text.splitlines(), 1):
        line = re.sub(r"^\s*;;;.*|(^|\s)#.*", "", line)
        fields = re.findall(r'[^\s,;"]+', line.lower())
        if len(fields) == 2 and fields[0] in HEADINGS[0] and fields[1] in HEADINGS[1]:
            lexicon.clear()  # What stood above the header was a title.
            continue
        if len(fields) == 1 and lexicon:
            raise InputError(f"{name}, line {number}: {fields[0][:40]!r} has no pronunciation")
        words = words_of(re.sub(r"\(\d+\)$", "", fields[0])) if len(fields) > 1 else ()
        phonemes = tuple(re.sub(r"(?<=\D)[012]$", "", field) for field in fields[1:])
        if len(words) == 1 and phonemes not in lexicon.setdefault(words[0], []):
            lexicon[words[0]].append(phonemes)
    if not lexicon:
        raise InputError(f"{name} holds no pronunciation; a line reads like `ONE  W AH1 N`")
    return lexicon


def read_lexicon(path: Path) -> Lexicon:
    return parse_lexicon(read_text(path), str(path))
