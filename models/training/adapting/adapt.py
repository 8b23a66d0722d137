"""Fitting a model to a new person, camera or day, from utterances that need no transcripts.

The clips are recognized by their sound, and the words that the model is sure of become labels for
both streams. Some of the takes are held out of a first fit, to learn how far to trust the result.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from lipbus.models.base.arrays import Flags, Floats, Ints
from lipbus.models.base.errors import InputError
from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.front_end import Block
from lipbus.models.language.grammar import Grammar
from lipbus.models.model import Model
from lipbus.models.stages.classifier.decider import StreamModel
from lipbus.models.training.adapting.labelling import (
    best_voices,
    hears_anyone,
    label_takes,
    scores_of,
)
from lipbus.models.training.adapting.new_lips import (
    CLASSIFIER,
    TRIED_TICKS,
    Learnt,
    blur_for,
    calibrated,
    new_lips,
    seen_ticks,
    trusting,
    with_earned,
)
from lipbus.models.training.adapting.refitting import is_refittable, refit
from lipbus.models.training.adapting.voice import at_own_pace, nudged
from lipbus.models.training.aligning.offset import with_offset_removed
from lipbus.models.training.augmenting import noise
from lipbus.models.training.augmenting.augmenter import Augmenter, plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.calibrating.folds import Fold, any_quarter, choose_folds
from lipbus.models.training.calibrating.trials import run_trials
from lipbus.models.training.data.takes import Take
from lipbus.models.training.fitting.examples import Examples
from lipbus.models.training.fitting.tasks import Step, Tasks, side_by_side

VARIED_TICKS, MOST_COPIES = 40_000, 10
"""How much varied speech each stream learns from, unless that repeats each take more often."""
OWN_VOICE = 0.03
"""The recipe's `voices` for one person."""
REMEMBERED_TICKS = 20_000
"""Earlier takes count for no more than this, so that the model follows a person who changes."""
AFRESH_RATIO = 2
"""Lips that were learnt by adapting are dropped for takes with this many times the speech."""
FEWEST_GATE_TICKS = 1200
"""With less speech than this, too little is held out to better a gate that is there."""


class _Lesson(NamedTuple):
    takes: list[Take]
    labels: list[Ints]
    sounds: list[Mapping[Modality, Block]]
    """Each take's plain scene."""
    folds: list[Fold]


def adapt(
    model: Model,
    takes: Sequence[Take],
    seed: int = 0,
    threads: int = 1,
    progress: Callable[[str], None] = lambda _: None,
    grammar: Grammar | None = None,
) -> Model:
    """`grammar` is what the clips say, if that is not the model's own. It becomes the model's.

    A take's `words`, if it has any, are believed. What an earlier call learnt is built on.
    """
    if not _is_adaptable(model):
        raise InputError("only a model with sound, of the default recipe's kind, can be adapted")
    takes, lag = with_offset_removed([take for take in takes if take.has("audio")], model.roi)
    if not takes:
        raise InputError("adapting needs clips with sound, because the sound teaches the lips")
    model = replace(model, grammar=grammar.source) if grammar else model
    random, tasks = np.random.default_rng(seed), Tasks(progress, threads)
    progress("Listening")
    with one_thread():
        model, lesson = _listen(model, takes, random, threads)
        bank = noise.bank(random, [take.sound for take in takes], copies=1)
    ticks = _teachable_ticks(model, lesson)
    before = {m: min(model.report.adapted_ticks.get(m, 0), REMEMBERED_TICKS) for m in ticks}
    if "video" in ticks:
        lags = replace(model.fusion.lag, start=lag)
        model = replace(model, fusion=replace(model.fusion, lag=lags))
        if hears_anyone(model) and ticks["video"] >= AFRESH_RATIO * before["video"]:
            model, before["video"] = replace(model, video=None), 0
    needs_gate = "video" in ticks and (
        not (model.video and model.fusion.gate)
        or ticks["video"] >= max(FEWEST_GATE_TICKS, before["video"] / AFRESH_RATIO)
    )

    def learn(modality: Modality, random: Generator) -> Learnt:
        augmenter = _augmenter(model, modality, ticks[modality], random, bank)
        step = partial(tasks.step, modality)
        return _learn(model, modality, lesson, before[modality], augmenter, step)

    learnt = dict(zip(ticks, tasks.run(learn, ticks, random.spawn(len(ticks))), strict=True))
    trials = []
    if any(each.shares is not None for each in learnt.values()):
        progress("Learning how far to trust it")
        unchanged = [model.streams["audio"]] * len(lesson.folds)
        fits: dict[Modality, list[StreamModel]] = {"audio": unchanged}
        fits |= {modality: each.trials for modality, each in learnt.items()}
        augmenter = _augmenter(model, "audio", VARIED_TICKS, random, bank)
        trials = run_trials(
            augmenter, fits, lesson.folds, lesson.takes, lesson.labels, threads=threads
        )
    with one_thread():
        new = model.streams | {m: calibrated(model, m, each, trials) for m, each in learnt.items()}
        model = replace(model, audio=new["audio"], video=new.get("video"))
        model = trusting(model, trials, seed) if needs_gate else model
    totals = {str(m): before[m] + ticks[m] for m in ticks}
    if hears_anyone(model) and "video" in totals:
        model = with_earned(model, totals["video"])
    report = replace(
        model.report,
        adapted_takes=model.report.adapted_takes + len(lesson.takes),
        adapted_ticks=model.report.adapted_ticks | totals,
    )
    return replace(model, report=report)


def _is_adaptable(model: Model) -> bool:
    if model.audio is None or len(model.audio.inputs) > 1:
        return False
    return hears_anyone(model) or all(map(is_refittable, model.streams.values()))


def _listen(
    model: Model, takes: Sequence[Take], random: Generator, threads: int
) -> tuple[Model, _Lesson]:
    """The model, moved towards this person as far as it can be without refitting; and labels."""
    audio, video = model.streams["audio"], model.video
    sounds = side_by_side(threads, partial(plain, audio.front_ends[0]), map(Scene.plain, takes))
    if model.dictionary:
        # The hearing that labels never changes, so a mistake that is learnt cannot feed on itself.
        first = model.first_hearing or audio.machine
        voices = [replace(audio, machine=first, phonemes=first)]
        model = replace(model, first_hearing=first)
    else:
        voices = best_voices(model, audio, sounds)
        audio = voices[0]
    scores = [np.mean([scores_of(model, v, each) for v in voices], axis=0) for each in sounds]
    found = label_takes(replace(model, audio=voices[0]), takes, sounds, scores)
    if not found:
        raise InputError("no command was recognized with confidence; record in quiet")
    heard, labels = [take for take, _ in found.values()], [a.labels for _, a in found.values()]
    faces = [take for take in heard if take.has("video")]
    if video and faces and "video" not in model.report.adapted_ticks:
        lips = [plain(video.front_ends[0], Scene.plain(take)) for take in faces]
        moved = replace(video.inputs[0], front_end=video.front_ends[0].recentred(lips))
        video = replace(video, inputs=[moved])
    if model.dictionary:
        model = replace(model, units=at_own_pace(model.units, [a for _, a in found.values()]))
    if model.dictionary or video or not faces:
        # The gate can learn only from takes that show a face.
        are_fit = [not faces or take.has("video") for take in heard]
        folds = [any_quarter(random, labels, are_fit, TRIED_TICKS)]
    else:
        folds = choose_folds(random, heard, labels, TRIED_TICKS)
    lesson = _Lesson(heard, labels, [{"audio": sounds[number]} for number in found], folds)
    return replace(model, audio=audio, video=video), lesson


def _teachable_ticks(model: Model, lesson: _Lesson) -> dict[Modality, int]:
    """How much speech there is for each stream that will learn. An enrolled hearing does not."""
    ticks: dict[Modality, int] = {}
    if model.dictionary or not hears_anyone(model):
        ticks["audio"] = sum(int(np.count_nonzero(each)) for each in lesson.labels)
    if (model.video or hears_anyone(model)) and (seen := seen_ticks(lesson.takes, lesson.labels)):
        ticks["video"] = seen
    if not ticks:
        raise InputError("no clip shows a face, and this model has only lips to learn")
    return ticks


def _augmenter(
    model: Model, modality: Modality, ticks: int, random: Generator, bank: Sequence[Floats]
) -> Augmenter:
    share = model.front_ends["audio"].scene_share if modality == "audio" else 1
    wanted = int(min(VARIED_TICKS, MOST_COPIES * ticks) / share)
    training = replace(model.recipe.training, ticks=wanted, voices=OWN_VOICE)
    classifier = CLASSIFIER if hears_anyone(model) else model.recipe.classifier
    return Augmenter(replace(model.recipe, training=training, classifier=classifier), random, bank)


def _learn(
    model: Model,
    modality: Modality,
    lesson: _Lesson,
    old_ticks: int,
    augmenter: Augmenter,
    step: Step,
) -> Learnt:
    takes, labels, sounds, folds = lesson
    if not (old := model.streams.get(modality)):
        return new_lips(model, takes, labels, folds, augmenter, step)
    blur = blur_for(model) if hears_anyone(model) and modality == "video" else None
    clips = sounds if modality == "audio" else []
    examples = Examples(augmenter, old.front_ends, takes, labels, step, blur, clips)
    tick = partial(step, "refitting the SVM")

    def fit(kept: Flags) -> tuple[StreamModel, Floats | None]:
        chosen = examples.of_takes(kept)
        if old.phonemes:
            new = nudged(old, model.units, examples, chosen, old_ticks, tick)
            return replace(new, phonemes=new.machine) if model.dictionary else new, None
        return refit(old, model.units.symbols, examples, chosen, old_ticks, tick)

    return Learnt([fit(~fold.left_out)[0] for fold in folds], *fit(np.ones(len(takes), bool)))
