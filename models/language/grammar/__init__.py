"""Which sentences may be said, and what they mean: a JSGF grammar or a list of phrases."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from lipbus.models.base.errors import InputError
from lipbus.models.base.text import read_text
from lipbus.models.base.ticks import Slots
from lipbus.models.language.grammar.automaton import Automaton
from lipbus.models.language.grammar.jsgf import is_jsgf, parse_jsgf
from lipbus.models.language.grammar.meaning import Meaning
from lipbus.models.language.grammar.network import word_network
from lipbus.models.language.grammar.phrases import parse_phrases, write_phrases
from lipbus.models.language.grammar.rules import WILDCARD
from lipbus.models.language.grammar.sentences import Sentence, count_sentences, shortest_first
from lipbus.models.language.grammar.sources import Sources
from lipbus.models.language.grammar.spread import Spread

__all__ = ["WILDCARD", "Grammar", "Meaning", "Sentence"]


class Grammar:
    """A compiled grammar. `name` prefixes error messages.

    Files that the text draws on are read from `folder`, if there is one. `source` then holds
    them too, so it compiles anywhere. `WILDCARD` is a word of `network`, but not of `words`.
    """

    def __init__(self, source: str, name: str = "grammar", folder: Path | None = None) -> None:
        try:
            sources = Sources(source, folder)
            parsed = parse_jsgf(sources) if is_jsgf(sources.main) else parse_phrases(sources)
            self._automaton = Automaton(parsed)
            self.network = word_network(self._automaton)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
        self.source, self._phrases = sources.text, parsed.phrases
        self.words = sorted({arc.word for arc in self.network.arcs} - {WILDCARD})

    @classmethod
    def read(cls, path: str | Path) -> "Grammar":
        return cls(read_text(Path(path)), str(path), Path(path).parent)

    @classmethod
    def of_phrases(cls, phrases: Iterable[Sequence[str]], name: str = "grammar") -> "Grammar":
        """The grammar of just these sentences, each as `words_of` gives it."""
        return cls(write_phrases(phrases), name)

    def parse(self, words: Sequence[str]) -> Meaning | None:
        """What a sentence means, or None if the grammar does not allow it."""
        return self._automaton.parse(words)

    def slots(self, words: Sequence[str]) -> Slots | None:
        meaning = self.parse(words)
        return meaning.slots if meaning else None

    @cached_property
    def n_sentences(self) -> int | None:
        """How many distinct sentences there are, or None if there are too many to count."""
        return count_sentences(self.network)

    def examples(self, count: int) -> list[Sentence]:
        """Up to `count` distinct and varied sentences, always the same ones."""
        if self.n_sentences == len(self._phrases):
            return list(self._phrases[:count])
        spread = Spread(self.network)
        chosen: dict[Sentence, None] = {}
        for _ in range(2 * count):
            if len(chosen) < count:
                words = spread.sentence_with(min(spread.words(), key=spread.uses.__getitem__))
                spread.add(words)
                chosen[words] = None
        rest = shortest_first(self.network)
        while len(chosen) < count and (words := next(rest, ())):
            chosen[words] = None
        return list(chosen)

    def prompts(self, each: int = 1, recorded: Iterable[Sentence] = ()) -> list[Sentence]:
        """What is left to record, until every word and every plain phrase has `each` takes.

        They come round by round, so that a word's takes differ as they will in use.
        """
        spread, takes, prompts = Spread(self.network), Counter(recorded), []
        for words in takes.elements():
            spread.add(words)
        for done in range(each):
            for words in self._phrases:
                if takes[words] <= done:
                    spread.add(words)
                    prompts.append(words)
            for word in spread.words():
                if spread.uses[word] <= done and word != WILDCARD:
                    spread.add(words := spread.sentence_with(word))
                    prompts.append(tuple(said for said in words if said != WILDCARD))
        return prompts
