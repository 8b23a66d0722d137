"""Which phonemes look the same, and which of a grammar's phrases are easily confused."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from lipbus.models.language.grammar import WILDCARD, Grammar, Sentence

VISEMES = [
    "p b m", "f v", "th dh", "t d s z", "n l", "ch jh sh zh", "k g ng hh", "w r", "y iy ih",
    "eh ey ae", "aa ah ay", "aw", "ao ow oy", "uw uh er",
]  # fmt: skip
VISEME_OF = {phoneme: group for group in VISEMES for phoneme in group.split()}
MOST_SENTENCES, MOST_WAYS = 2000, 4
Spelling = Mapping[str, Sequence[Sequence[str]]]


def sound_alike(grammar: Grammar, spelling: Spelling) -> list[tuple[Sentence, Sentence]]:
    """The differing words of sentences that are at most one phoneme apart."""
    return _alike(grammar, spelling, lambda phoneme: phoneme, 1)


def look_alike(grammar: Grammar, spelling: Spelling) -> list[tuple[Sentence, Sentence]]:
    """The same for sentences that make the same shapes of the mouth."""
    return _alike(grammar, spelling, VISEME_OF.__getitem__, 0)


def _alike(
    grammar: Grammar, spelling: Spelling, seen_as: Callable[[str], str], most_edits: int
) -> list[tuple[Sentence, Sentence]]:
    pairs: dict[tuple[Sentence, Sentence], None] = {}
    for rivals in _rivals(grammar):
        # Strings an edit apart are equal once a "?" replaces a phoneme or is put between two.
        sharing: dict[tuple[str, ...], dict[Sentence, None]] = defaultdict(dict)
        for words in rivals:
            ways = itertools.product(*(spelling[word] for word in words))
            for way in itertools.islice(ways, MOST_WAYS):
                said = tuple(seen_as(phoneme) for word in way for phoneme in word)
                sharing[said][words] = None
                for at in range(len(said) if most_edits else 0):
                    sharing[*said[:at], "?", *said[at + 1 :]][words] = None
                for at in range(len(said) + 1 if most_edits else 0):
                    sharing[*said[:at], "?", *said[at:]][words] = None
        for group in sharing.values():
            pairs |= dict.fromkeys(
                itertools.starmap(_differing, itertools.combinations(sorted(group), 2))
            )
    return sorted(pairs)


def _rivals(grammar: Grammar) -> Iterator[list[Sentence]]:
    """Whole sentences, and then the words that may stand in each place."""
    yield [tuple(w for w in words if w != WILDCARD) for words in grammar.examples(MOST_SENTENCES)]
    by_place: dict[tuple[int, int], list[Sentence]] = defaultdict(list)
    for source, target, word, _ in grammar.network.arcs:
        by_place[source, target] += [(word,)] if word != WILDCARD else []
    yield from by_place.values()


def _differing(one: Sentence, other: Sentence) -> tuple[Sentence, Sentence]:
    """Less the words that both begin and end with, but for one if a side would be left empty."""
    most = min(len(one), len(other)) - 1
    start = next((n for n in range(most) if one[n] != other[n]), most)
    end = next((n for n in range(most - start) if one[~n] != other[~n]), most - start)
    return one[start : len(one) - end], other[start : len(other) - end]
