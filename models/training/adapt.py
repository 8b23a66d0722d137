"""Fitting a model to a new person, camera or day, from utterances without transcripts.

The model is first moved to the height of voice at which it hears the most. The clips are then
recognized, mostly by their sound, and the words that it is sure of become labels. Each stream's
projection is steered so that the new features land where the old ones did, and its SVM is refitted
on the new ticks together with what it believed before.
"""

import dataclasses
import heapq
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.errors import InputError
from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import TICK_RATE, Likelihoods, Word, tick_time
from lipbus.models.frontends.sound import TERMS, lowering
from lipbus.models.language.units import SILENCE
from lipbus.models.model import Model
from lipbus.models.stages.classifier.stage import StreamModel
from lipbus.models.stages.decoder.stage import Decoder
from lipbus.models.training import noise
from lipbus.models.training.alignment import align
from lipbus.models.training.augment import Augmenter, plain
from lipbus.models.training.fronts import all_present, blocks, mouth_check, storable
from lipbus.models.training.landmarks import fit_landmarks, pick_evenly, steps_for
from lipbus.models.training.offset import with_offset_removed
from lipbus.models.training.scenes import Rendering, Scene
from lipbus.models.training.streams import Examples, decide
from lipbus.models.training.takes import Take

VOICE_RATIOS = [1.06**step for step in range(-5, 6)]
VOICE_TAKES, VOICES_ASKED, LIPS_SHARE = 20, 3, 0.3
LEAST_WORD_CONFIDENCE = 0.5
SCENE_TICKS = 25_000
STEERING_CAUTION = 1500.0
"""How many new ticks weigh as much as keeping the old projection."""
OLD_COPIES = 5


def _for_voice(stream: StreamModel, ratio: float) -> StreamModel:
    """For a voice whose resonances are `ratio` times as high."""
    front = stream.fronts[0]
    assert front.centre is not None
    assert front.projection is not None
    frames = front.projection.reshape(-1, TERMS, front.projection.shape[1])
    projection = storable((lowering(ratio) @ frames).reshape(front.projection.shape))
    centre = np.linalg.lstsq(projection.T, front.centre @ front.projection)[0]
    return replace(stream, fronts=[replace(front, centre=centre, projection=projection)])


def _scores(model: Model, stream: StreamModel, rendering: Rendering) -> Floats:
    return stream.machine.log_posteriors(decide(stream, [rendering])[0]) - model.units.log_priors


def _words(model: Model, scores: Floats) -> list[Word]:
    decoder = Decoder(model, model.search, reject=False)
    ticks = (Likelihoods(tick_time(n), row, 1.0, None) for n, row in enumerate(scores))
    events = [event for tick in ticks for event in decoder.push(tick)] + decoder.flush()
    return [word for event in events if event.type == "final" for word in event.words]


def _best_voices(
    model: Model, stream: StreamModel, sounds: Sequence[Rendering]
) -> list[StreamModel]:
    def sureness(moved: StreamModel) -> float:
        heard = (_words(model, _scores(model, moved, each)) for each in sounds[:VOICE_TAKES])
        return sum(word.confidence**2 for words in heard for word in words)

    voices = (_for_voice(stream, ratio) for ratio in VOICE_RATIOS)
    return heapq.nlargest(VOICES_ASKED, voices, key=sureness)


def _label(
    model: Model, takes: Sequence[Take], scores: Sequence[Floats]
) -> tuple[list[Take], list[Ints]]:
    """The takes in which something was recognized. A doubtful word's unit is one past the last."""
    found, labels, doubtful = [], [], len(model.units)
    for take, own in zip(takes, scores, strict=True):
        words = _words(model, own)
        if any(word.confidence >= LEAST_WORD_CONFIDENCE for word in words):
            found.append(dataclasses.replace(take, words=tuple(word.word for word in words)))
            units = align(model.units, found[-1:], [own])[0].labels
            units[(units == SILENCE) & (own.max(axis=1) - own[:, SILENCE] > 3)] = doubtful
            for word in words:
                start, stop = (round(time * TICK_RATE + 0.5) for time in (word.start, word.end))
                if word.confidence < LEAST_WORD_CONFIDENCE:
                    units[start:stop] = doubtful
            labels.append(units)
    return found, labels


def _refit(
    model: Model,
    old: StreamModel,
    augmenter: Augmenter,
    takes: Sequence[Take],
    labels: Sequence[Ints],
) -> StreamModel:
    units, random, front = len(model.units), augmenter.random, old.fronts[0]
    examples = Examples(augmenter, [front], takes, labels)
    chosen = np.flatnonzero(examples.labels < units)
    table, positions, known = (
        examples.tables[0],
        examples.positions[0][chosen],
        examples.labels[chosen],
    )
    assert front.centre is not None
    assert front.projection is not None

    misses = old.unit_centres[known] - table.vectors(front, positions)
    gram, cross = np.zeros((len(front.projection),) * 2), np.zeros(front.projection.shape)
    for part in blocks(np.arange(len(positions))):
        stacked = table.stacked(positions[part]) - front.centre
        gram += stacked.T @ stacked
        cross += stacked.T @ misses[part]
    new_ticks = sum(np.count_nonzero(each) for each in labels)
    gram += np.eye(len(gram)) * np.trace(gram) / len(gram) * STEERING_CAUTION / new_ticks
    steered = front.projection + linalg.cho_solve(linalg.cho_factor(gram), cross)
    front = replace(front, projection=storable(steered))

    rows, landmarks = table.vectors(front, positions), old.machine.kernel_map.vectors
    believed = np.exp(old.machine.log_posteriors(old.machine.decide(landmarks)[0]))
    fresh = rows[pick_evenly(random, known, len(landmarks) // 2, 0.7)]
    kept = landmarks[random.permutation(len(landmarks))[len(fresh) :]]
    targets = [
        examples.targets(chosen, units + 1)[:, :units],
        *[sparse.csr_array(believed)] * OLD_COPIES,
    ]
    rows, settings = np.vstack([rows, *[landmarks] * OLD_COPIES]), model.recipe.classifier
    machine = fit_landmarks(
        random,
        settings,
        np.vstack([fresh, kept]),
        rows,
        sparse.vstack(targets, "csr"),
        np.array(model.units.symbols()),
        steps_for(settings.steps, len(rows)),
    )
    machine.calibration = old.machine.calibration
    return StreamModel([front], machine, old.unit_centres, old.mouth_check and mouth_check(front))


def adapt(
    model: Model,
    takes: Sequence[Take],
    seed: int = 0,
    threads: int = 1,
    progress: Callable[[str], None] = lambda _: None,
) -> Model:
    streams = [stream for stream in (model.audio, model.video) if stream]
    if model.audio is None or any(
        s.machine.link != "softmax" or len(s.fronts) > 1 or not s.fronts[0].memory for s in streams
    ):
        raise InputError("only a model with sound, of the default recipe's kind, can be adapted")
    takes, lag = with_offset_removed([take for take in takes if len(take.sound)], model.roi)
    if not takes:
        raise InputError("adapting needs clips with sound, because the sound teaches the lips")
    random = np.random.default_rng(seed)
    recipe = replace(
        model.recipe, training=replace(model.recipe.training, ticks=SCENE_TICKS, voices=0.03)
    )
    augmenter = Augmenter(recipe, random, noise.bank(random, [take.sound for take in takes]))
    with one_thread(), threadpool_limits(threads):
        progress("Listening")
        sounds = [plain(recipe, Scene.plain(take), "audio") for take in takes]
        voices = _best_voices(model, model.audio, sounds)
        scores = [np.mean([_scores(model, v, each) for v in voices], axis=0) for each in sounds]
        video = model.video if any(len(take.crops) for take in takes) else None
        if video:
            lips = [plain(recipe, Scene.plain(take), "video") for take in takes]
            front = replace(video.fronts[0], typical=all_present(lips).mean(axis=0))
            video = replace(video, fronts=[front])
            for own, seen in zip(scores, lips, strict=True):
                own += LIPS_SHARE * seen.present[:, None] * (_scores(model, video, seen) - own)
        heard, labels = _label(model, takes, scores)
        if not heard:
            raise InputError("no command was recognized with confidence; record in quiet")
        progress("Learning the voice")
        audio = _refit(model, voices[0], augmenter, heard, labels)
        if video and any(len(take.crops) for take in heard):
            progress("Teaching the lips")
            video = _refit(model, video, augmenter, heard, labels)
    report = replace(model.report, adapted_takes=model.report.adapted_takes + len(heard))
    return replace(model, audio=audio, video=video or model.video, lag=lag, report=report)
