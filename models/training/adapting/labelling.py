"""Labels for clips without transcripts: the words that the model itself is sure of."""

import dataclasses
import heapq
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.arrays import Floats, Ints, storable
from lipbus.models.base.ticks import TICK_RATE, Likelihoods, Word, tick_time
from lipbus.models.frontends.front_end import Block
from lipbus.models.language.units import SILENCE
from lipbus.models.model import Model
from lipbus.models.pipeline import Choices, Tail, new_decoder, new_fuser
from lipbus.models.stages.classifier.decider import Input, Projection, StreamModel, decide_clip
from lipbus.models.stages.classifier.stage import posteriors_of
from lipbus.models.stages.decoder.search import Search
from lipbus.models.training.aligning.forced import align
from lipbus.models.training.augmenting.augmenter import plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.data.takes import Take

VOICE_TAKES, VOICES_ASKED = 20, 3
LIPS_SHARE = 0.3
"""The new person's lips are still strange, so the sound has most of the say."""
LEAST_WORD_CONFIDENCE, LEAST_COMMAND_CONFIDENCE = 0.5, 0.2
UNSPOKEN_MARGIN = 3.0
"""Silence that scores this far below the best unit may be speech outside the grammar."""


def scores_of(model: Model, stream: StreamModel, clip: Block) -> Floats:
    """Ticks by units: scaled log likelihoods, with zeros where the stream is missing."""
    decided = decide_clip(stream, {stream.front_ends[0].modality: clip})
    scores = np.zeros((len(decided.present), len(model.units)), np.float32)
    if decided.present.any():
        scores[decided.present] = (
            stream.machine.log_posteriors(decided.decisions) - model.units.log_priors
        )
    return scores


def best_voices(
    model: Model, search: Search, stream: StreamModel, sounds: Sequence[Block]
) -> list[StreamModel]:
    """The classifier, moved to the heights of voice at which it hears the most."""

    def sureness(moved: StreamModel) -> float:
        heard = (
            _words(model, search, scores_of(model, moved, each)) for each in sounds[:VOICE_TAKES]
        )
        return sum(word.confidence**2 for words in heard for word in words)

    voices = (_for_voice(stream, change) for change in stream.front_ends[0].voice_changes())
    return heapq.nlargest(VOICES_ASKED, voices, key=sureness) or [stream]


def label_sure_words(
    model: Model, search: Search, takes: Sequence[Take], scores: Sequence[Floats]
) -> tuple[list[Take], list[Ints]]:
    """The takes in which something was recognized. A doubtful word's unit is one past the last."""
    found, labels, doubtful = [], [], len(model.units)
    for take, own in zip(takes, scores, strict=True):
        words = _words(model, search, own)
        if any(word.confidence >= LEAST_WORD_CONFIDENCE for word in words):
            found.append(dataclasses.replace(take, words=tuple(word.word for word in words)))
            units = align(search.units, found[-1:], [own])[0].labels
            is_speech = own.max(axis=1) - own[:, SILENCE] > UNSPOKEN_MARGIN
            units[(units == SILENCE) & is_speech] = doubtful
            for word in words:
                start, stop = (round(time * TICK_RATE + 0.5) for time in (word.start, word.end))
                if word.confidence < LEAST_WORD_CONFIDENCE:
                    units[start:stop] = doubtful
            labels.append(units)
    return found, labels


def label_sure_commands(model: Model, takes: Sequence[Take]) -> tuple[list[Take], list[Ints]]:
    """The takes that hold commands, sure by their sound alone, and nothing else."""
    audio, found, scores = model.streams["audio"], [], []
    for take in takes:
        clip = plain(audio.front_ends[0], Scene.plain(take))
        decided, times = (
            decide_clip(audio, {"audio": clip}),
            [tick_time(n) for n in range(len(clip.present))],
        )
        tail = Tail(new_fuser(model), new_decoder(model, model.search))
        events = (
            tail.push(posteriors_of(audio, "audio", decided, times, clip.activity.tolist()))
            + tail.flush()
        )
        verdicts = [event for event in events if event.type != "partial"]
        if verdicts and all(
            e.type == "final" and e.confidence >= LEAST_COMMAND_CONFIDENCE for e in verdicts
        ):
            found.append(
                dataclasses.replace(take, words=tuple(w.word for e in verdicts for w in e.words))
            )
            scores.append(scores_of(model, audio, clip))
    aligned = align(model.search.units, found, scores) if found else []
    return found, [each.labels for each in aligned]


def _for_voice(stream: StreamModel, change: Floats) -> StreamModel:
    front_end, old = stream.inputs[0].front_end, stream.inputs[0].projection
    assert old is not None
    by_tap = old.weights.reshape(-1, len(change), old.weights.shape[1])
    weights = storable((change @ by_tap).reshape(old.weights.shape))
    centre = np.linalg.lstsq(weights.T, old.centre @ old.weights)[0]
    return replace(stream, inputs=[Input(front_end, Projection(centre, weights))])


def _words(model: Model, search: Search, scores: Floats) -> list[Word]:
    decoder = new_decoder(model, search, Choices(reject=False))
    ticks = (Likelihoods(tick_time(n), row, 1.0, None) for n, row in enumerate(scores))
    events = [event for tick in ticks for event in decoder.push(tick)] + decoder.flush()
    return [word for event in events if event.type == "final" for word in event.words]
