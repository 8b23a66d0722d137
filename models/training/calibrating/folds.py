"""Which takes to keep out of each trial fit."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lipbus.models.base.arrays import Flags, Ints
from lipbus.models.training.data.scarcity import FEWEST_SPEAKERS
from lipbus.models.training.data.takes import Take

HELD_OUT_TICKS, MOST_FOLDS = 3200, 3
PAUSE_TICKS = 10
"""What the silence around a take adds to the cost of trying it."""
MOST_SEEN_TRIED = 100


class Fold(NamedTuple):
    tried: list[int]
    left_out: Flags
    """For each take. It covers those tried, and perhaps whole speakers besides."""


def choose_folds(
    random: Generator, takes: Sequence[Take], labels: Sequence[Ints], ticks: int = HELD_OUT_TICKS
) -> list[Fold]:
    """They try about that many `ticks`. With nothing to spare, one tries what it was fitted on."""
    totals = Counter(word for take in takes for word in take.words)
    groups = _groups(takes, totals)
    waiting, budget = [groups[n] for n in random.permutation(len(groups))], ticks
    tried: list[list[int]] = []
    while waiting and budget > 0 and len(tried) < MOST_FOLDS:
        fold: list[int] = []
        out: Counter[str] = Counter()
        for group in waiting:
            words = Counter(word for index in group for word in takes[index].words)
            # A quarter of each word's takes, or one group, which leaves at least half.
            is_spare = all(
                out[w] + n <= max(totals[w] // 4, min(n, totals[w] // 2)) for w, n in words.items()
            )
            if is_spare and budget > 0:
                fold += group
                out += words
                budget -= sum(int(np.count_nonzero(labels[index])) + PAUSE_TICKS for index in group)
        if not fold:
            break
        waiting = [group for group in waiting if group[0] not in fold]
        tried.append(fold)
    everyone = range(len(takes))
    folds = [Fold(each, np.isin(everyone, each) | _strangers(random, takes)) for each in tried]
    return folds or [Fold(list(everyone[:MOST_SEEN_TRIED]), np.zeros(len(takes), bool))]


def any_quarter(
    random: Generator, labels: Sequence[Ints], are_fit: Sequence[bool], ticks: int
) -> Fold:
    """For a model that knows its words without these takes. It tries at most about `ticks`."""
    order = random.permutation(np.flatnonzero(are_fit))[: -(-sum(are_fit) // 4)]
    costs = np.array([np.count_nonzero(labels[index]) + PAUSE_TICKS for index in order])
    tried = order[costs.cumsum() - costs < ticks]
    return Fold(tried.tolist(), np.isin(range(len(labels)), tried))


def _groups(takes: Sequence[Take], totals: Counter[str]) -> list[list[int]]:
    """Takes that are held out together: all those of a sentence, if others teach its words.

    Use brings words in new company, and a sentence's other takes would hide what that costs.
    """
    by_text = defaultdict(list)
    for index, take in enumerate(takes):
        by_text[take.words].append(index)
    groups = []
    for words, own in by_text.items():
        is_taught_elsewhere = all(2 * len(own) * words.count(w) <= totals[w] for w in words)
        groups += [own] if is_taught_elsewhere else [[index] for index in own]
    return groups


def _strangers(random: Generator, takes: Sequence[Take]) -> Flags:
    """All takes of up to half the speakers, for a trial fit that must also meet new people."""
    speakers = np.array([take.speaker for take in takes])
    names, out = np.unique(speakers), np.zeros(len(takes), bool)

    def taught(kept: Flags) -> set[object]:
        own = list(compress(takes, kept))
        streams = {(bool(len(take.sound)), bool(len(take.crops))) for take in own}
        return {*streams, *(word for take in own for word in take.words)}

    for name in random.permutation(names) if len(names) >= FEWEST_SPEAKERS else []:
        wider = out | (speakers == name)
        if wider.mean() <= 0.5 and taught(~wider) == taught(~out):
            out = wider
    return out
