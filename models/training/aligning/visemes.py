"""Visemes: classes of mouth shape that words share, with several visemic models a word.

The first paper's authors labelled frames by eye. Here each visit to a phoneme, or to a state of a
word, joins the nearest of the visemes that it may look like, as in k-means.
"""

import warnings
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from sklearn.cluster import kmeans_plusplus
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from lipbus.models.base.arrays import Flags, Floats, Ints
from lipbus.models.frontends.context import Context, RunningMean
from lipbus.models.frontends.front_end import Block
from lipbus.models.language.units import SILENCE, Units, new_units
from lipbus.models.training.aligning.forced import Alignment
from lipbus.models.training.data.table import Table, indicator

MOST_MODELS_A_WORD = 18
COMMON_SHARE = 0.25
ROUNDS, DIMENSIONS, SHRINKAGE = 15, 25, 0.1


def as_visemes(
    units: Units,
    alignments: Sequence[Alignment],
    lips: Sequence[Block],
    context: Context,
    looks: dict[str, list[str]] | None,
    seed: int,
) -> tuple[Units, list[Alignment]]:
    """`looks` gives each phoneme's visemes. Without it, the visemes are found from the data."""
    visits = [
        (take, visit)
        for take, alignment in enumerate(alignments)
        for visit in alignment.visits()
        if alignment.labels[visit.start] != SILENCE
    ]
    owners = np.array([alignments[take].labels[visit.start] for take, visit in visits])
    # Visemes are told apart by all that the SVMs will see, so opening and closing lips differ.
    table = Table(context, [(clip, RunningMean(context)) for clip in lips])
    seen = (table.stacked(table.starts[take] + np.array(visit)) for take, visit in visits)
    shapes = np.array([each.mean(axis=0, dtype=float) for each in seen])
    if len(shapes) > len(set(owners)) > 1:
        # Nearness in raw pixels is mostly a matter of whose face it is and where it sits.
        analysis = LinearDiscriminantAnalysis(solver="eigen", shrinkage=SHRINKAGE)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            shapes = analysis.fit_transform(shapes, owners)[:, :DIMENSIONS]
    if looks is None:
        count = min(len(units) - 1, 10 + len(units.spellings) // 2, 40)
        names, allowed = [f"v{n + 1}" for n in range(count)], np.ones((len(units), count), bool)
    else:
        own = [[], *(looks.get(phoneme, [phoneme]) for phoneme in units.symbols[SILENCE + 1 :])]
        names = sorted({name for each in own for name in each})
        allowed = np.array([[name in each for name in names] for each in own])
    chosen = _cluster(shapes, allowed[owners], seed)
    used, chosen = np.unique(chosen, return_inverse=True)
    counts = (indicator(owners, len(units)) @ indicator(chosen, len(used)).T).toarray()
    shares = (counts + 0.5 * allowed[:, used]) / (counts.sum(axis=1, keepdims=True) + 1)
    if looks is None:
        shares[shares < np.minimum(COMMON_SHARE, shares.max(axis=1, keepdims=True))] = 0
    relabelled = [Alignment(each.labels.copy(), each.states) for each in alignments]
    for (take, visit), viseme in zip(visits, chosen, strict=True):
        relabelled[take].labels[visit] = viseme + 1
    spellings = {word: _models(ways, shares) for word, ways in units.spellings.items()}
    spellings = {word: models for word, models in spellings.items() if models}
    return replace(new_units({names[n]: 0 for n in used}), spellings=spellings), relabelled


def _cluster(shapes: Floats, allowed: Flags, seed: int) -> Ints:
    if allowed.all():
        centres = kmeans_plusplus(shapes, allowed.shape[1], random_state=seed)[0]
    else:
        random = np.random.default_rng(seed)
        centres = shapes[(allowed * random.random(allowed.shape)).argmax(axis=0)]
    for _ in range(ROUNDS):
        nearness = shapes @ centres.T - np.square(centres).sum(axis=1) / 2
        chosen: Ints = np.where(allowed, nearness, -np.inf).argmax(axis=1)
        members = indicator(chosen, len(centres))
        centres = (members @ shapes + 0.1 * centres) / (members.sum(axis=1)[:, None] + 0.1)
    return chosen


def _models(ways: list[list[int]], shares: Floats) -> list[list[int]]:
    """The likeliest strings of visemes for a word's strings of units."""
    best: dict[tuple[int, ...], float] = {}
    for way in ways:
        strings: dict[tuple[int, ...], float] = {(): 1.0}
        for unit in way:
            longer = {
                (*string, int(viseme) + 1): share * shares[unit, viseme]
                for string, share in strings.items()
                for viseme in np.flatnonzero(shares[unit])
            }
            strings = dict(sorted(longer.items(), key=lambda item: -item[1])[:MOST_MODELS_A_WORD])
        best |= strings
    return [list(string) for string in sorted(best, key=lambda s: -best[s])[:MOST_MODELS_A_WORD]]
