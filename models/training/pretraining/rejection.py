"""Teaching the rejector, on speakers that the encoder never heard.

Each stretch between two pauses stands for a command. It is decoded with a grammar that has it
among rivals, and with grammars that miss it by one word or altogether.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from lipbus.models.base.arrays import Floats
from lipbus.models.base.ticks import Posteriors, Sound
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.language.grammar import Grammar, Sentence
from lipbus.models.model import Model
from lipbus.models.pipeline import new_classifier, new_extractor
from lipbus.models.training.augmenting.noise import peak_power
from lipbus.models.training.calibrating.regression import Example, regress, regress_words
from lipbus.models.training.calibrating.witness import Found, witness
from lipbus.models.training.pretraining.corpus import Utterance
from lipbus.models.training.pretraining.crops import Cropper

LEAST_PAUSE = RATE // 8
MOST_WORDS = 12
MARGIN = RATE // 3
NOISY_SHARE, NOISES = 0.5, ["recorded", "synthetic", "crowd"]
N_RIVALS, N_UNRELATED = 12, 15
UNRELATED_ODDS, NEAR_MISS_ODDS = 0.36, 0.07
"""The odds, against a true command, that the rejector expects of each kind of false one."""
LENGTH_EDGES = [14, 24, 40]
"""In ticks."""


class Lessons(NamedTuple):
    whole: list[Example]
    parts: list[Example]
    words: list[Example]


class Phrase(NamedTuple):
    words: tuple[str, ...]
    samples: Floats


def phrases_of(utterance: Utterance) -> Iterator[Phrase]:
    starts, stops = utterance.edges[utterance.words].T
    breaks = [0, *(np.flatnonzero(starts[1:] - stops[:-1] >= LEAST_PAUSE) + 1), len(starts)]
    for first, last in pairwise(breaks):
        if last - first <= MOST_WORDS:
            part = utterance.samples[
                max(starts[first] - LEAST_PAUSE // 2, 0) : stops[last - 1] + LEAST_PAUSE // 2
            ]
            yield Phrase(utterance.text[first:last], np.pad(part / np.float32(32768), MARGIN))


def with_rejector(model: Model, lessons: Lessons) -> Model:
    rejector = model.decoder.rejector
    assert rejector.phonemes is not None
    check = replace(
        rejector.phonemes,
        whole=regress(_balanced(lessons.whole, UNRELATED_ODDS)),
        parts=regress(_balanced(lessons.parts, NEAR_MISS_ODDS)),
    )
    rejector = replace(rejector, phonemes=check, word=regress_words(lessons.words, rejector.limits))
    return replace(model, decoder=replace(model.decoder, rejector=rejector))


def _balanced(examples: Sequence[Example], odds: float) -> list[Example]:
    """With those odds of a false command at each length, whatever lengths the corpus favours."""
    kinds = [
        (int(np.digitize(each.cues.length, np.log(LENGTH_EDGES))), each.answer) for each in examples
    ]
    counts = Counter(kinds)
    return [
        each._replace(
            counts=(1 if answer else odds)
            * len(examples)
            / len(counts)
            / (counts[length, answer] + 10)
        )
        for each, (length, answer) in zip(examples, kinds, strict=True)
    ]


def gather_lessons(
    model: Model, held_out: Sequence[Utterance], cropper: Cropper, random: Generator
) -> Lessons:
    phrases = [phrase for utterance in held_out for phrase in phrases_of(utterance)]
    vocabulary = sorted({word for phrase in phrases for word in phrase.words})
    check, lessons = model.decoder.rejector.phonemes, Lessons([], [], [])
    assert check is not None
    for said, samples in phrases:
        kind = "hiss" if random.random() > NOISY_SHARE else str(random.choice(NOISES))
        decode = partial(
            _decode, model, _posteriors(model, cropper.mixed(samples, kind, peak_power(samples)))
        )
        at, others = (
            int(random.integers(len(said))),
            [str(w) for w in random.choice(vocabulary, N_RIVALS + N_UNRELATED)],
        )
        rivals = [(*said[:at], w, *said[at + 1 :]) for w in others[:N_RIVALS] if w != said[at]]
        for found, evidence in decode([said, *rivals]):
            lessons.words.extend(
                Example(cues, one == other)
                for cues, one, other in zip(evidence.words, found, said, strict=True)
            )
            if tuple(found) == said:
                whole, parts = check.cues(evidence)
                lessons.whole.append(Example(whole, True))
                lessons.parts.append(Example(parts, True))
        for _, evidence in decode(rivals[:1]) if len(said) > 1 else []:
            lessons.parts.append(Example(check.cues(evidence)[1], False))
        unrelated = [phrases[n].words for n in random.integers(len(phrases), size=N_UNRELATED)]
        unrelated += [(word,) for word in others[N_RIVALS:]]
        for _, evidence in decode([each for each in unrelated if not {*each} & {*said}]):
            lessons.whole.append(Example(check.cues(evidence)[0], False))
    return lessons


def _decode(
    model: Model, posteriors: Sequence[Posteriors], sentences: Sequence[Sentence]
) -> list[Found]:
    if not sentences:
        return []
    return witness(
        model, model.search_for(Grammar.of_phrases(dict.fromkeys(sentences))), posteriors
    )


def _posteriors(model: Model, samples: Floats) -> list[Posteriors]:
    extractor, classifier = new_extractor(model, ["audio"], 0), new_classifier(model, "audio")
    ticks = extractor.push(Sound(0, samples, RATE)) + extractor.end("audio")
    return classifier.push_all(ticks) + classifier.flush()
