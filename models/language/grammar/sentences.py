"""Counting and listing the distinct sentences of a word network."""

import graphlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator

from lipbus.models.language.grammar.automaton import END, START
from lipbus.models.language.grammar.network import Arc, WordNetwork, distances_to_end, leaving_arcs

Sentence = tuple[str, ...]
MAX_COUNTING_STEPS = 2_000_000


def _next_words(leaving: list[list[Arc]], nodes: frozenset[int]) -> dict[str, frozenset[int]]:
    """Following every path at once meets each sentence once, however many paths it has."""
    targets = defaultdict(set)
    for node in nodes:
        for arc in leaving[node]:
            targets[arc.word].add(arc.target)
    return {word: frozenset(reached) for word, reached in targets.items()}


def count_sentences(network: WordNetwork) -> int | None:
    """None if they are endless, or too tangled to count in a second or two."""
    leaving = leaving_arcs(network)
    after = {node: [arc.target for arc in arcs] for node, arcs in enumerate(leaving)}
    try:
        graphlib.TopologicalSorter(after).prepare()
    except graphlib.CycleError:
        return None
    total, steps, starts = 0, 0, Counter([frozenset([START])])
    while starts:
        longer: Counter[frozenset[int]] = Counter()
        for nodes, count in starts.items():
            total += count if END in nodes else 0
            steps += sum(len(leaving[node]) for node in nodes)
            if steps > MAX_COUNTING_STEPS:
                return None
            for reached in _next_words(leaving, nodes).values():
                longer[reached] += count
        starts = longer
    return total


def shortest_first(network: WordNetwork) -> Iterator[Sentence]:
    leaving, distance = leaving_arcs(network), distances_to_end(network)
    queue: list[tuple[int, Sentence, frozenset[int]]] = [(0, (), frozenset([START]))]
    while queue:
        _, words, nodes = heapq.heappop(queue)
        if END in nodes:
            yield words
        for word, reached in _next_words(leaving, nodes).items():
            length = len(words) + 1 + min(distance[node] for node in reached)
            heapq.heappush(queue, (length, (*words, word), reached))
