"""A few sentences that between them hold every word of a grammar."""

import heapq
from collections import Counter, defaultdict

from lipbus.models.language.grammar.automaton import END, START
from lipbus.models.language.grammar.network import Arc, WordNetwork


def covering_sentences(network: WordNetwork) -> list[tuple[str, ...]]:
    leaving = defaultdict(list)
    for arc in network.arcs:
        leaving[arc.source].append(arc)
    uses: Counter[str] = Counter()
    sentences = []
    for arc in network.arcs:
        if not uses[arc.word]:
            before = _way(leaving, uses, START, arc.source)
            sentences.append((*before, arc.word, *_way(leaving, uses, arc.target, END)))
            uses.update(sentences[-1])
    return sentences


def _way(
    leaving: dict[int, list[Arc]], uses: Counter[str], source: int, target: int
) -> tuple[str, ...]:
    """The words from one node to another that have been used least."""
    queue: list[tuple[float, tuple[str, ...], int]] = [(0.0, (), source)]
    reached = set()
    while True:
        cost, words, node = heapq.heappop(queue)
        if node == target:
            return words
        if node not in reached:
            reached.add(node)
            for arc in leaving[node]:
                heapq.heappush(queue, (cost + uses[arc.word] + 0.1, (*words, arc.word), arc.target))
