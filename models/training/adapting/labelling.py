"""Labels for clips without transcripts: the words that the model itself is sure of."""

import dataclasses
import heapq
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.arrays import Floats, storable
from lipbus.models.base.ticks import TICK_RATE, Likelihoods, Word, tick_time
from lipbus.models.frontends.front_end import Block
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.units import SILENCE
from lipbus.models.model import Model
from lipbus.models.pipeline import Choices, new_decoder
from lipbus.models.stages.classifier.decider import Input, Projection, StreamModel, decide_clip
from lipbus.models.training.aligning.forced import Alignment, align
from lipbus.models.training.calibrating.hearing import verdicts
from lipbus.models.training.data.takes import DOUBTFUL, Take

VOICE_TAKES, VOICES_ASKED = 20, 3
LEAST_WORD_CONFIDENCE = 0.5
UNSPOKEN_MARGIN = 3.0
"""Silence that scores this far below the best unit may be speech outside the grammar."""


def hears_anyone(model: Model) -> bool:
    """Whether it has a linear SVM on the speech encoder, as `english` and enrolled models do."""
    return model.audio is not None and model.audio.machine.kernel_map is None


def scores_of(model: Model, stream: StreamModel, clip: Block) -> Floats:
    """Ticks by units: scaled log likelihoods, with zeros where the stream is missing."""
    decided = decide_clip(stream, {stream.front_ends[0].modality: clip})
    scores = np.zeros((len(decided.present), len(model.units)), np.float32)
    if decided.present.any():
        scores[decided.present] = (
            stream.machine.log_posteriors(decided.decisions) - model.units.log_priors
        )
    return scores


def best_voices(model: Model, stream: StreamModel, sounds: Sequence[Block]) -> list[StreamModel]:
    """The classifier, moved to the heights of voice at which it hears the most."""

    def sureness(moved: StreamModel) -> float:
        heard = (_words(model, scores_of(model, moved, each)) for each in sounds[:VOICE_TAKES])
        return sum(word.confidence**2 for words in heard for word in words)

    voices = (_for_voice(stream, change) for change in stream.front_ends[0].voice_changes())
    return heapq.nlargest(VOICES_ASKED, voices, key=sureness) or [stream]


def label_takes(
    model: Model, takes: Sequence[Take], sounds: Sequence[Block], scores: Sequence[Floats]
) -> dict[int, tuple[Take, Alignment]]:
    """By their numbers, the takes that have a transcript or in which something is recognized."""
    found, doubts = {}, {}
    for number, take in enumerate(takes):
        if take.words:
            found[number] = take
            continue
        words = (
            _commands(model, sounds[number])
            if hears_anyone(model)
            else _words(model, scores[number])
        )
        if any(word.confidence >= LEAST_WORD_CONFIDENCE for word in words):
            found[number] = dataclasses.replace(take, words=tuple(word.word for word in words))
            doubts[number] = [word for word in words if word.confidence < LEAST_WORD_CONFIDENCE]
    if not found:
        return {}
    said = {word for take in found.values() for word in take.words}
    units = model.search_for(Grammar.of_phrases([word] for word in sorted(said))).units
    aligned = align(units, list(found.values()), [scores[number] for number in found])
    for number, (labels, *_) in zip(found, aligned, strict=True):
        own = scores[number]
        is_speech = own.max(axis=1) - own[:, SILENCE] > UNSPOKEN_MARGIN
        labels[(labels == SILENCE) & is_speech] = DOUBTFUL
        for word in doubts.get(number, ()):
            start, stop = (round(time * TICK_RATE + 0.5) for time in (word.start, word.end))
            labels[start:stop] = DOUBTFUL
    return dict(zip(found, zip(found.values(), aligned, strict=True), strict=True))


def _commands(model: Model, sound: Block) -> list[Word]:
    """The words of a clip that holds commands and nothing else, however unsure some of them are."""
    events = verdicts(model, model.search, {"audio": sound}, Choices(min_confidence=0))
    if any(event.type == "rejected" for event in events):
        return []
    return [word for event in events for word in event.words]


def _for_voice(stream: StreamModel, change: Floats) -> StreamModel:
    front_end, old = stream.inputs[0].front_end, stream.inputs[0].projection
    assert old is not None
    by_tap = old.weights.reshape(-1, len(change), old.weights.shape[1])
    weights = storable((change @ by_tap).reshape(old.weights.shape))
    centre = np.linalg.lstsq(weights.T, old.centre @ old.weights)[0]
    return replace(stream, inputs=[Input(front_end, Projection(centre, weights))])


def _words(model: Model, scores: Floats) -> list[Word]:
    decoder = new_decoder(model, model.search, Choices(reject=False))
    ticks = (Likelihoods(tick_time(n), row, 1.0, None) for n, row in enumerate(scores))
    events = [event for tick in ticks for event in decoder.push(tick)] + decoder.flush()
    return [word for event in events if event.type == "final" for word in event.words]
