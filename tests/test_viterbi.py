import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lipbus.models.stages.decoder.viterbi import Chain, Trellis, trace
from lipbus.models.training.aligning.flat_start import spell
from lipbus.models.training.aligning.forced import align
from lipbus.models.training.data.takes import Take

NODES, COLUMNS = 3, 4


def every_path(chains, scores, chain=None, state=0, tick=0):
    """Each way of ending at node 1 as (total, columns), by plain enumeration."""
    if chain is None:
        entries = [(each.weight, each, 0) for each in chains if each.source == 0]
    else:
        moves = [(chain.leave[state], state + 1), (chain.skip[state], state + 2)]
        moves = [(cost, at) for cost, at in moves if cost > -np.inf and at <= len(chain.columns)]
        exits = [cost for cost, at in moves if at == len(chain.columns)]
        if tick == len(scores):
            yield from ((cost, []) for cost in exits if chain.target == 1)
            return
        onward = [each for each in chains if each.source == chain.target]
        entries = [(chain.stay[state], chain, state)]
        entries += [(cost, chain, at) for cost, at in moves if at < len(chain.columns)]
        entries += [(cost + each.weight, each, 0) for cost in exits for each in onward]
    for cost, each, at in entries:
        column = each.columns[at]
        for total, columns in every_path(chains, scores, each, at, tick + 1):
            yield cost + scores[tick][column] + total, [column, *columns]


@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 6))
def test_the_best_path_is_the_best_of_all_paths(seed, count, ticks):
    random = np.random.default_rng(seed)
    chains = []
    for source, target in [(0, 1), *random.integers(NODES, size=(count, 2))]:
        length = random.integers(1, 4)
        columns, (stay, leave) = random.integers(COLUMNS, size=length), -random.random((2, length))
        skip = np.where(random.random(length) < 0.4, -random.random(length), -np.inf)
        chains.append(Chain(source, target, columns, stay, leave, skip, -random.random()))
    scores, trellis = random.normal(size=(ticks, COLUMNS)), Trellis(chains, NODES)
    history = [trellis.start(np.array([0]), scores[0])]
    for row in scores[1:]:
        history.append(trellis.step(history[-1], row))
    best, expected = (
        trellis.best_exit(history[-1], 1),
        max(every_path(chains, scores), default=None),
    )
    assert (best is None) == (expected is None)
    if expected:
        states = trace(history, best)
        assert history[-1].scores[best] + trellis.exit_weight[states[-1]] == pytest.approx(
            expected[0]
        )
        assert trellis.column[states].tolist() == expected[1]


@given(
    st.lists(st.lists(st.sampled_from("abc"), min_size=1, max_size=4), min_size=1, max_size=4),
    st.integers(0, 99),
)
def test_forced_alignment_finds_planted_labels_in_a_batch(sentences, seed):
    random = np.random.default_rng(seed)
    units = spell({word: [(word,)] for word in "abc"}, {"a": 2, "b": 3, "c": 2})
    planted = []
    for words in sentences:
        states = [
            0,
            *(u for word in words for u in [*units.spellings[word][0], 0][: random.integers(3, 5)]),
        ]
        planted.append(np.repeat(states, random.integers(1, 4, len(states))))
    scores = [
        np.eye(len(units))[labels] * 9 + random.random((len(labels), len(units)))
        for labels in planted
    ]
    takes = [Take(None, None, None, tuple(words)) for words in sentences]
    for alignment, labels in zip(align(units, takes, scores), planted, strict=True):
        assert alignment.labels.tolist() == labels.tolist()
