"""Which sentences may be said: a JSGF grammar or a list of phrases."""

from collections.abc import Sequence
from pathlib import Path

from lipbus.models.base.errors import InputError
from lipbus.models.base.text import read_text, words_of
from lipbus.models.language.grammar import rules
from lipbus.models.language.grammar.automaton import Automaton
from lipbus.models.language.grammar.cover import covering_sentences
from lipbus.models.language.grammar.jsgf import is_jsgf, parse_jsgf
from lipbus.models.language.grammar.network import word_network

MAX_GRAMMAR_CHARACTERS = 4_000_000


def phrases_in(text: str) -> list[tuple[str, ...]]:
    """The distinct phrases of a list with one a line. Lines that start with # are comments."""
    lines = (line for line in text.splitlines() if not line.lstrip().startswith("#"))
    return list(dict.fromkeys(words for line in lines if (words := words_of(line))))


class Grammar:
    """A compiled grammar. `source` is its text; `name` prefixes error messages."""

    def __init__(self, source: str, name: str = "grammar") -> None:
        self.source = source
        try:
            if len(source) > MAX_GRAMMAR_CHARACTERS:
                raise InputError(f"over the limit of {MAX_GRAMMAR_CHARACTERS:,} characters")
            if is_jsgf(source):
                parsed = parse_jsgf(source)
            else:
                options = tuple((rules.phrase(words), 0.0) for words in phrases_in(source))
                parsed = rules.Rules(rules.Choice(options), {})
            self._automaton = Automaton(parsed)
            self.network = word_network(self._automaton)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        self.words = sorted({arc.word for arc in self.network.arcs})

    @classmethod
    def read(cls, path: str | Path) -> "Grammar":
        return cls(read_text(Path(path)), str(path))

    def prompts(self) -> list[tuple[str, ...]]:
        """What to record: a list's phrases, or sentences that between them hold every word."""
        return covering_sentences(self.network) if is_jsgf(self.source) else phrases_in(self.source)

    def slots(self, words: Sequence[str]) -> dict[str, str] | None:
        """The slots that a sentence fills, or None if the grammar does not allow the sentence."""
        return self._automaton.slots(words)
