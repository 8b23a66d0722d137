"""Reading text files, and deciding when two transcripts are the same words."""

import unicodedata
from pathlib import Path

from lipbus.models.base.errors import InputError

MAX_TEXT_BYTES = 64 << 20


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_BYTES + 1)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it again as UTF-8") from None
    if len(text) > MAX_TEXT_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MB for a text file")
    return text


def words_of(text: str) -> tuple[str, ...]:
    """The words of a transcript, whatever its letter case, punctuation and Unicode form."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).lower())
    kept = []
    for index, character in enumerate(folded):
        kind = unicodedata.category(character)
        around = folded[max(index - 1, 0) : index], folded[index + 1 : index + 2]
        if character in "'\u2019\u02bc" and all(side.isalpha() for side in around):
            kept.append("'")
        elif character in ".,:" and all(side.isdigit() for side in around):
            kept.append(character)  # "2.5" is not "2 5"
        elif character == "-" and around[1].isdigit() and not around[0].isalnum():
            kept.append(character)  # nor is "-5" the same as "5"
        elif kind != "Cf":
            kept.append(" " if kind[0] == "P" or kind == "Cc" else character)
    return tuple("".join(kept).split())
