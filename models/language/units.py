"""The classes that the SVMs tell apart, and how words are spelt in them."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from lipbus.models.base.arrays import Stored

SILENCE = 0
Spellings = dict[str, list[list[int]]]
"""Each word's left-right models, as the unit of each state."""


class Units(Struct, frozen=True):
    symbols: list[str]
    """The word, phoneme or viseme that each unit is a state of."""
    states: list[int]
    """Which of its symbol's states each unit is, from 1; 0 for one that stands alone."""
    spellings: Spellings
    stay: Stored
    """For each unit, the log probability of lasting another tick."""
    leave: Stored
    """The same for going on to the next state."""
    skip: Stored
    """The same for going past the next state; minus infinity where that cannot be."""
    log_priors: Stored
    """What is taken from a log posterior to make it a scaled likelihood."""

    def __len__(self) -> int:
        return len(self.symbols)

    def with_words(self, lexicon: Mapping[str, Sequence[Sequence[str]]]) -> "Units":
        """With these words spelt as well, each from its strings of symbols."""
        of_symbol: dict[str, list[int]] = {}
        for unit in range(SILENCE + 1, len(self)):
            of_symbol.setdefault(self.symbols[unit], []).append(unit)
        spelt = {
            word: [[unit for symbol in way for unit in of_symbol[symbol]] for way in ways]
            for word, ways in lexicon.items()
        }
        return replace(self, spellings=self.spellings | spelt)

    def fingerprint(self) -> str:
        pairs = zip(self.symbols, self.states, strict=True)
        names = [f"{symbol}/{state}" if state else symbol for symbol, state in pairs]
        return hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]


def new_units(n_states: Mapping[str, int]) -> Units:
    """Silence and then each symbol's states, with equal transitions and priors, and no words.

    A symbol of 0 states is one unit that stands alone.
    """
    symbols, states = ["silence"], [0]
    for symbol, count in n_states.items():
        symbols += [symbol] * max(count, 1)
        states += range(1, count + 1) or [0]
    zeros = np.zeros(len(symbols), np.float32)
    return Units(symbols, states, {}, zeros, zeros, zeros - np.inf, zeros)
