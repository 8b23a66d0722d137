"""Pronunciations in the format of the CMU Pronouncing Dictionary."""

import re
from difflib import SequenceMatcher
from pathlib import Path

from lipbus.models.base.errors import InputError
from lipbus.models.base.text import read_text, spellings_in, words_of

Lexicon = dict[str, list[tuple[str, ...]]]
"""Each word's pronunciations, as phonemes in lower case and without stress marks."""
HEADINGS = {"word", "words"}, {"pronunciation", "pronunciations", "phonemes", "phones"}
FIELD = re.compile(r"""(?:[^\s,;"]|(?<=\d),(?=\d))+""")
PHRASE_CELL = re.compile(r"""\s*(?:"([^"]+)"\s*[,;\t]|([^",;\t]+)[,;\t](?=[^\d,;\t][^,;\t]*$))""")
"""The first cell of a table's row, which may hold several words."""
MAX_PHONEMES = 100


def parse_lexicon(text: str, name: str = "lexicon") -> Lexicon:
    """An entry such as `in.` or `x-ray` gives its sounds only to words that have no entry."""
    lexicon: Lexicon = {}
    inexact: list[tuple[tuple[str, ...], tuple[str, ...]]] = []
    spellings = spellings_in(text)
    for number, line in enumerate(text.splitlines(), 1):
        fields = _fields(re.sub(r"^\s*;;;.*|(^|\s)#.*", "", line))
        names = [field.lower() for field in fields]
        if len(names) == 2 and names[0] in HEADINGS[0] and names[1] in HEADINGS[1]:
            lexicon, inexact = {}, []  # What stood above the header was a title.
            continue
        if len(fields) == 1 and (lexicon or inexact):
            raise InputError(f"{name}, line {number}: {names[0][:40]!r} has no pronunciation")
        if len(fields) > MAX_PHONEMES + 1:
            raise InputError(f"{name}, line {number}: over the limit of {MAX_PHONEMES} phonemes")
        if len(fields) < 2:
            continue
        typed = re.sub(r"\(\d+\)$", "", fields[0])
        words = words_of(typed, spellings)
        phonemes = tuple(re.sub(r"(?<=\D)[012]$", "", field) for field in names[1:])
        if len(words) == 1 and not re.search(r"^['\u2019]|[-.'\u2019]$", typed):
            _add(lexicon, words[0], phonemes)
        elif 0 < len(words) <= len(phonemes):
            inexact.append((words, phonemes))
    for is_compound in (False, True):
        found: Lexicon = {}
        for words, phonemes in inexact:
            if (len(words) > 1) == is_compound and not lexicon.keys() >= set(words):
                for word, share in zip(words, _shares(words, phonemes, lexicon), strict=True):
                    _add(found, word, share)
        lexicon = found | lexicon
    if not lexicon:
        raise InputError(f"{name} holds no pronunciation; a line reads like `ONE  W AH1 N`")
    return lexicon


def _fields(line: str) -> list[str]:
    if cell := PHRASE_CELL.match(line.rstrip()):
        return [(cell[1] or cell[2]).strip(), *FIELD.findall(line[cell.end() :])]
    return FIELD.findall(line)


def _add(lexicon: Lexicon, word: str, phonemes: tuple[str, ...]) -> None:
    if phonemes not in lexicon.setdefault(word, []):
        lexicon[word].append(phonemes)


def _shares(
    words: tuple[str, ...], phonemes: tuple[str, ...], known: Lexicon
) -> list[tuple[str, ...]]:
    """The phonemes of several words, cut where each part is most like its word."""
    if len(words) == 1:
        return [phonemes]

    def likeness(word: str, part: tuple[str, ...]) -> float:
        return (
            2 if part in known.get(word, ()) else SequenceMatcher(None, word, "".join(part)).ratio()
        )

    def fit(cut: int) -> float:
        return likeness(words[0], phonemes[:cut]) + likeness("".join(words[1:]), phonemes[cut:])

    cut = max(range(1, len(phonemes) - len(words) + 2), key=fit)
    return [phonemes[:cut], *_shares(words[1:], phonemes[cut:], known)]


def read_lexicon(path: Path) -> Lexicon:
    return parse_lexicon(read_text(path), str(path))
