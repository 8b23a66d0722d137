"""A grammar spelt out in a model's states, with a background on either side of the sentence.

The background is silence or garbage. Garbage scores a fixed amount below the best unit of each
tick, so speech that the grammar explains badly stays out of it.
"""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.errors import InputError
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.grammar.automaton import END, START
from lipbus.models.language.units import SILENCE, Units
from lipbus.models.stages.decoder.viterbi import Chain, Tokens, Trellis

BEAM, MOST_TOKENS = 45.0, 500
MAX_STATES = 5_000_000
PAUSE_COST, GARBAGE_ENTRY_COST, ABANDON_COST = 0.1, 1.0, 25.0


class Role(IntEnum):
    SILENCE_BEFORE = 0
    GARBAGE_BEFORE = 1
    WORD = 2
    PAUSE = 3
    SILENCE_AFTER = 4
    GARBAGE_AFTER = 5


class Span(NamedTuple):
    word: str
    start: int
    stop: int


class Path(NamedTuple):
    """A token's states from where it left the background, which is tick `start`."""

    start: int
    states: Ints
    spans: list[Span]


class Search:
    def __init__(self, units: Units, grammar: Grammar) -> None:
        if unknown := [word for word in grammar.words if word not in units.spellings]:
            more = f" and {len(unknown) - 10} more" if len(unknown) > 10 else ""
            raise InputError(f"the model does not know: {', '.join(unknown[:10])}{more}")
        self.grammar, network, garbage = grammar, grammar.network, len(units)
        spelt = {word: units.chains(START, END, word) for word in grammar.words}
        sizes = {word: sum(len(chain.columns) for chain in spelt[word]) for word in spelt}
        if sum(sizes[arc.word] for arc in network.arcs) > MAX_STATES:
            raise InputError(f"the grammar needs over the limit of {MAX_STATES:,} states")
        chains = [
            Chain(source, target, *chain[2:5], weight, word)
            for source, target, word, weight in network.arcs
            for chain in spelt[word]
        ]
        for node in (START, END):
            chains.append(Chain(node, node, [SILENCE], [0], [0]))
            chains.append(Chain(node, node, [garbage], [0], [0], -GARBAGE_ENTRY_COST))
        for node in range(END + 1, network.nodes):
            chains.append(Chain(node, node, [SILENCE], [-PAUSE_COST], [0], -PAUSE_COST))
            chains.append(Chain(node, START, [garbage], [0], [0], -ABANDON_COST))
        self.trellis = trellis = Trellis(chains, network.nodes)
        self.roles = [role for each in trellis.chains for role in [_role(each)] * len(each.columns)]
        self._next: dict[tuple[int, str], set[int]] = defaultdict(set)
        for arc in network.arcs:
            self._next[arc.source, arc.word].add(arc.target)

    def step(self, history: Sequence[Tokens], scores: Floats) -> Tokens:
        if not history:
            return self.trellis.start(np.array([START]), scores)
        return self.trellis.step(history[-1], scores, BEAM, MOST_TOKENS)

    def path(self, history: Sequence[Tokens], index: int) -> Path:
        """The path that ends in token `index` of the last tick."""
        backwards = []
        for tokens in reversed(history):
            state = tokens.states[index]
            if self.roles[state] <= Role.GARBAGE_BEFORE:
                break
            backwards.append(state)
            index = tokens.back[index]
        states, start = np.array(backwards[::-1], int), len(history) - len(backwards)
        chains = self.trellis.chain_of[states]
        changes = (chains[1:] != chains[:-1]) | (states[1:] < states[:-1])
        edges = [0, *(changes.nonzero()[0] + 1).tolist(), len(states)] if len(states) else []
        spans = [
            Span(word, start + first, start + stop)
            for first, stop in pairwise(edges)
            if (word := self.trellis.chains[chains[first]].word)
        ]
        return Path(start, states, spans)

    def force(self, scores: Sequence[Floats]) -> tuple[list[Tokens], Path] | None:
        """The best whole sentence between silences, however bad; None if none is short enough."""
        history: list[Tokens] = []
        for row in scores:
            row = np.append(row[:-1], -np.inf)
            if history:
                history.append(self.trellis.step(history[-1], row, most=10 * MOST_TOKENS))
            else:
                history.append(self.step(history, row))
        best = self.trellis.best_exit(history[-1], END) if history else None
        return None if best is None else (history, self.path(history, best))

    def may_continue(self, words: Sequence[str]) -> bool:
        """Whether the sentence is also the start of a longer one."""
        nodes = {START}
        for word in words:
            nodes = {target for node in nodes for target in self._next.get((node, word), ())}
        return bool(nodes - {END})


def _role(chain: Chain) -> Role:
    if chain.word:
        return Role.WORD
    is_garbage = chain.columns[0] != SILENCE
    if chain.target == START:
        return Role.GARBAGE_BEFORE if is_garbage else Role.SILENCE_BEFORE
    if chain.target == END:
        return Role.GARBAGE_AFTER if is_garbage else Role.SILENCE_AFTER
    return Role.PAUSE
