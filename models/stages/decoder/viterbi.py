"""The Viterbi kernel: tokens passed through chains of states that meet at nodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lipbus.models.base.arrays import Floats, Ints


class Chain(NamedTuple):
    """A left-right run of states from one node to another."""

    source: int
    target: int
    columns: Sequence[int]
    """For each state, which of a tick's scores it takes."""
    stay: Sequence[float] = (0.0,)
    """For each state, the log probability of staying another tick."""
    leave: Sequence[float] = (0.0,)
    """The same for going on to the next state, or out of the chain."""
    skip: Sequence[float] = (-np.inf,)
    """The same for going past the next state, without a tick in it."""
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


class Trellis:
    """Never changes once it is built, so any number of searches and threads can share one."""

    def __init__(self, chains: Sequence[Chain], n_nodes: int) -> None:
        self.chains = chains = sorted(chains, key=lambda chain: chain.source)
        lengths = np.array([len(chain.columns) for chain in chains])
        self._first = np.cumsum(lengths) - lengths
        self.chain_of = np.repeat(np.arange(len(chains)), lengths)
        self.column = np.array([column for chain in chains for column in chain.columns])
        stay = np.array([stay for chain in chains for stay in chain.stay], float)
        leave = np.array([leave for chain in chains for leave in chain.leave], float)
        skip = np.array([skip for chain in chains for skip in chain.skip], float)
        to_go = (self._first + lengths)[self.chain_of] - np.arange(len(self.column))
        self.exit_weight = np.select([to_go == 1, to_go == 2], [leave, skip], -np.inf)
        """For each state, the log probability of going straight out of its chain."""
        targets = np.array([chain.target for chain in chains])[self.chain_of]
        self.exit = np.where(self.exit_weight > -np.inf, targets, -1)
        """The node that each state leads straight to, or -1."""
        moves = np.where(to_go[:, None] > [0, 1, 2], np.stack([stay, leave, skip], axis=1), -np.inf)
        self._moves = moves if (moves[:, 2] > -np.inf).any() else moves[:, :2].copy()
        self._weight = np.array([chain.weight for chain in chains])
        self._fan_out = np.bincount([chain.source for chain in chains], minlength=n_nodes)
        self._fan_end = np.cumsum(self._fan_out)

    def start(self, nodes: Ints, scores: Floats) -> Tokens:
        """The first tick's tokens, for paths that begin at `nodes`."""
        states, weights, _ = self._enter(nodes)
        return Tokens(states, weights + scores[self.column[states]], np.full(len(states), -1))

    def step(self, tokens: Tokens, scores: Floats, beam: float = np.inf, most: int = 0) -> Tokens:
        """Advance one tick, keeping paths within `beam` of the best and about `most` of them."""
        states, exits = tokens.states, self.exit[tokens.states]
        last, exiting = (exits >= 0).nonzero()[0], tokens.scores + self.exit_weight[states]
        last = last[_winners(exits[last], exiting[last], len(self._fan_out))]
        entered, weights, counts = self._enter(exits[last])
        last = last.repeat(counts)
        # Staying, going on and skipping, all at once.
        moved = tokens.scores + self._moves.take(states, axis=0).T
        steps, inner = (moved > -np.inf).nonzero()
        totals = np.concatenate((moved[steps, inner], exiting[last] + weights))
        back = np.concatenate((inner, last))
        states = np.concatenate((states[inner] + steps, entered))
        kept = _winners(states, totals, len(self.column))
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
        return self._first[chains], self._weight[chains], counts

    def best_exit(self, tokens: Tokens, node: int) -> int | None:
        """The index of the best token that can leave into `node`."""
        able = (self.exit[tokens.states] == node).nonzero()[0]
        if not len(able):
            return None
        return int(able[np.argmax(tokens.scores[able] + self.exit_weight[tokens.states[able]])])


def _winners(keys: Ints, scores: Floats, n_keys: int) -> Ints:
    """The index of the best score for each distinct key. Only the keys' own places are touched."""
    best, winner = np.empty(n_keys), np.empty(n_keys, int)
    best[keys] = -np.inf
    np.maximum.at(best, keys, scores)
    tied = (scores == best[keys]).nonzero()[0]
    keys = keys[tied]
    winner[keys] = tied
    winners: Ints = tied[winner[keys] == tied]
    return winners


def trace(history: Sequence[Tokens], index: int) -> Ints:
    """The states of the path that ends in token `index` of the last tick, oldest first."""
    states = []
    for tokens in reversed(history):
        states.append(tokens.states[index])
        index = tokens.back[index]
    return np.array(states[::-1])
