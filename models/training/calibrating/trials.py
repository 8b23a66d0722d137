"""Held-out takes under every hardship, as a trial fit's classifiers see them.

Calibration, the stream weights and rejection are all learnt from these, because a classifier is
too sure of the takes that it was fitted on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

import numpy as np

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.ticks import TICK_RATE, Modality, Posteriors, tick_time
from lipbus.models.frontends.front_end import Block, FrontEnd
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.stages.classifier.decider import Decided, StreamModel, decide_clip
from lipbus.models.stages.classifier.stage import posteriors_of
from lipbus.models.training.augmenting import noise
from lipbus.models.training.augmenting.augmenter import Augmenter, plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.calibrating.folds import Fold
from lipbus.models.training.data.takes import Take
from lipbus.models.training.fitting.tasks import side_by_side

CHATTER_TICKS = 90
Sound = Literal["clean", "noisy", "loud", "talker", "mouthed", "backwards", "other", "chatter"]
Lips = Literal["clean", "moved", "stranger", "unrelated", "backwards", "none"]
CONDITIONS: list[tuple[Sound, Lips]] = [
    ("clean", "clean"),
    ("noisy", "clean"),
    ("loud", "moved"),
    ("talker", "clean"),
    ("mouthed", "moved"),
    ("clean", "stranger"),
    ("noisy", "stranger"),
    ("noisy", "unrelated"),
    ("backwards", "backwards"),
    ("other", "none"),
    ("chatter", "unrelated"),
]
NOT_COMMANDS = ("backwards", "other", "chatter")


@dataclass
class Trial:
    words: tuple[str, ...]
    labels: Ints
    sound: Sound
    lips: Lips
    streams: dict[Modality, Decided]
    activity: dict[Modality, Floats]

    def posteriors(self, modality: Modality, model: StreamModel) -> list[Posteriors]:
        """As a trial fit decided, but calibrated as `model` is."""
        times = [tick_time(tick) for tick in range(len(self.labels))]
        return posteriors_of(
            model, modality, self.streams[modality], times, self.activity[modality].tolist()
        )


def _sound(
    augmenter: Augmenter, front_end: FrontEnd, scene: Scene, kind: Sound, others: Sequence[Take]
) -> Block:
    random, speech = augmenter.random, [take.sound for take in others if len(take.sound)]
    if kind == "clean" or not len(scene.take.sound):
        return plain(front_end, scene)
    if kind == "talker":
        other = np.asarray(noise.any_of(random, speech), np.float32)
        return augmenter.sound(
            front_end,
            scene,
            random.uniform(-8, 10),
            noise.at_speed(other, random.uniform(0.8, 1.3)),
        )
    if kind == "chatter":
        length = (len(scene.places) + 10) * RATE // TICK_RATE
        return augmenter.sound(front_end, scene, -60, noise.chatter(random, length, speech))
    if kind == "mouthed":
        hush = noise.pink(random, 16000) if random.random() < 0.6 else None
        return augmenter.sound(front_end, scene, -60, hush)
    snrs = {"noisy": (-2, 14), "loud": (-12, 2), "backwards": (10, 50), "other": (-60, -59)}
    return augmenter.sound(front_end, scene, random.uniform(*snrs[kind]))


def _lips(
    augmenter: Augmenter, front_end: FrontEnd, scene: Scene, kind: Lips, others: Sequence[Take]
) -> Block:
    random = augmenter.random
    if kind == "none":
        scene = replace(scene, take=replace(scene.take, crops=scene.take.crops[:0]))
    if kind == "unrelated" and len(scene.take.crops):
        faces = [take for take in others if len(take.crops)]
        other = faces[random.integers(len(faces))].backwards()
        scene = Scene(other, scene.places * random.choice([0.02, 1, 1]) % other.ticks)
    strengths = {"moved": (0.5, 2.0), "stranger": (4.0, 7.0), "unrelated": (1.0, 5.0)}
    if kind not in strengths:
        return plain(front_end, scene)
    return augmenter.lips(front_end, scene, random.uniform(*strengths[kind]))


def run_trials(
    augmenter: Augmenter,
    models: Mapping[Modality, Sequence[StreamModel]],
    folds: Sequence[Fold],
    takes: Sequence[Take],
    labels: Sequence[Ints],
    conditions: Sequence[tuple[Sound, Lips]] = CONDITIONS,
    threads: int = 1,
) -> list[Trial]:
    """`models` has each stream's trial fit for each fold."""
    tried = [(number, index) for number, fold in enumerate(folds) for index in fold.tried]

    def try_one(place: tuple[int, int], own: Augmenter) -> list[Trial]:
        number, index = place
        fits = {modality: each[number] for modality, each in models.items()}
        return _try_take(own, fits, takes[index], labels[index], takes, conditions)

    made = side_by_side(threads, try_one, tried, augmenter.spawn(len(tried)))
    return list(chain.from_iterable(made))


def _try_take(
    augmenter: Augmenter,
    models: dict[Modality, StreamModel],
    take: Take,
    labels: Ints,
    others: Sequence[Take],
    conditions: Sequence[tuple[Sound, Lips]],
) -> list[Trial]:
    models = {
        modality: model
        for modality, model in models.items()
        if any(take.has(each.modality) for each in model.front_ends)
    }
    used = {each.modality: each for model in models.values() for each in model.front_ends}
    trials = []
    for sound, lips in conditions:
        tests_lips = lips in ("stranger", "unrelated") and sound not in NOT_COMMANDS
        tests_sound = sound not in ("clean", "loud", "backwards")
        if (tests_lips and "video" not in used) or (tests_sound and "audio" not in used):
            continue
        scene = Scene.varied(augmenter.random, take, labels, 0.03)
        if sound == "backwards":
            scene = Scene(take.backwards(), take.ticks - 1 - scene.places[::-1])
        if sound == "chatter":
            scene = Scene(take, np.arange(CHATTER_TICKS, dtype=float))
        clip: dict[Modality, Block] = {}
        if "audio" in used:
            clip["audio"] = _sound(augmenter, used["audio"], scene, sound, others)
        if "video" in used:
            clip["video"] = _lips(augmenter, used["video"], scene, lips, others)
        streams = {modality: decide_clip(model, clip) for modality, model in models.items()}
        activity = {modality: clip[modality].activity for modality in models}
        trials.append(Trial(take.words, scene.labels(labels), sound, lips, streams, activity))
    return trials
