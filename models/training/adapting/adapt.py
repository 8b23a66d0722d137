"""Fitting a model to a new person, camera or day, from utterances without transcripts.

The clips are recognized, mostly by their sound, and the words that the model is sure of become
labels. A taught model's classifiers are then refitted on them. One that spells English already
hears anyone, so it learns the lips alone.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from lipbus.models.base.arrays import Ints
from lipbus.models.base.errors import InputError
from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import Modality
from lipbus.models.language.grammar import Grammar
from lipbus.models.model import Model
from lipbus.models.recipe import ClassifierSettings
from lipbus.models.stages.classifier.decider import StreamModel
from lipbus.models.training.adapting.labelling import (
    LIPS_SHARE,
    best_voices,
    label_sure_commands,
    label_sure_words,
    scores_of,
)
from lipbus.models.training.adapting.new_lips import with_new_lips
from lipbus.models.training.adapting.refitting import is_refittable, refit
from lipbus.models.training.aligning.offset import with_offset_removed
from lipbus.models.training.augmenting import noise
from lipbus.models.training.augmenting.augmenter import Augmenter, plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.data.takes import Take
from lipbus.models.training.fitting.examples import Examples
from lipbus.models.training.fitting.tasks import Tasks

SCENE_TICKS, NEW_LIPS_TICKS = 25_000, 50_000
OWN_VOICE = 0.03
"""The recipe's `voices` for one person."""


def adapt(
    model: Model,
    takes: Sequence[Take],
    seed: int = 0,
    threads: int = 1,
    progress: Callable[[str], None] = lambda _: None,
    grammar: Grammar | None = None,
) -> Model:
    """`grammar` is what the clips say, if that is not the model's own. It becomes the model's."""
    if model.audio is None or not (
        model.dictionary or all(map(is_refittable, model.streams.values()))
    ):
        raise InputError("only a model with sound, of the default recipe's kind, can be adapted")
    takes, lag = with_offset_removed([take for take in takes if take.has("audio")], model.roi)
    if not takes:
        raise InputError("adapting needs clips with sound, because the sound teaches the lips")
    model = replace(model, grammar=grammar.source) if grammar else model
    if model.dictionary and not any(take.has("video") for take in takes):
        raise InputError("no clip shows a face, and this model has only lips to learn")
    progress("Listening")
    with one_thread():
        if model.dictionary:
            heard, labels = label_sure_commands(
                model, [take for take in takes if take.has("video")]
            )
        else:
            streams, heard, labels = _listen(model, takes)
    if not heard:
        raise InputError("no command was recognized with confidence; record in quiet")

    training = replace(model.recipe.training, ticks=SCENE_TICKS, voices=OWN_VOICE)
    recipe, random = replace(model.recipe, training=training), np.random.default_rng(seed)
    bank, tasks = noise.bank(random, [take.sound for take in takes]), Tasks(progress, threads)

    model = replace(
        model,
        fusion=replace(model.fusion, lag=replace(model.fusion.lag, start=lag)),
        report=replace(model.report, adapted_takes=model.report.adapted_takes + len(heard)),
    )
    if model.dictionary:
        recipe = replace(
            recipe,
            classifier=ClassifierSettings(),
            training=replace(training, ticks=NEW_LIPS_TICKS),
        )
        with one_thread():
            return with_new_lips(
                model,
                heard,
                labels,
                Augmenter(recipe, random, bank),
                partial(tasks.step, "video"),
                seed,
            )

    def learn(modality: Modality, random: Generator) -> StreamModel:
        step, old = partial(tasks.step, modality), streams[modality]
        examples = Examples(Augmenter(recipe, random, bank), old.front_ends, heard, labels, step)
        return refit(old, model.units.symbols, examples, step)

    taught = [modality for modality in streams if any(take.has(modality) for take in heard)]
    new = model.streams | dict(zip(taught, tasks.run(learn, taught, random.spawn(2)), strict=True))
    return replace(model, audio=new["audio"], video=new.get("video"))


def _listen(
    model: Model, takes: Sequence[Take]
) -> tuple[dict[Modality, StreamModel], list[Take], list[Ints]]:
    """The classifiers moved towards this person without labels, and the takes that they label."""
    audio, video = model.streams["audio"], model.video
    sounds = [plain(audio.front_ends[0], Scene.plain(take)) for take in takes]
    voices = best_voices(model, model.search, audio, sounds)
    scores = [
        np.mean([scores_of(model, voice, each) for voice in voices], axis=0) for each in sounds
    ]
    streams: dict[Modality, StreamModel] = {"audio": voices[0]}
    if video and any(take.has("video") for take in takes):
        lips = [plain(video.front_ends[0], Scene.plain(take)) for take in takes]
        moved = replace(video.inputs[0], front_end=video.front_ends[0].recentred(lips))
        streams["video"] = video = replace(video, inputs=[moved])
        for own, seen in zip(scores, lips, strict=True):
            read = scores_of(model, video, seen)
            own += LIPS_SHARE * read.any(axis=1, keepdims=True) * (read - own)
    return streams, *label_sure_words(model, model.search, takes, scores)
