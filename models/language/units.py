"""The classes that the SVMs tell apart, and how words are spelt in them."""

import hashlib

import numpy as np
from msgspec import Struct

from lipbus.models.base.arrays import Stored
from lipbus.models.stages.decoder.viterbi import Chain

SILENCE = 0


class Units(Struct):
    names: list[str]
    spellings: dict[str, list[list[int]]]
    """Each word's left-right models, as the unit of each state."""
    stay: Stored
    """For each unit, the log probability of lasting another tick."""
    leave: Stored
    log_priors: Stored
    """What is taken from a log posterior to make it a scaled likelihood."""

    def __len__(self) -> int:
        return len(self.names)

    def chains(self, source: int, target: int, word: str, weight: float = 0.0) -> list[Chain]:
        return [
            Chain(source, target, units, self.stay[units], self.leave[units], weight, word)
            for units in self.spellings[word]
        ]

    def symbols(self) -> list[str]:
        """The word, phoneme or viseme that each unit is a state of."""
        return [name.rpartition("/")[0] or name for name in self.names]

    def fingerprint(self) -> str:
        return hashlib.sha256("\n".join(self.names).encode()).hexdigest()[:16]


def with_equal_transitions(names: list[str], spellings: dict[str, list[list[int]]]) -> Units:
    zeros = np.zeros(len(names), np.float32)
    return Units(names, spellings, zeros, zeros, zeros)
