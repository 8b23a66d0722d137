"""Which sentences to ask for in English, where the takes only add to what is known."""

from collections import Counter
from collections.abc import Iterable

from lipbus.models.language.dictionary import Dictionary
from lipbus.models.language.grammar import WILDCARD, Grammar, Sentence

MOST_PROMPTS, N_CANDIDATES, WANTED_TAKES = 25, 400, 2
WORTH = {"phoneme": 4.0, "word": 1.0, "sentence": 0.1}
"""Of a first take of each. A second is worth a third of that."""


def is_spelt_in_english(grammar: Grammar, dictionary: Dictionary) -> bool:
    """Most of its words must be listed or numbers, and all must be pronounceable."""
    origins = [dictionary.origin(word) for word in grammar.words]
    return all(origins) and origins.count("guessed") <= len(origins) / 3


class Coverage:
    """Chooses the sentences that cover most of a grammar's phonemes, and then of its words."""

    def __init__(self, grammar: Grammar, dictionary: Dictionary) -> None:
        self._dictionary = dictionary
        examples = [
            tuple(w for w in each if w != WILDCARD) for each in grammar.examples(N_CANDIDATES)
        ]
        self._candidates = {words: self._parts(words) for words in examples if words}

    def prompts(self, recorded: Iterable[Sentence]) -> list[Sentence]:
        """What is left to record. With those recorded, they are `MOST_PROMPTS` at most."""
        recorded, prompts = list(recorded), list[Sentence]()
        takes = Counter(part for words in recorded for part in self._parts(words))

        def gain(words: Sentence) -> float:
            wanted = (part for part in self._candidates[words] if takes[part] < WANTED_TAKES)
            return sum(WORTH[kind] / 3 ** takes[kind, name] for kind, name in wanted)

        while len(recorded) + len(prompts) < MOST_PROMPTS:
            if not gain(best := max(self._candidates, key=gain)):
                break
            prompts.append(best)
            takes.update(self._candidates[best])
        return prompts

    def _parts(self, words: Sentence) -> list[tuple[str, str]]:
        ways = [way for word in words for way in self._dictionary.pronounce(word)[:1]]
        parts = {("phoneme", phoneme) for way in ways for phoneme in way}
        return sorted(parts | {("word", word) for word in words} | {("sentence", " ".join(words))})
