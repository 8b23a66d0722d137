"""Learning letter-to-sound rules from a lexicon: align letters with phonemes, then count."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.language.dictionary import PHONEMES
from lipbus.models.language.letters import EDGE, LetterToSound, pack
from lipbus.models.language.lexicon import Lexicon

LETTERS = "'abcdefghijklmnopqrstuvwxyz"
SOUNDS = ["", *PHONEMES, *(f"{first} {second}" for first in PHONEMES for second in PHONEMES)]
"""What one letter may stand for."""
ALIGNMENT_ROUNDS = 6
ORDER = 7
WHOLE_ORDER = 4
"""Longer n-grams than this are stored only if they were seen twice, which keeps the model small."""
RARE = 2e-5
"""A word is left out if one of its graphones is under this share of all: it is an abbreviation."""


class _Batch(NamedTuple):
    """Pronunciations that have the same number of letters and the same number of phonemes."""

    letters: Ints
    """(words, letters): each letter's place in `LETTERS`, times the number of sounds."""
    sounds: list[Ints]
    """For 0, 1 and 2 phonemes, (words, starts): the sound that starts at each phoneme."""


def train_letter_to_sound(lexicon: Lexicon) -> LetterToSound:
    batches = _batches(lexicon)
    # Starting with pairs unlikely keeps "ab" from becoming a silent "a" and a "b" that says both.
    table: Floats = np.tile([0.01 if " " in sound else 1.0 for sound in SOUNDS], len(LETTERS))
    for _ in range(ALIGNMENT_ROUNDS):
        counts = np.sum([_expected_counts(batch, table) for batch in batches], 0) + 1e-6
        counts = counts.reshape(len(LETTERS), -1)
        table = (counts / counts.sum(1, keepdims=True)).ravel()
    aligned = [_best_graphones(batch, table) for batch in batches]
    uses = np.bincount(np.concatenate([words.ravel() for words in aligned]))
    aligned = [words[(uses[words] >= RARE * uses.sum()).all(1)] for words in aligned]
    used = np.unique(np.concatenate([words.ravel() for words in aligned]))
    names = [f"{LETTERS[code // len(SOUNDS)]} {SOUNDS[code % len(SOUNDS)]}" for code in used]
    padded = [np.pad(used.searchsorted(words[:, ::-1]) + 1, ((0, 0), (1, 1))) for words in aligned]
    tokens = np.concatenate([words.ravel() for words in padded])
    places = np.concatenate([np.indices(words.shape)[1].ravel() for words in padded])
    return _kneser_ney(["", *names], tokens, places)


def _batches(lexicon: Lexicon) -> list[_Batch]:
    groups = defaultdict(list)
    number = {phoneme: index for index, phoneme in enumerate(PHONEMES)}
    for word, ways in lexicon.items():
        for way in ways:
            if len(way) <= 2 * len(word):
                row = [*map(LETTERS.index, word), *(number[phoneme] for phoneme in way)]
                groups[len(word), len(way)].append(row)
    batches = []
    for (length, count), rows in groups.items():
        letters, phonemes = np.split(np.array(rows), [length], 1)
        pairs = 1 + len(PHONEMES) * (1 + phonemes[:, :-1]) + phonemes[:, 1:]
        silent = np.zeros((len(rows), count + 1), int)
        batches.append(_Batch(letters * len(SOUNDS), [silent, 1 + phonemes, pairs]))
    return batches


def _forward(steps: list[Floats], combine: np.ufunc) -> Floats:
    """(letters + 1, words, phonemes + 1): the weight of each start of a word making each start of
    its pronunciation. `steps[n]` (letters, words, starts) weighs a letter making n phonemes."""
    letters, words, places = steps[0].shape
    weights = np.zeros((letters + 1, words, places))
    weights[0, :, 0] = 1
    for letter in range(letters):
        for size, step in enumerate(steps):
            after = weights[letter + 1, :, size:]
            combine(after, weights[letter, :, : places - size] * step[letter], out=after)
    return weights


def _graphones(batch: _Batch) -> list[Ints]:
    return [batch.letters.T[:, :, None] + sounds for sounds in batch.sounds]


def _expected_counts(batch: _Batch, table: Floats) -> Floats:
    graphones = _graphones(batch)
    steps = [table[codes] for codes in graphones]
    forward = _forward(steps, np.add)
    backward = _forward([step[::-1, :, ::-1] for step in steps], np.add)[::-1, :, ::-1]
    forward = forward / forward[-1, :, -1:]
    counts = np.zeros(len(table))
    for size, (codes, step) in enumerate(zip(graphones, steps, strict=True)):
        posterior = forward[:-1, :, : step.shape[2]] * step * backward[1:, :, size:]
        counts += np.bincount(codes.ravel(), posterior.ravel(), len(table))
    return counts


def _best_graphones(batch: _Batch, table: Floats) -> Ints:
    """(words, letters): the graphones of each word's likeliest alignment."""
    graphones = _graphones(batch)
    best = _forward([table[codes] for codes in graphones], np.maximum)
    words = np.arange(len(batch.letters))
    place = np.full(len(words), best.shape[2] - 1)
    chosen = np.zeros_like(batch.letters)
    for letter in reversed(range(chosen.shape[1])):
        codes, scores = np.zeros((3, len(words)), int), np.zeros((3, len(words)))
        for size in range(3):
            able = words[place >= size]
            start = place[able] - size
            codes[size, able] = graphones[size][letter, able, start]
            # The nudge settles ties, such as which of "ll" is silent, the same way in every word.
            nudge = 1 + 1e-9 * size
            scores[size, able] = best[letter, able, start] * table[codes[size, able]] * nudge
        sizes = scores.argmax(0)
        chosen[:, letter] = codes[sizes, words]
        place -= sizes
    return chosen


def _kneser_ney(graphones: list[str], tokens: Ints, places: Ints) -> LetterToSound:
    """`tokens` are all the words' graphones end to end, and `places` their places in a word."""
    size = len(graphones)
    # For each order, the n-gram that ends at each token, or -1.
    grams = [np.zeros(len(tokens), int), tokens]
    keys = [np.zeros(1, int), np.arange(size)]
    for order in range(2, ORDER + 1):
        ends = np.flatnonzero(places >= order - 1)
        found, index = np.unique(grams[-1][ends - 1] * size + tokens[ends], return_inverse=True)
        keys.append(found)
        grams.append(np.full(len(tokens), -1))
        grams[-1][ends] = index
    stored_keys, probabilities = [keys[0]], [np.ones(1)]
    backoffs: list[Floats] = []
    nodes, count = np.zeros(1, int), 1  # The node of each n-gram of the last order, or -1.
    for order in range(1, ORDER + 1):
        seen = np.bincount(grams[order][grams[order] >= 0], minlength=len(keys[order]))
        counts = seen.copy()
        if order < ORDER:  # Count an n-gram once for each graphone that it follows.
            ends = np.flatnonzero(grams[order + 1] >= 0)
            shorter = np.zeros(len(keys[order + 1]), int)
            shorter[grams[order + 1][ends]] = grams[order][ends]
            follows = np.bincount(shorter, minlength=len(seen))
            counts = np.where(follows > 0, follows, seen)
        parents, lasts = np.divmod(keys[order], size)
        kept = (seen > 1) | (order <= WHOLE_ORDER)
        totals = np.bincount(parents, counts, len(nodes))
        probability = (counts - _discounts(counts)) / totals[parents] * kept
        backoffs.append(1.0 - np.bincount(parents, probability, len(nodes))[nodes >= 0])
        probabilities.append(probability[kept])
        stored_keys.append(((nodes[parents] + 1) * size + lasts)[kept])
        nodes = np.where(kept, count + np.cumsum(kept) - 1, -1)
        count += int(kept.sum())
    backoffs.append(np.ones(len(probabilities[-1])))
    assert stored_keys[1][EDGE] == size + EDGE  # The search starts from this node.
    costs = np.rint(-8 * np.log(np.concatenate(probabilities + backoffs))).clip(0, 255)
    steps = np.diff(np.concatenate(stored_keys), prepend=0)
    return LetterToSound(graphones, ORDER, pack(steps), pack(costs.astype(int)))


def _discounts(counts: Ints) -> Floats:
    """Chen and Goodman's three discounts, for counts of 1, 2 and more."""
    n = np.bincount(counts, minlength=5)[1:5] + 1
    ranks = np.arange(1, 4)
    discounts = ranks - (ranks + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1]
    return np.asarray(discounts.clip(0.1, ranks - 0.05)[counts.clip(1, 3) - 1])
