"""The grammar in a model of format 1, whose words were found by simpler rules."""

import re
import unicodedata

from lipbus.models.base.text import words_of
from lipbus.models.language.grammar.jsgf import TOKEN, is_jsgf
from lipbus.models.language.grammar.phrases import write_phrases

DROPPED = re.compile(
    r"""[#%&@\u2013] | (?<!\d) \.
      | (?<=\u200b) ['\u2019\u02bc,:] | [-'\u2019\u02bc.,:] (?=\u200b)  # beside an invisible sign
    """,
    re.VERBOSE,
)


def _words(text: str) -> tuple[str, ...]:
    """Format 1 knew no Turkish capitals, and dropped more signs."""
    text = unicodedata.normalize("NFKC", text).lower()
    text = "".join("\u200b" if unicodedata.category(each) == "Cf" else each for each in text)
    return words_of(DROPPED.sub(" ", text))


def upgraded(source: str) -> str:
    """Text that allows the same sentences today, in the words that the model has stored."""
    if not is_jsgf(source):  # Every line was a plain phrase.
        lines = (line for line in source.splitlines() if not line.lstrip().startswith("#"))
        return write_phrases(filter(None, map(_words, lines)))

    def pinned(token: re.Match[str]) -> str:
        if token.lastgroup not in ("word", "quoted"):
            return token[0]
        words = " ".join(_words(token[0]))
        return words if words.isalpha() and token.lastgroup == "word" else f'"{words}"'

    header = re.match(r"(?is)(?:\s|//[^\n]*|/\*.*?\*/|#JSGF[^;\n]*;)*+(?:grammar\s[^;]*;)?", source)
    start = header.end() if header else 0
    return source[:start] + TOKEN.sub(pinned, source[start:])
