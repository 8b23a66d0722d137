from itertools import compress, product

import numpy as np
import pytest

from lipbus.clips.manifest import read_manifest
from lipbus.models.frontends.context import RunningMean
from lipbus.models.frontends.front_end import LipSettings
from lipbus.models.frontends.kinds import KINDS
from lipbus.models.frontends.timeline.mouth_track import AREAS
from lipbus.models.training.aligning.spans import trimmed_words
from lipbus.models.training.data.takes import Take, make_take

SUCCESSORS = [("edges-and-flow", "motion"), ("pixels", "normalised-pixels")]


@pytest.fixture(scope="module")
def letters(data):
    """Seven people's b, f, o and y, twice each."""
    clips = read_manifest(data / "letters" / "all.csv")
    clips = [c for c in clips if c.words[0] in "bfoy" and not c.path.stem.endswith("3")]
    return clips, [make_take(*clip.open(), "mouth", AREAS["mouth"]).crops for clip in clips]


def describe(front_end, crops):
    return front_end.describe_clip(crops.astype(np.float32), np.ones(len(crops), bool))


def reader(kind, pictures):
    """Turns crops into what the SVM would be given at each tick, after fitting on `pictures`."""
    front_end = KINDS[kind].new(LipSettings())
    context = front_end.fitted([describe(front_end, crops) for crops in pictures]).context

    def read(crops):
        features, present, _ = describe(front_end, crops)
        rows = np.pad(context.rows(features, present, RunningMean(context)), ((20, 20), (0, 0)))
        return context.stacked(rows, 20 + np.arange(len(crops)))

    return read


@pytest.mark.parametrize(("plain", "normalised"), SUCCESSORS)
def test_a_letter_looks_like_itself_on_other_people(letters, plain, normalised):
    """Each clip is given the letter whose clips by others match its ticks best, in any order."""
    clips, pictures = letters

    def errors(kind):
        vectors = list(map(reader(kind, pictures), pictures))
        vectors = [each / (np.linalg.norm(each, axis=1, keepdims=True) + 1e-6) for each in vectors]
        scores = np.zeros((len(clips), 4))
        for one, other in product(range(len(clips)), repeat=2):
            if clips[one].speaker != clips[other].speaker:
                likeness = vectors[one] @ vectors[other].T
                match = likeness.max(axis=0).mean() + likeness.max(axis=1).mean()
                scores[one, "bfoy".index(clips[other].words[0])] += match
        return sum("bfoy"[n] != c.words[0] for n, c in zip(scores.argmax(1), clips, strict=True))

    assert errors(normalised) < errors(plain)


@pytest.mark.parametrize(("plain", "normalised"), SUCCESSORS)
def test_little_of_what_the_svm_sees_says_whose_mouth_it_is(letters, plain, normalised):
    clips, pictures = letters
    whose = np.repeat([clip.speaker for clip in clips], [len(crops) for crops in pictures])

    def personal_share(kind):
        vectors = np.concatenate(list(map(reader(kind, pictures), pictures)))
        means = [vectors[whose == name].mean(axis=0) for name in np.unique(whose)]
        return np.var(means, axis=0).sum() / vectors.var(axis=0).sum()

    assert personal_share(normalised) < personal_share(plain) / 3


@pytest.mark.parametrize("kind", [normalised for _, normalised in SUCCESSORS])
def test_a_still_mouth_is_not_scaled_up_into_speech(letters, kind):
    _, (spoken, *others) = letters
    read, frozen = reader(kind, others), np.repeat(spoken[:1], len(spoken), axis=0)
    grainy = frozen + np.random.default_rng(0).normal(size=frozen.shape) / 2
    assert read(frozen) == pytest.approx(0, abs=1e-3)
    assert read(grainy).std() < 0.6 * read(spoken).std()


def test_the_mouth_check_passes_a_stranger_whose_mouth_no_tracker_placed(letters):
    clips, pictures = letters
    front_end = KINDS["motion"].new(LipSettings())
    blocks = [describe(front_end, crops) for crops in pictures]
    for name in {clip.speaker for clip in clips}:
        is_own = np.array([clip.speaker == name for clip in clips])
        fitted = front_end.recentred(list(compress(blocks, ~is_own)))
        passed = [fitted.checker()(*block[:2]) for block in compress(blocks, is_own)]
        assert np.concatenate(passed).mean() > 0.95, name


def test_silent_words_count_as_trimmed_only_if_the_clips_hold_little_else(letters):
    front_end = KINDS["motion"].new(LipSettings())

    def spans(rest, words):
        padded = (np.pad(crops, ((rest, rest), (0, 0), (0, 0)), "edge") for crops in letters[1])
        takes = [Take(np.zeros(0), each, np.ones(len(each), bool), words) for each in padded]
        return trimmed_words(takes, [{"video": describe(front_end, t.crops)} for t in takes])

    assert len(spans(0, ("b",))) == len(letters[1])
    assert spans(20, ("b",)) is None
    assert spans(0, ("b", "f")) is None
