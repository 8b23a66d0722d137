"""Letter-to-sound: a joint-sequence n-gram model, which guesses how a new word is pronounced.

A graphone is one letter with the phonemes, if any, that it stands for. The model gives the
probability of each graphone after those to its right, with interpolated Kneser-Ney smoothing.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import zstandard
from msgspec import Struct

from lipbus.models.base.arrays import Floats, Ints

EDGE = 0
"""The graphone that stands before and after every word."""
BEAM = 8
CLOSE = 0.3
"""A second guess is given if it is at least this likely, relative to the first."""
MAX_TABLE_BYTES = 64 << 20


def pack(values: Ints) -> bytes:
    """Small whole numbers, compressed. Their bytes are grouped by rank, as the high ones are 0."""
    return zstandard.compress(values.astype("<u4").view(np.uint8).reshape(-1, 4).T.tobytes(), 19)


def unpack(data: bytes) -> Ints:
    planes = zstandard.ZstdDecompressor().stream_reader(data).read(MAX_TABLE_BYTES)
    return np.stack(list(np.frombuffer(planes, np.uint8).reshape(4, -1)), 1).view("<u4").ravel()


class _Trie(NamedTuple):
    """Node 0 is the empty n-gram, and the last node stands for every n-gram that is not stored."""

    keys: Ints
    """For each node, in rising order: (1 + its parent) * graphones + its last graphone."""
    probability: Floats
    """The discounted probability of each node's last graphone after its parent."""
    backoff: Floats
    """The weight that each node, as a context, leaves to the next shorter one."""


class LetterToSound(Struct, frozen=True, dict=True):
    graphones: list[str]
    """Each is a letter and then its phonemes, with spaces between. The first is the word's edge."""
    order: int
    key_steps: bytes
    """The differences between the trie's keys, packed."""
    costs: bytes
    """Each node's probability, then each node's backoff weight, as -8 ln p, packed."""

    @cached_property
    def _trie(self) -> _Trie:
        keys = np.append(np.cumsum(unpack(self.key_steps), dtype=np.int64), np.iinfo(np.int64).max)
        levels = np.exp(-np.arange(256, dtype=np.float32) / 8)
        probability, backoff = levels.take(unpack(self.costs)).reshape(2, -1)
        return _Trie(keys, np.append(probability, np.float32(0)), np.append(backoff, np.float32(1)))

    @cached_property
    def _graphones_of(self) -> dict[str, Ints]:
        letters = np.array([graphone[:1] for graphone in self.graphones])
        return {letter: np.flatnonzero(letters == letter) for letter in set(letters.tolist())}

    def guess(self, word: str) -> list[tuple[str, ...]]:
        """The likeliest pronunciation, and a close second. Unknown letters are silent."""
        known = [self._graphones_of[c] for c in reversed(word) if c in self._graphones_of]
        edge = self._graphones_of[""]
        # Each hypothesis holds the nodes of its last 0, 1, 2... graphones.
        contexts = np.full((1, self.order), len(self._trie.keys) - 1)
        contexts[0, :2] = 0, 1 + EDGE
        scores = np.ones(1)
        paths: list[tuple[int, ...]] = [()]
        for candidates in (*known, edge):
            nodes, probability = self._extend(contexts, candidates)
            joint = (probability * scores[:, None]).ravel()
            best = np.argsort(-joint, kind="stable")[:BEAM]
            best = best[joint[best] >= joint[best[0]] * 1e-4]
            rows, columns = np.divmod(best, len(candidates))
            scores = joint[best] / joint[best[0]]
            contexts = np.zeros((len(best), self.order), np.int64)
            contexts[:, 1:] = nodes[rows, :-1, columns]
            chosen = zip(rows.tolist(), candidates[columns].tolist(), strict=True)
            paths = [(graphone, *paths[row]) for row, graphone in chosen]
        totals: dict[tuple[str, ...], float] = {}
        for path, score in zip(paths, scores.tolist(), strict=True):
            if phonemes := tuple("".join(self.graphones[index][1:] for index in path).split()):
                totals[phonemes] = totals.get(phonemes, 0.0) + score
        ranked = sorted(totals, key=lambda phonemes: -totals[phonemes])[:2]
        return [phonemes for phonemes in ranked if totals[phonemes] >= CLOSE * totals[ranked[0]]]

    def _extend(self, contexts: Ints, candidates: Ints) -> tuple[Ints, Floats]:
        """New nodes (hypotheses, order, candidates) and probabilities (hypotheses, candidates)."""
        trie = self._trie
        wanted = (contexts[:, :, None] + 1) * len(self.graphones) + candidates
        nodes = trie.keys.searchsorted(wanted)
        nodes[trie.keys[nodes] != wanted] = len(trie.keys) - 1
        weights = np.ones(contexts.shape)
        weights[:, :-1] = trie.backoff[contexts[:, :0:-1]].cumprod(1)[:, ::-1]
        return nodes, (weights[:, None, :] @ trie.probability[nodes])[:, 0]
