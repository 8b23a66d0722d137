"""The word network that the decoder searches: an automaton without empty moves or repeats."""

import heapq
from collections import defaultdict
from typing import NamedTuple

from lipbus.models.base.errors import InputError
from lipbus.models.language.grammar.automaton import END, MAX_MOVES, START, Automaton
from lipbus.models.language.grammar.rules import WILDCARD


class Arc(NamedTuple):
    source: int
    target: int
    word: str
    weight: float


class WordNetwork(NamedTuple):
    """Sentences run from node 0 to node 1. No arc enters node 0, and none leaves node 1."""

    arcs: tuple[Arc, ...]
    nodes: int


def _closure(automaton: Automaton, node: int) -> dict[int, float]:
    """The best log weight with which empty moves reach each node from `node`."""
    reached: dict[int, float] = {}
    queue = [(0.0, node)]
    while queue:
        cost, node = heapq.heappop(queue)
        if node not in reached:
            reached[node] = -cost
            for move in automaton.moves[node]:
                if not move.word:
                    heapq.heappush(queue, (cost - move.weight, move.target))
    return reached


def _without_empty_moves(automaton: Automaton) -> set[Arc]:
    closures = {START: _closure(automaton, START)}
    arcs, pending, work = set(), [START], 0
    while pending:
        source = pending.pop()
        for node, weight in closures[source].items():
            work += 1 + len(automaton.moves[node])
            if work > 2 * MAX_MOVES:
                raise InputError(f"the grammar expands to over the limit of {MAX_MOVES:,} parts")
            for target, word, _, _ in automaton.moves[node]:
                if not word:
                    continue
                if target not in closures:
                    closures[target] = _closure(automaton, target)
                    pending.append(target)
                if END in closures[target]:
                    arcs.add(Arc(source, END, word, weight + closures[target][END]))
                if target != END:
                    arcs.add(Arc(source, target, word, weight))
    return arcs


def _reversed(arcs: set[Arc]) -> set[Arc]:
    return {Arc(target, source, word, weight) for source, target, word, weight in arcs}


def _merged(arcs: set[Arc], root: int) -> set[Arc]:
    """Drop nodes that `root` does not reach, and merge those that it reaches by the same arcs."""
    leaving, entering = defaultdict(list), defaultdict(list)
    for arc in sorted(arcs):
        leaving[arc.source].append(arc)
        entering[arc.target].append(arc)
    order, same = [root], {root: root}
    for node in order:
        for arc in leaving[node]:
            if arc.target not in same:
                same[arc.target] = arc.target
                order.append(arc.target)
    first_with: dict[frozenset[tuple[int, str, float]], int] = {}
    for node in order:
        if node not in (START, END):
            ways_in = (
                (same[a.source], a.word, a.weight) for a in entering[node] if a.source in same
            )
            same[node] = first_with.setdefault(frozenset(ways_in), node)
    return {Arc(same[a.source], same[a.target], a.word, a.weight) for a in arcs if a.source in same}


def word_network(automaton: Automaton) -> WordNetwork:
    arcs = _merged(_without_empty_moves(automaton), START)
    arcs = _reversed(_merged(_reversed(arcs), END))
    if not arcs:
        raise InputError("the grammar allows no sentence")
    if START in distances_to_end(WordNetwork(tuple(a for a in arcs if a.word == WILDCARD), 0)):
        raise InputError(
            "it allows a sentence of nothing but <WILDCARD>, which any speech would be"
        )
    inner = sorted({arc.source for arc in arcs} - {START})
    number = {node: index for index, node in enumerate([START, END, *inner])}
    renumbered = (Arc(number[a.source], number[a.target], a.word, a.weight) for a in arcs)
    return WordNetwork(tuple(sorted(renumbered)), len(number))


def leaving_arcs(network: WordNetwork) -> list[list[Arc]]:
    leaving: list[list[Arc]] = [[] for _ in range(network.nodes)]
    for arc in network.arcs:
        leaving[arc.source].append(arc)
    return leaving


def turned_round(network: WordNetwork) -> WordNetwork:
    """The network of the same sentences backwards. Inner nodes keep their numbers."""
    swap = {START: END, END: START}
    arcs = (
        Arc(swap.get(b, b), swap.get(a, a), word, weight) for a, b, word, weight in network.arcs
    )
    return WordNetwork(tuple(arcs), network.nodes)


def distances_to_end(network: WordNetwork) -> dict[int, int]:
    """The fewest words from each node to the end of a sentence."""
    sources = defaultdict(list)
    for arc in network.arcs:
        sources[arc.target].append(arc.source)
    order, distance = [END], {END: 0}
    for node in order:
        for source in sources[node]:
            if source not in distance:
                distance[source] = distance[node] + 1
                order.append(source)
    return distance
