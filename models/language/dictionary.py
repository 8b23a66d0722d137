"""How English words are pronounced: from a word list, as numbers, or by a learnt guess."""

import bisect
import itertools
import lzma
import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from msgspec import Struct

from lipbus.models.language.letters import LetterToSound
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.language.numbers import FIGURE, read_figure

Pronunciation = tuple[str, ...]
Origin = Literal["listed", "number", "guessed"]
PHONEMES = tuple(
    "aa ae ah ao aw ay b ch d dh eh er ey f g hh ih iy jh k l m n ng ow oy p r s sh t th uh uw "  # noqa: SIM905
    "v w y z zh".split()
)
PHONEME_OF = {chr(ord("0") + index): phoneme for index, phoneme in enumerate(PHONEMES)}
"""In a block, each phoneme is one character."""
WORDS_PER_BLOCK = 2000
MAX_BLOCK_BYTES = 1 << 20
MAX_PRONUNCIATIONS = 24
MAX_WORD_CHARACTERS = 100
PLAIN_LETTERS = str.maketrans(
    {"ß": "ss", "æ": "ae", "œ": "oe", "þ": "th", "ð": "th", "ø": "o", "ł": "l", "đ": "d"}
    | {"\N{LATIN SMALL LETTER DOTLESS I}": "i", "\N{MINUS SIGN}": "-"}
)
SYMBOLS = {
    "%": ("percent",),
    "&": ("and",),
    "+": ("plus",),
    "=": ("equals",),
    "@": ("at",),
    "#": ("sharp", "hash", "number", "pound"),
    "°": ("degrees", "degree"),
    ".": ("point", "dot"),
}
UNLISTED = {"at": "ah t", "and": "ah n", "of": "ah", "you": "y ah", "z": "z eh d"}
"""Common ways that the word list lacks: the weak forms of fluent speech, and "zed"."""
CURRENCIES = {"$": ("dollars", "dollar"), "£": ("pounds", "pound"), "€": ("euros", "euro")}
PIECE = re.compile(rf"{FIGURE.pattern}|(?P<letters>[a-z][a-z']*)|.")


class Dictionary(Struct, frozen=True, dict=True):
    """Words are as `words_of` makes them; phonemes are lower-case ARPAbet without stress."""

    first_words: list[str]
    """The first word of each block."""
    blocks: list[bytes]
    """Runs of the sorted word list, compressed apart so that a look-up opens only one."""
    letter_names: list[str]
    """The phonemes of "a" to "z" when they are spelt out, with spaces between."""
    letter_to_sound: LetterToSound

    def pronounce(self, word: str) -> list[Pronunciation]:
        """The ways to say a word, the likeliest first; none if it cannot be English."""
        word = _folded(word)
        if not 0 < len(word) <= MAX_WORD_CHARACTERS:
            return []
        if listed := self._listed(word):
            return listed + ([tuple(UNLISTED[word].split())] if word in UNLISTED else [])
        if word[0] in CURRENCIES:
            word = word[1:] + word[0]  # It is written first, and said last.
        pieces = list(PIECE.finditer(word))
        return _joined([self._piece(piece, alone=len(pieces) == 1) for piece in pieces])

    def origin(self, word: str) -> Origin | None:
        """Where a word's pronunciations come from, or None if it has none."""
        if not self.pronounce(word):
            return None
        if self._listed(_folded(word)):
            return "listed"
        return "number" if any(map(str.isdigit, word)) else "guessed"

    def words(self) -> Iterator[str]:
        """The listed words, in order."""
        for index in range(len(self.blocks)):
            yield from self._block(index)

    def _piece(self, piece: re.Match[str], alone: bool) -> list[Pronunciation]:
        """A figure, a run of letters or a symbol: "mp" and "3" are the pieces of "mp3"."""
        text = piece[0]
        if piece["letters"]:
            return self._letters(text, alone)
        if piece["whole"] is not None:
            readings = read_figure(piece)
        elif text in ",:'":
            readings = [()]
        else:
            readings = [(name,) for name in (SYMBOLS | CURRENCIES).get(text, ())]
        ways = [_joined([self.pronounce(word) for word in reading]) for reading in readings]
        # Every reading comes before any reading's second accent.
        return [way for rank in itertools.zip_longest(*ways) for way in rank if way is not None]

    def _letters(self, text: str, alone: bool) -> list[Pronunciation]:
        stem = text.removesuffix("'s")
        if stem != text:
            return self._listed(text) or [_possessive(way) for way in self._letters(stem, alone)]
        names = (self.letter_names[ord(letter) - ord("a")] for letter in text if letter != "'")
        spelt = [tuple(" ".join(names).split())]
        if len(text) == 1:
            return spelt
        listed = self._listed(text)
        said = listed or self.letter_to_sound.guess(text)
        if not re.search("[aeiouy]", text) and len(text) <= 6:
            return spelt + said
        is_short = len(text) <= 2 if listed else len(text) <= 3 or (len(text) == 4 and not alone)
        return said + spelt if is_short or not said else said

    def _listed(self, word: str) -> list[Pronunciation]:
        index = max(bisect.bisect_right(self.first_words, word) - 1, 0)
        codes = self._block(index).get(word, "")
        return [tuple(PHONEME_OF[code] for code in way) for way in codes.split()]

    @cached_property
    def _opened(self) -> dict[int, dict[str, str]]:
        return {}

    def _block(self, index: int) -> dict[str, str]:
        if index not in self._opened:
            text = lzma.LZMADecompressor().decompress(self.blocks[index], MAX_BLOCK_BYTES).decode()
            self._opened[index] = dict(line.split(" ", 1) for line in text.splitlines())
        return self._opened[index]


def pack_words(lexicon: Lexicon) -> tuple[list[str], list[bytes]]:
    """A dictionary's `first_words` and `blocks`."""
    code_of = {phoneme: code for code, phoneme in PHONEME_OF.items()}
    words = sorted(lexicon)
    lines = [
        " ".join([word, *("".join(code_of[phoneme] for phoneme in way) for way in lexicon[word])])
        for word in words
    ]
    filters = [{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 17, "pb": 0}]
    blocks = [
        lzma.compress("\n".join(lines[start : start + WORDS_PER_BLOCK]).encode(), filters=filters)
        for start in range(0, len(lines), WORDS_PER_BLOCK)
    ]
    return words[::WORDS_PER_BLOCK], blocks


def _folded(word: str) -> str:
    """The word without its accents."""
    parts = unicodedata.normalize("NFKD", word).translate(PLAIN_LETTERS)
    return "".join(part for part in parts if not unicodedata.combining(part))


def _joined(parts: list[list[Pronunciation]]) -> list[Pronunciation]:
    """Ways to say the parts in turn, those that stray least from the likeliest first."""
    ranks: dict[Pronunciation, int] = {(): 0}
    for ways in parts:
        longer = [
            (rank + place, start + way)
            for start, rank in ranks.items()
            for place, way in enumerate(ways)
        ]
        ranks = {}
        for rank, way in sorted(longer)[:MAX_PRONUNCIATIONS]:
            ranks.setdefault(way, rank)
    return list(ranks) if not parts else [way for way in ranks if way]


def _possessive(way: Pronunciation) -> Pronunciation:
    if way[-1] in ("s", "z", "sh", "zh", "ch", "jh"):
        return (*way, "ih", "z")
    return (*way, "s" if way[-1] in ("p", "t", "k", "f", "th") else "z")
