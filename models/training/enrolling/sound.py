"""A model that hears new words, from the pretrained one and a few takes of each."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.ticks import TICK_RATE
from lipbus.models.frontends.front_end import Block, FrontEnd
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.language.units import Units
from lipbus.models.model import Model, Report
from lipbus.models.stages.classifier.decider import StreamModel
from lipbus.models.training.aligning.labels import pronunciations
from lipbus.models.training.augmenting import noise
from lipbus.models.training.augmenting.augmenter import Augmenter, plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.calibrating.hearing import finals, verdicts
from lipbus.models.training.data.takes import Take
from lipbus.models.training.enrolling.decoding import new_decoder_model
from lipbus.models.training.enrolling.states import CosineAligner
from lipbus.models.training.enrolling.svm import fit_svm

VARIED_TICKS, MOST_COPIES = 12_000, 10
VOICES, TEMPO, SNR_RANGE = 0.1, 0.15, (5.0, 45.0)
NOISE_SAMPLES = 4 * RATE
NOISES = (noise.pink, noise.wind, noise.machine, noise.clatter, noise.crowd)
STAY, LEAVE, SKIP = -0.5, -0.1, -3.0
"""Log weights, alike for every state: two takes say little of how long each lasts."""
OTHER_SPEECH = "other speech"


class Ticks(NamedTuple):
    """Those of every take, plain and varied, end to end."""

    features: Floats
    labels: Ints
    takes: Ints


def small_bank(random: Generator, takes: Sequence[Take]) -> list[Floats]:
    """One stretch of each kind of noise, since the encoder has already learnt to ignore most."""
    speech = [take.sound for take in takes]
    return [make(random, NOISE_SAMPLES, speech) for make in NOISES]


def teach_sound(
    takes: Sequence[Take],
    pretrained: Model,
    bank: Sequence[Floats],
    random: Generator,
    progress: Callable[[str], None],
) -> tuple[Model, list[Ints]]:
    """The model, and each take's unit at each tick of its plain scene.

    `pretrained` must have the recipe and the grammar that the new model is to have.
    """
    ear = pretrained.streams["audio"]
    front_end, said = ear.front_ends[0], {word for take in takes for word in take.words}
    spelt = pronunciations(said, Grammar(pretrained.grammar).words, None)
    progress("Aligning the transcripts")
    clips = [plain(front_end, Scene.plain(take)) for take in takes]
    aligner = CosineAligner(takes, [front_end], [{"audio": c} for c in clips], ear.phonemes)
    units, alignments = aligner.run(spelt, True, pretrained.recipe.words.ticks_per_state)
    labels = [each.labels for each in alignments]

    progress("Sound: varying the takes")
    voices = replace(pretrained.recipe.training, voices=VOICES)
    augmenter = Augmenter(replace(pretrained.recipe, training=voices), random, bank)
    ticks = _varied(augmenter, front_end, takes, clips, labels)
    progress("Sound: fitting the SVM")
    seconds = round(sum(take.ticks for take in takes) / TICK_RATE, 1)
    report = _tried(pretrained, units, ticks, takes, clips, Report(len(takes), seconds, 0))
    return replace(assemble(pretrained, units, ticks), report=report), labels


def assemble(pretrained: Model, units: Units, ticks: Ticks) -> Model:
    ear = pretrained.streams["audio"]
    assert ear.phonemes is not None
    machine = fit_svm(ticks.features, ticks.labels, units, ear.phonemes)
    return replace(
        pretrained,
        units=_with_other_speech(units, len(machine.bias)),
        dictionary=None,
        audio=StreamModel(ear.inputs, machine, phonemes=ear.phonemes),
        decoder=new_decoder_model(pretrained.decoder, len(machine.bias)),
    )


def _varied(
    augmenter: Augmenter,
    front_end: FrontEnd,
    takes: Sequence[Take],
    clips: Sequence[Block],
    labels: Sequence[Ints],
) -> Ticks:
    random = augmenter.random
    copies = min(round(VARIED_TICKS / sum(take.ticks for take in takes)), MOST_COPIES)
    parts = []
    for number, (take, clip, own) in enumerate(zip(takes, clips, labels, strict=True)):
        heard = [(clip, own)]
        for _ in range(max(copies, 1)):
            scene = Scene.varied(random, take, own, TEMPO)
            varied = augmenter.sound(front_end, scene, random.uniform(*SNR_RANGE))
            heard.append((varied, scene.labels(own)))
        parts += [
            (each.features[each.present], units[each.present], np.full(each.present.sum(), number))
            for each, units in heard
        ]
    features, units, numbers = map(np.concatenate, zip(*parts, strict=True))
    return Ticks(features.astype(np.float32), units, numbers)


def _with_other_speech(units: Units, n_units: int) -> Units:
    n_others, zeros = n_units - len(units), np.zeros(n_units, np.float32)
    symbols, states = [OTHER_SPEECH] * n_others, range(1, n_others + 1)
    return Units(
        [*units.symbols, *symbols],
        [*units.states, *states],
        units.spellings,
        stay=zeros + STAY,
        leave=zeros + LEAVE,
        skip=zeros + SKIP,
        log_priors=zeros,
    )


def _tried(
    pretrained: Model,
    units: Units,
    ticks: Ticks,
    takes: Sequence[Take],
    clips: Sequence[Block],
    report: Report,
) -> Report:
    """With the errors of a model that was fitted without up to half of each word's takes."""
    totals = Counter(word for take in takes for word in take.words)
    spare, held_out = Counter({word: count // 2 for word, count in totals.items()}), []
    for number in reversed(range(len(takes))):
        if Counter(takes[number].words) <= spare:
            spare -= Counter(takes[number].words)
            held_out.append(number)
    if not held_out:
        return report
    is_kept = ~np.isin(ticks.takes, held_out)
    kept = Ticks(ticks.features[is_kept], ticks.labels[is_kept], ticks.takes[is_kept])
    model = assemble(pretrained, units, kept)
    pairs = []
    for number in held_out:
        heard = finals(verdicts(model, model.search, {"audio": clips[number]}))
        pairs += pair_up(takes[number].words, [word for words in heard for word in words])
    confusions = Counter(pair for pair in pairs if all(pair) and pair[0] != pair[1])
    return replace(
        report,
        held_out_takes=len(held_out),
        word_errors={"audio": count_errors(pairs) / sum(bool(said) for said, _ in pairs)},
        confusions=[(*pair, count) for pair, count in confusions.most_common(20)],
    )
