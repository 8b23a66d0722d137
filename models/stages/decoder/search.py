"""A grammar spelt out in a model's states, with a background on either side of the sentence.

The background is silence or garbage. Garbage scores a fixed amount below the best unit of each
tick, so speech that the grammar explains badly stays out of it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.errors import InputError
from lipbus.models.language.grammar import WILDCARD, Grammar
from lipbus.models.language.grammar.automaton import END, START
from lipbus.models.language.grammar.network import Arc, WordNetwork
from lipbus.models.language.units import SILENCE, Units
from lipbus.models.stages.decoder.viterbi import Chain, Tokens, Trellis

MAX_STATES = 5_000_000
GARBAGE, FREE_SPEECH = -2, -1
"""The columns of a tick's scores that follow the units'. Free speech is the wildcard's."""


class SearchSettings(Struct, frozen=True):
    """Costs are in the units of the scores: natural logarithms."""

    garbage_cost: float = 2.5
    """For each tick, below the best unit. The wildcard pays `wildcard_share` of it."""
    wildcard_share: float = 0.7
    wildcard_states: Annotated[int, Meta(ge=1, le=30)] = 3
    garbage_entry_cost: float = 1.0
    pause_cost: float = 0.1
    """For each tick of silence inside a sentence."""
    abandon_cost: float = 25.0
    """For breaking off in the middle of a sentence."""
    word_cost: float = 0.0
    missing_cost: float = 3.0
    """What a word pays for a tick with neither sound nor lips, which is taken for silence."""
    sure_silence: float | None = None
    """Before any speech, a tick at which silence leads by this much is not searched."""
    settling_ticks: int = 3
    """But after a faint sound, the search goes on for this long in case it began a word."""
    earlier_ticks: Annotated[int, Meta(ge=0, le=3600)] = 120
    """How many are remembered from before the search last started afresh."""
    beam: Annotated[float, Meta(gt=0)] = 45.0
    most_tokens: Annotated[int, Meta(ge=1)] = 500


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

    @property
    def words(self) -> list[str]:
        return [span.word for span in self.spans]


def word_chains(units: Units, word: str) -> list[Chain]:
    """One for each of its spellings, from the start node to the end node."""
    stay, leave, skip = units.stay, units.leave, units.skip
    return [
        Chain(
            START, END, way, stay[way].tolist(), leave[way].tolist(), skip[way].tolist(), word=word
        )
        for way in units.spellings[word]
    ]


class Search:
    """`wake` is a phrase that may be said before any sentence of the grammar, or alone."""

    def __init__(
        self, units: Units, grammar: Grammar, settings: SearchSettings, wake: Sequence[str] = ()
    ) -> None:
        words = sorted({*grammar.words, *wake})
        if unknown := [word for word in words if not units.spellings.get(word)]:
            more = f" and {len(unknown) - 10} more" if len(unknown) > 10 else ""
            raise InputError(f"the model does not know: {', '.join(unknown[:10])}{more}")
        self.units, self.grammar, self.settings, self.wake = units, grammar, settings, list(wake)
        network = _after_wake(grammar.network, wake)
        wildcard = _wildcard(settings.wildcard_states)
        spelt = {word: word_chains(units, word) for word in words} | {WILDCARD: [wildcard]}
        sizes = {word: sum(len(chain.columns) for chain in spelt[word]) for word in spelt}
        if sum(sizes[arc.word] for arc in network.arcs) > MAX_STATES:
            raise InputError(f"the grammar needs over the limit of {MAX_STATES:,} states")
        chains = [
            Chain(source, target, *chain[2:6], weight - settings.word_cost, word)
            for source, target, word, weight in network.arcs
            for chain in spelt[word]
        ]
        # Free speech may go on after a pause.
        resuming = {arc.target for arc in network.arcs if arc.word == WILDCARD}
        chains += [wildcard._replace(source=node, target=node) for node in sorted(resuming)]
        self.trellis = Trellis([*chains, *_background(network.nodes, settings)], network.nodes)
        self.roles = [_role(chain) for chain in self.trellis.chains for _ in chain.columns]
        silence = np.array([self.roles.index(Role.SILENCE_BEFORE)])
        self._resting = [Tokens(silence, np.zeros(1), np.array([back])) for back in (-1, 0)]
        self._next: dict[tuple[int, str], set[int]] = defaultdict(set)
        for arc in network.arcs:
            self._next[arc.source, arc.word].add(arc.target)

    def step(self, history: Sequence[Tokens], scores: Floats) -> Tokens:
        if not history:
            return self.trellis.start(np.array([START]), scores)
        return self.trellis.step(history[-1], scores, self.settings.beam, self.settings.most_tokens)

    def at_rest(self, history: Sequence[Tokens]) -> Tokens:
        """In place of a `step`, while there has been nothing but silence."""
        return self._resting[bool(history)]

    def path(self, history: Sequence[Tokens], index: int) -> Path:
        """The path that ends in token `index` of the last tick."""
        backwards = []
        for tokens in reversed(history):
            state = tokens.states.item(index)
            if self.roles[state] <= Role.GARBAGE_BEFORE:
                break
            backwards.append(state)
            index = tokens.back.item(index)
        states, start = np.array(backwards[::-1], int), len(history) - len(backwards)
        chains = self.trellis.chain_of[states]
        changes = (chains[1:] != chains[:-1]) | (states[1:] < states[:-1])
        edges = [0, *(changes.nonzero()[0] + 1).tolist(), len(states)] if len(states) else []
        spans: list[Span] = []
        for first, stop in pairwise(edges):
            chain = self.trellis.chains[chains[first]]
            if (
                chain.word == WILDCARD
                and chain.source == chain.target
                and spans[-1].word == WILDCARD
            ):
                spans[-1] = spans[-1]._replace(stop=start + stop)
            elif chain.word:
                spans.append(Span(chain.word, start + first, start + stop))
        return Path(start, states, spans)

    def force(
        self, scores: Sequence[Floats], allows_garbage: bool = False
    ) -> tuple[list[Tokens], Path] | None:
        """The best whole sentence between silences, however bad; None if none is short enough.

        With `allows_garbage`, other speech may lie around it too.
        """
        history: list[Tokens] = []
        for row in scores:
            row = row.astype(float)
            if not allows_garbage:
                row[GARBAGE] = -np.inf
            if history:
                most = 10 * self.settings.most_tokens
                history.append(self.trellis.step(history[-1], row, most=most))
            else:
                history.append(self.step(history, row))
        best = self.trellis.best_exit(history[-1], END) if history else None
        return None if best is None else (history, self.path(history, best))

    def may_continue(self, words: Sequence[str]) -> bool:
        """Whether the sentence is also the start of a longer one."""
        nodes = {START}
        for word in words:
            nodes = {target for node in nodes for target in self._next.get((node, word), ())}
        return bool(nodes - {END}) or words[-1] == WILDCARD


def _after_wake(network: WordNetwork, wake: Sequence[str]) -> WordNetwork:
    if not wake:
        return network
    nodes = [START, *range(network.nodes, network.nodes + len(wake))]
    arcs = [Arc(*ends, word, 0.0) for ends, word in zip(pairwise(nodes), wake, strict=True)]
    arcs.append(arcs[-1]._replace(target=END))
    arcs += [arc._replace(source=nodes[-1]) for arc in network.arcs if arc.source == START]
    return WordNetwork((*network.arcs, *arcs), nodes[-1] + 1)


def _wildcard(n_states: int) -> Chain:
    free, never = [0.0] * n_states, [-np.inf] * n_states
    return Chain(START, END, [FREE_SPEECH] * n_states, free, free, never, word=WILDCARD)


def _background(n_nodes: int, settings: SearchSettings) -> Iterator[Chain]:
    for node in (START, END):
        yield Chain(node, node, [SILENCE])
        yield Chain(node, node, [GARBAGE], weight=-settings.garbage_entry_cost)
    for node in range(END + 1, n_nodes):
        yield Chain(node, node, [SILENCE], [-settings.pause_cost], weight=-settings.pause_cost)
        yield Chain(node, START, [GARBAGE], weight=-settings.abandon_cost)


def _role(chain: Chain) -> Role:
    if chain.word:
        return Role.WORD
    is_garbage = chain.columns[0] == GARBAGE
    if chain.target == START:
        return Role.GARBAGE_BEFORE if is_garbage else Role.SILENCE_BEFORE
    if chain.target == END:
        return Role.GARBAGE_AFTER if is_garbage else Role.SILENCE_AFTER
    return Role.PAUSE
