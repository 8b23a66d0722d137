"""Reading text files, and deciding when two transcripts are the same words."""

import re
import unicodedata
from collections.abc import Container, Iterable
from pathlib import Path

from lipbus.models.base.errors import InputError

MAX_TEXT_BYTES = 64 << 20
DOTLESS_I = "\N{LATIN SMALL LETTER DOTLESS I}"
TURKISH = re.compile(f"[{DOTLESS_I}İğĞ]")
SPOKEN = re.compile(
    r"""[#%&@]                               # as in "C#" and "50%"
      | (?<=[^\W\d_]) ' (?=[^\W\d_])         # "don't"
      | (?<=\d) [.,:] (?=\d)                 # "2.5" is not "2 5"
      | (?<![^\W_]) (?<!\.) \. (?=\d)        # nor is ".5" the same as "5"
      | (?<![^\W_]) - (?=\.?\d)              # and nor is "-5"
    """,
    re.VERBOSE,
)
"""The punctuation that is part of a word."""
PERHAPS_SPOKEN = re.compile(
    r"""[*/\\§¶†‡‰\u2032\u2033¹²³\u2070-\u209f¼-¾\u2150-\u215f]
      | (?<=\w) - (?![^\W\d_]) | (?<=\d) ['"] (?!\w) | (?<!\w) (?:-\s+|[,:]) (?=\d)""",
    re.VERBOSE,
)
"""Signs that `words_of` drops or flattens, though they may be what tells two phrases apart."""


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_BYTES + 1)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    if len(text) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MB for a text file")
    return text


def words_of(text: str, spellings: Container[str] = ()) -> tuple[str, ...]:
    """The words of a transcript, whatever its letter case, punctuation and Unicode form.

    `spellings` is what `spellings_in` finds in the file that the text comes from.
    """
    if not text.isascii():
        text = "".join(each for each in text if unicodedata.category(each) != "Cf")
        text = unicodedata.normalize("NFKC", text)
        text = re.sub("\u2013", "-", re.sub("[\u2019\u02bc]", "'", text))
    if "I" in text or "İ" in text or "SS" in text:
        text = re.sub(r"[^\W_]+", lambda word: _small(word[0], spellings), text)
    text = unicodedata.normalize("NFKC", text.lower())

    def kept(sign: re.Match[str]) -> str:
        kind = unicodedata.category(sign[0])
        is_punctuation = kind[0] == "P" or kind == "Cc"
        return " " if is_punctuation and not SPOKEN.match(text, sign.start()) else sign[0]

    return tuple(re.sub(r"[^\w ]|_", kept, text).split())


def _small(word: str, spellings: Container[str]) -> str:
    """Turkish has two small letters for "I", and German two spellings for "SS"."""
    turkish = word.replace("I", DOTLESS_I).replace("İ", "i").lower()
    if TURKISH.search(word) or turkish in spellings:
        return turkish
    german = word.replace("SS", "ß").lower()
    return german if german in spellings else word


def spellings_in(text: str) -> set[str]:
    """The words of a file that `str.lower` would not find again from their capitals."""
    letters = (DOTLESS_I, "ß")
    if not any(letter in text for letter in letters):
        return set()
    words = re.findall(r"[^\W_]+", " ".join(words_of(text)))
    return {word for word in words if any(letter in word for letter in letters)}


def check_distinct(phrases: Iterable[tuple[str, tuple[str, ...]]]) -> None:
    """Takes phrases as typed, with their words. Refuses two that differ only in a dropped sign."""
    first: dict[tuple[str, ...], str] = {}
    for text, words in phrases:
        other = first.setdefault(words, text)
        if other != text and _signs(other) != _signs(text):
            raise InputError(
                f"{other.strip()[:80]!r} and {text.strip()[:80]!r} would be the same words, "
                f"{' '.join(words)[:80]!r}; write out how each is said"
            )


def _signs(text: str) -> list[str]:
    return PERHAPS_SPOKEN.findall(re.sub(r'"([^"]*)"', r"\1", text))
