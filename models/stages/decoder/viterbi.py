"""The Viterbi kernel: tokens passed through chains of states that meet at nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lipbus.models.base.arrays import Floats, Ints


class Chain(NamedTuple):
    """A left-right run of states from one node to another. No state can be skipped."""

    source: int
    target: int
    columns: Sequence[int]
    """For each state, which of a tick's scores it takes."""
    stay: Sequence[float] | Floats
    """For each state, the log probability of staying another tick."""
    leave: Sequence[float] | Floats
    weight: float = 0.0
    """The log weight of entering the chain."""
    word: str = ""


@dataclass(frozen=True, slots=True)
class Tokens:
    """The best path into each state that is alive at one tick."""

    states: Ints
    scores: Floats
    back: Ints
    """Where each path's token stood in the tick before; -1 at the first tick."""


NO_TOKENS = Tokens(np.zeros(0, int), np.zeros(0), np.zeros(0, int))


class Trellis:
    def __init__(self, chains: Sequence[Chain], nodes: int) -> None:
        self.chains = chains = sorted(chains, key=lambda chain: chain.source)
        lengths = np.array([len(chain.columns) for chain in chains])
        self.first = np.cumsum(lengths) - lengths
        self.chain_of = np.repeat(np.arange(len(chains)), lengths)
        self.column = np.array([column for chain in chains for column in chain.columns])
        self._stay = np.array([stay for chain in chains for stay in chain.stay])
        self.leave = np.array([leave for chain in chains for leave in chain.leave])
        self.exit = np.full(len(self.column), -1)
        """The node that each state leads to, or -1 inside a chain."""
        self.exit[self.first + lengths - 1] = [chain.target for chain in chains]
        self._weight = np.array([chain.weight for chain in chains])
        self._fan_out = np.bincount([chain.source for chain in chains], minlength=nodes)
        self._fan_end = np.cumsum(self._fan_out)
        self._best = np.full(max(len(self.column), nodes), -np.inf)
        self._winner = np.zeros(len(self._best), int)

    def start(self, nodes: Ints, scores: Floats) -> Tokens:
        """The first tick's tokens, for paths that begin at `nodes`."""
        states, weights, _ = self._enter(nodes)
        return Tokens(states, weights + scores[self.column[states]], np.full(len(states), -1))

    def step(self, tokens: Tokens, scores: Floats, beam: float = np.inf, most: int = 0) -> Tokens:
        """Advance one tick, keeping paths within `beam` of the best and about `most` of them."""
        states, exits = tokens.states, self.exit[tokens.states]
        leaving = tokens.scores + self.leave[states]
        inner, last = (exits < 0).nonzero()[0], (exits >= 0).nonzero()[0]
        last = last[self._winners(exits[last], leaving[last])]
        entered, weights, counts = self._enter(exits[last])
        last = last.repeat(counts)
        staying = tokens.scores + self._stay[states]
        totals = np.concatenate((staying, leaving[inner], leaving[last] + weights))
        back = np.concatenate((np.arange(len(states)), inner, last))
        states = np.concatenate((states, states[inner] + 1, entered))
        kept = self._winners(states, totals)
        totals = totals[kept] + scores[self.column[states[kept]]]
        floor = totals.max() - beam
        if 0 < most < len(totals):
            floor = max(floor, np.partition(totals, -most)[-most])
        alive = (totals >= floor) & (totals > -np.inf)
        kept = kept[alive]
        return Tokens(states[kept], totals[alive], back[kept])

    def _enter(self, nodes: Ints) -> tuple[Ints, Floats, Ints]:
        """The first state and weight of every chain that leaves `nodes`, and how many each has."""
        counts = self._fan_out[nodes]
        chains = (self._fan_end[nodes] - counts.cumsum()).repeat(counts)
        chains += np.arange(len(chains))
        return self.first[chains], self._weight[chains], counts

    def _winners(self, keys: Ints, scores: Floats) -> Ints:
        """The index of the best score for each distinct key."""
        np.maximum.at(self._best, keys, scores)
        tied = (scores == self._best[keys]).nonzero()[0]
        self._best[keys] = -np.inf
        keys = keys[tied]
        self._winner[keys] = tied
        winners: Ints = tied[self._winner[keys] == tied]
        return winners

    def best_exit(self, tokens: Tokens, node: int) -> int | None:
        """The index of the best token that can leave into `node`."""
        able = (self.exit[tokens.states] == node).nonzero()[0]
        if not len(able):
            return None
        return int(able[np.argmax(tokens.scores[able] + self.leave[tokens.states[able]])])


def trace(history: Sequence[Tokens], index: int) -> Ints:
    """The states of the path that ends in token `index` of the last tick, oldest first."""
    states = []
    for tokens in reversed(history):
        states.append(tokens.states[index])
        index = tokens.back[index]
    return np.array(states[::-1])
