"""Choosing sentences that spread over a grammar's combinations."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from lipbus.models.language.grammar.automaton import END, START
from lipbus.models.language.grammar.network import (
    Arc,
    WordNetwork,
    distances_to_end,
    leaving_arcs,
    turned_round,
)
from lipbus.models.language.grammar.sentences import Sentence

CANDIDATES = 6
REACH = 3
"""Words up to this far apart are each other's context."""


def _pairs(words: Sequence[str]) -> Iterator[tuple[str, str, int]]:
    for gap in range(1, REACH + 1):
        yield from ((first, second, gap) for first, second in zip(words, words[gap:], strict=False))


class Spread:
    """Gives each word the contexts that it has had least, so that none is learnt with it.

    The same calls give the same sentences.
    """

    def __init__(self, network: WordNetwork) -> None:
        self.uses: Counter[str] = Counter()
        """How many sentences so far hold each word."""
        self._pair_uses: Counter[tuple[str, str, int]] = Counter()
        self._sentence_uses: Counter[Sentence] = Counter()
        self._random = random.Random(0)
        self._arcs_of = defaultdict(list)
        for arc in network.arcs:
            self._arcs_of[arc.word].append(arc)
        self._ways = [
            (leaving_arcs(each), distances_to_end(each))
            for each in (network, turned_round(network))
        ]

    def words(self) -> list[str]:
        """Those that start a sentence come first."""
        return list(self._arcs_of)

    def add(self, words: Sentence) -> None:
        self.uses.update(set(words))
        self._pair_uses.update(_pairs(words))
        self._sentence_uses[words] += 1

    def sentence_with(self, word: str) -> Sentence:
        arcs = self._random.choices(self._arcs_of[word], k=CANDIDATES)
        return min(map(self._through, arcs), key=self._staleness)

    def _staleness(self, words: Sentence) -> tuple[int, int, float]:
        new = sum(gap == 1 and not self._pair_uses[a, b, gap] for a, b, gap in _pairs(words))
        mean_uses = sum(self.uses[word] for word in words) / len(words)
        return self._sentence_uses[words], -min(new, 2), mean_uses

    def _through(self, arc: Arc) -> Sentence:
        backwards = self._walk([arc.word], END if arc.source == START else arc.source, True)
        return tuple(self._walk(backwards[::-1], arc.target, False))

    def _walk(self, words: list[str], node: int, is_backwards: bool) -> list[str]:
        """Goes on from `node` to the end of the sentence, or to its start."""
        leaving, distance = self._ways[is_backwards]

        def cost(arc: Arc) -> tuple[float, int, float]:
            shared = 0.0
            for gap, near in enumerate(reversed(words[-REACH:]), 1):
                pair = (arc.word, near, gap) if is_backwards else (near, arc.word, gap)
                shared += self._pair_uses[pair] / gap
            return shared, self.uses[arc.word], self._random.random()

        visited = set()
        while node != END:
            # Once round a loop is enough.
            arcs = [
                arc
                for arc in leaving[node]
                if node not in visited or distance[arc.target] < distance[node]
            ]
            visited.add(node)
            _, node, word, _ = min(arcs, key=cost)
            words.append(word)
        return words
