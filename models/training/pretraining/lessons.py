"""What the rejector learns from.

Each stretch between two pauses stands for a command. It is decoded with a grammar that has it
among rivals, and with grammars that miss it by a few sounds, by one word or altogether. The
regressions on cues learn from speakers that the encoder never heard. The verifiers need more
examples than they give, and take the others' too.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lipbus.models.base.arrays import Floats
from lipbus.models.base.ticks import Posteriors, Sound
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.language.dictionary import Pronunciation
from lipbus.models.language.grammar import Grammar, Sentence
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.model import Model
from lipbus.models.pipeline import new_classifier, new_extractor
from lipbus.models.training.augmenting.distortions import through_channel
from lipbus.models.training.augmenting.noise import at_speed, peak_power
from lipbus.models.training.calibrating.regression import Example
from lipbus.models.training.calibrating.witness import Found, witness
from lipbus.models.training.pretraining.corpus import Utterance
from lipbus.models.training.pretraining.crops import Cropper
from lipbus.models.training.pretraining.rhymes import close_to

LEAST_PAUSE = RATE // 8
MOST_WORDS = 12
MARGIN = RATE // 3
NOISES = {"hiss": 0.45, "recorded": 0.22, "synthetic": 0.11, "crowd": 0.11, "talker": 0.11}
"""Each kind's share of the phrases."""
MOST_HEARD = 7000
"""Phrases by speakers that the encoder was trained on."""
N_RIVALS, N_UNRELATED = 12, 15
MISPRONOUNCING_SHARE = 0.3
"""So many sentences are by speakers who fit the dictionary too badly to vouch for a consonant."""
MADE_UP = "madeupword"


class Lessons(NamedTuple):
    whole: list[Example]
    parts: list[Example]
    claims: list[Example]
    close_claims: list[Example]
    words: list[Example]


class Phrase(NamedTuple):
    speaker: str
    words: tuple[str, ...]
    samples: NDArray[np.int16]


def phrases_of(utterance: Utterance) -> Iterator[Phrase]:
    starts, stops = utterance.edges[utterance.words].T
    breaks = [0, *(np.flatnonzero(starts[1:] - stops[:-1] >= LEAST_PAUSE) + 1), len(starts)]
    for first, last in pairwise(breaks):
        if last - first <= MOST_WORDS:
            part = utterance.samples[
                max(starts[first] - LEAST_PAUSE // 2, 0) : stops[last - 1] + LEAST_PAUSE // 2
            ]
            yield Phrase(utterance.speaker, utterance.text[first:last], part)


def gather_lessons(
    model: Model, utterances: Sequence[Utterance], cropper: Cropper, random: Generator
) -> Lessons:
    held_out, heard = (
        [phrase for each in utterances if each.is_held_out == wanted for phrase in phrases_of(each)]
        for wanted in (True, False)
    )
    heard = [heard[index] for index in random.permutation(len(heard))[:MOST_HEARD]]
    # False words are as common as true ones, so that no word is suspect in itself.
    tokens = [word for phrase in (*held_out, *heard) for word in phrase.words]
    check, lessons = model.decoder.rejector.phonemes, Lessons([], [], [], [], [])
    assert check is not None
    sentences: dict[str, list[Example]] = defaultdict(list)
    for number, (speaker, said, samples) in enumerate([*held_out, *heard]):
        is_held_out = number < len(held_out)
        decode = partial(_decode, model, _posteriors(model, _varied(samples, cropper, random)))
        at = int(random.integers(len(said)))
        others = [tokens[n] for n in random.integers(len(tokens), size=N_RIVALS + N_UNRELATED)]
        others = [word for word in others if not _sound_alike(model, word, said[at])]
        rivals = [(*said[:at], word, *said[at + 1 :]) for word in others[:N_RIVALS]]
        for found, evidence in decode([said, *rivals]):
            lessons.words.extend(
                Example(cues, one == other)
                for cues, one, other in zip(evidence.words, found, said, strict=True)
            )
            if tuple(found) == said:
                lessons.claims.append(Example(check.claim(evidence), True))
                if len(said) > 1:
                    sentences[speaker].append(lessons.claims[-1])
                if is_held_out:
                    whole, parts = check.cues(evidence)
                    lessons.whole.append(Example(whole, True))
                    lessons.parts.append(Example(parts, True))
        for _, evidence in decode(rivals[:1]):
            lessons.claims.append(Example(check.claim(evidence), False))
            if is_held_out and len(said) > 1:
                lessons.parts.append(Example(check.cues(evidence)[1], False))
        if len(said) > 1 and others and (close := _close_to(model, said[at], others[-1], random)):
            for _, evidence in decode([(*said[:at], MADE_UP, *said[at + 1 :])], {MADE_UP: [close]}):
                lessons.close_claims.append(Example(check.claim(evidence), False))
        if is_held_out:
            unrelated = [
                held_out[n].words for n in random.integers(len(held_out), size=N_UNRELATED)
            ]
            unrelated += [(word,) for word in others[N_RIVALS:]]
            for _, evidence in decode([each for each in unrelated if not {*each} & {*said}]):
                lessons.whole.append(Example(check.cues(evidence)[0], False))
    lessons.close_claims.extend(_well_spoken(sentences))
    return lessons


def _well_spoken(claims: Mapping[str, Sequence[Example]]) -> list[Example]:
    """All but the poorest speakers', which would excuse any wrong consonant."""
    ranked = sorted(claims.values(), key=lambda own: np.mean([each.cues.fit for each in own]))
    in_order = [each for own in ranked for each in own]
    return in_order[int(MISPRONOUNCING_SHARE * len(in_order)) :]


def _close_to(model: Model, word: str, donor: str, random: Generator) -> Pronunciation | None:
    assert model.dictionary is not None
    return close_to(model.dictionary.pronounce(word), model.dictionary.pronounce(donor)[0], random)


def _varied(pcm: NDArray[np.int16], cropper: Cropper, random: Generator) -> Floats:
    samples = at_speed(np.pad(pcm / np.float32(32768), MARGIN), np.exp(random.normal(0.02, 0.07)))
    kind = str(random.choice(list(NOISES), p=list(NOISES.values())))
    samples = cropper.mixed(samples, kind, peak_power(samples))
    return through_channel(random, samples) if random.random() < 0.7 else samples


def _sound_alike(model: Model, one: str, other: str) -> bool:
    assert model.dictionary is not None
    return bool({*model.dictionary.pronounce(one)} & {*model.dictionary.pronounce(other)})


def _decode(
    model: Model,
    posteriors: Sequence[Posteriors],
    sentences: Sequence[Sentence],
    lexicon: Lexicon | None = None,
) -> list[Found]:
    if not sentences:
        return []
    return witness(
        model, model.search_for(Grammar.of_phrases(dict.fromkeys(sentences)), lexicon), posteriors
    )


def _posteriors(model: Model, samples: Floats) -> list[Posteriors]:
    extractor, classifier = new_extractor(model, ["audio"], 0), new_classifier(model, "audio")
    ticks = extractor.push(Sound(0, samples, RATE)) + extractor.end("audio")
    return classifier.push_all(ticks) + classifier.flush()
