"""Held-out takes under every hardship, as a trial fit's classifiers see them.

Calibration, the stream weights and rejection are all learnt from these, because a classifier is
too sure of the takes that it was fitted on.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np
from numpy.random import Generator

from lipbus.models.base.arrays import Flags, Floats, Ints
from lipbus.models.base.ticks import TICK_RATE, Modality, Posteriors, tick_time
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.stages.classifier.stage import StreamModel
from lipbus.models.training import noise
from lipbus.models.training.augment import Augmenter, plain
from lipbus.models.training.scenes import Rendering, Scene
from lipbus.models.training.streams import decide, has
from lipbus.models.training.takes import Take

HELD_OUT_TICKS, MOST_FOLDS, FEWEST_SPEAKERS = 4500, 3, 4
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


class Decided(NamedTuple):
    decisions: Floats
    familiarity: Floats
    present: Flags
    activity: Floats


@dataclass
class Trial:
    words: tuple[str, ...]
    labels: Ints
    sound: Sound
    lips: Lips
    streams: dict[Modality, Decided]

    def posteriors(self, modality: Modality, model: StreamModel) -> list[Posteriors]:
        decisions, familiarity, present, activity = self.streams[modality]
        logs = model.machine.log_posteriors(decisions)
        return [
            Posteriors(tick_time(tick), modality, logs[tick] if present[tick] else None, *cues)
            for tick, cues in enumerate(zip(familiarity.tolist(), activity.tolist(), strict=True))
        ]


def choose_folds(
    random: Generator, takes: Sequence[Take], spoken: Sequence[int]
) -> list[list[int]]:
    """Takes to hold out in turn, each time leaving most of every word's takes in."""
    totals = Counter(word for take in takes for word in take.words)
    order, budget = random.permutation(len(takes)).tolist(), HELD_OUT_TICKS
    folds: list[list[int]] = []
    while order and budget > 0 and len(folds) < MOST_FOLDS:
        fold: list[int] = []
        out: Counter[str] = Counter()
        for index in order:
            words = Counter(takes[index].words)
            is_spare = all(
                out[w] + n <= max(totals[w] // 4, totals[w] > 1) for w, n in words.items()
            )
            if is_spare and budget > 0:
                fold.append(index)
                out += words
                budget -= spoken[index] + 10
        order = sorted(set(order) - set(fold), key=order.index)
        folds += [fold] if fold else []
        if not fold:
            break
    return folds


def choose_strangers(random: Generator, takes: Sequence[Take]) -> Flags:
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


def _sound(augmenter: Augmenter, scene: Scene, kind: Sound, others: Sequence[Take]) -> Rendering:
    random, speech = augmenter.random, [take.sound for take in others if len(take.sound)]
    if kind == "clean" or not len(scene.take.sound):
        return plain(augmenter.recipe, scene, "audio")
    if kind == "talker":
        other = np.asarray(noise.any_of(random, speech), np.float32)
        return augmenter.sound(
            scene, random.uniform(-8, 10), noise.at_speed(other, random.uniform(0.8, 1.3))
        )
    if kind == "chatter":
        length = (len(scene.places) + 10) * RATE // TICK_RATE
        return augmenter.sound(scene, -60, noise.chatter(random, length, speech))
    if kind == "mouthed":
        hush = noise.pink(random, 16000) if random.random() < 0.6 else None
        return augmenter.sound(scene, -60, hush)
    snrs = {"noisy": (-2, 14), "loud": (-12, 2), "backwards": (10, 50), "other": (-60, -59)}
    return augmenter.sound(scene, random.uniform(*snrs[kind]))


def _lips(augmenter: Augmenter, scene: Scene, kind: Lips, others: Sequence[Take]) -> Rendering:
    random = augmenter.random
    if kind == "none":
        scene = replace(scene, take=replace(scene.take, crops=scene.take.crops[:0]))
    if kind == "unrelated" and len(scene.take.crops):
        faces = [take for take in others if len(take.crops)]
        other = faces[random.integers(len(faces))].backwards()
        scene = Scene(other, scene.places * random.choice([0.02, 1, 1]) % other.ticks)
    strengths = {"moved": (0.5, 2.0), "stranger": (4.0, 7.0), "unrelated": (1.0, 5.0)}
    if kind not in strengths:
        return plain(augmenter.recipe, scene, "video")
    return augmenter.lips(scene, random.uniform(*strengths[kind]))


def run_trials(
    augmenter: Augmenter,
    models: dict[Modality, StreamModel],
    take: Take,
    labels: Ints,
    others: Sequence[Take],
) -> list[Trial]:
    models = {modality: model for modality, model in models.items() if has(take, model.fronts)}
    used = {front.modality for model in models.values() for front in model.fronts}
    trials = []
    for sound, lips in CONDITIONS:
        tests_lips = lips in ("stranger", "unrelated") and sound not in NOT_COMMANDS
        tests_sound = sound not in ("clean", "loud", "backwards")
        if (tests_lips and "video" not in used) or (tests_sound and "audio" not in used):
            continue
        scene = Scene.varied(augmenter.random, take, labels, 0.03)
        if sound == "backwards":
            scene = Scene(take.backwards(), take.ticks - 1 - scene.places[::-1])
        if sound == "chatter":
            scene = Scene(take, np.arange(CHATTER_TICKS, dtype=float))
        rendered: dict[Modality, Rendering] = {}
        if "audio" in used:
            rendered["audio"] = _sound(augmenter, scene, sound, others)
        if "video" in used:
            rendered["video"] = _lips(augmenter, scene, lips, others)
        streams = {}
        for modality, model in models.items():
            own = [rendered[front.modality] for front in model.fronts]
            present = np.any([each.present for each in own], axis=0)
            streams[modality] = Decided(*decide(model, own), present, own[0].activity)
        trials.append(Trial(take.words, scene.labels(labels), sound, lips, streams))
    return trials
