"""The steps of training, in order."""

import logging
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.errors import InputError
from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import TICK_RATE, Modality
from lipbus.models.frontends.front_end import Block, FrontEnd
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.model import Model, Report
from lipbus.models.model_file import load_bundled
from lipbus.models.recipe import PRETRAINED, Recipe
from lipbus.models.stages.decoder.rejector import Rejector
from lipbus.models.stages.decoder.search import Search, SearchSettings
from lipbus.models.stages.decoder.stage import DecoderModel
from lipbus.models.stages.fusion.offset import LagSettings
from lipbus.models.stages.fusion.stage import FusionModel
from lipbus.models.training.aligning.labels import label
from lipbus.models.training.aligning.offset import with_offset_removed
from lipbus.models.training.augmenting import noise
from lipbus.models.training.augmenting.augmenter import Augmenter, plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.calibrating.calibrate import calibrate
from lipbus.models.training.calibrating.folds import choose_folds
from lipbus.models.training.calibrating.trials import run_trials
from lipbus.models.training.data.front_ends import new_front_ends
from lipbus.models.training.data.scarcity import Scarcity
from lipbus.models.training.data.takes import Take
from lipbus.models.training.enrolling.enrol import enrol, has_few_takes
from lipbus.models.training.fitting.examples import Examples
from lipbus.models.training.fitting.streams import Fits, fit_with_trials
from lipbus.models.training.fitting.tasks import Tasks, side_by_side

TRUSTED_WEIGHTS = (0.5, 0.7)
"""As `InView.weight`. Taught lips need only half the weight to follow their talker through
another's speech, and the phonemes heard then are partly the other's."""
SEARCH = SearchSettings(sure_silence=2.5)
LAG_EVIDENCE = 3.0
"""Taught lips are sharp enough to follow another talker who says one of the same words a moment
apart. One word gives less than this."""

log = logging.getLogger("lipbus")


def train(
    takes: Sequence[Take],
    recipe: Recipe,
    roi: Roi = "face",
    grammar: Grammar | None = None,
    lexicon: Lexicon | None = None,
    seed: int = 0,
    threads: int = 1,
    progress: Callable[[str], None] = lambda _: None,
) -> Model:
    """The same takes and seed give the same model."""
    grammar = grammar or phrase_list([take.words for take in takes])
    if lexicon is None and has_few_takes(takes, recipe):
        return enrol(takes, recipe, roi, grammar, seed, progress)
    pretrained = load_bundled(PRETRAINED) if recipe.sound.features == PRETRAINED else None
    takes, front_ends = _usable(takes, new_front_ends(recipe, pretrained))
    pretrained = pretrained if "audio" in front_ends else None
    phonemes = pretrained.streams["audio"].phonemes if pretrained else None
    takes, lag = with_offset_removed(takes, roi)
    scarcity = Scarcity.of(takes)
    if scarcity.is_one_sitting:
        front_ends = {modality: each.for_one_person() for modality, each in front_ends.items()}
    scarcity = scarcity if recipe.training.augment else Scarcity()
    given, recipe = recipe, scarcity.broadened(recipe)

    progress("Aligning the transcripts")
    clips = side_by_side(threads, partial(_plain_scene, front_ends), takes)
    # On a busy machine, threads would wait on each other at every small product.
    with one_thread():
        units, labels, front_ends = label(
            takes, recipe, front_ends, lexicon, grammar, seed, clips, pretrained
        )
    Search(units, grammar, SEARCH)  # A grammar that cannot work is refused early.

    groups = {modality: [front_end] for modality, front_end in front_ends.items()}
    if recipe.fusion == "feature":
        groups = {min(front_ends): list(front_ends.values())}
    random = np.random.default_rng(seed)
    speech = [take.sound for take in takes if len(take.sound)]
    bank = noise.bank(random, speech) if "audio" in front_ends else []
    folds = choose_folds(random, takes, labels)
    tasks = Tasks(progress, threads)
    examples: dict[Modality, Examples] = {}
    fits: dict[Modality, Fits] = {}

    def fit(modality: Modality) -> None:
        lent = phonemes if [each.modality for each in groups[modality]] == ["audio"] else None
        left_out, step = [fold.left_out for fold in folds], partial(tasks.step, modality)
        varied = examples.pop(modality)
        fits[modality] = fit_with_trials(varied, units.symbols, left_out, lent, step)

    def vary(modality: Modality, augmenter: Augmenter) -> None:
        step = partial(tasks.step, modality)
        examples[modality] = Examples(augmenter, groups[modality], takes, labels, step, clips=clips)
        if modality != last:
            fit(modality)

    # The sound is fitted while the lips are still being varied. Their fit then has every thread.
    *_, last = groups
    augmenters = [Augmenter(recipe, each, bank, scarcity) for each in random.spawn(len(groups))]
    tasks.run(vary, groups, augmenters)
    tasks.run(fit, [last])
    if recipe.classifier.loss == "smooth-hinge":  # Exact SVMs see every unit equally often.
        counts = sum(each.counts for each in fits.values()) + 1
        priors = np.log(counts / np.sum(counts)) * recipe.words.prior_scale
        units = replace(units, log_priors=(priors - np.median(priors)).astype(np.float32))

    progress("Learning the stream weights and when to reject")
    seconds = round(sum(take.ticks for take in takes) / TICK_RATE, 1)
    model = Model(
        recipe=given,
        roi=roi,
        grammar=grammar.source,
        units=units,
        audio=fits["audio"].final if "audio" in fits else None,
        video=fits["video"].final if "video" in fits else None,
        fusion=FusionModel(recipe.weight, lag=LagSettings(lag, evidence=LAG_EVIDENCE)),
        decoder=_decoder(pretrained, fits.get("audio")),
        report=Report(len(takes), seconds, seed, sum(len(fold.tried) for fold in folds)),
    )
    with one_thread():
        models = {modality: each.trials for modality, each in fits.items()}
        augmenter = Augmenter(recipe, random, bank)
        trials = run_trials(augmenter, models, folds, takes, labels, threads=threads)
        if any(grammar.parse(trial.words) is None for trial in trials):
            grammar = phrase_list([take.words for take in takes])
        calibrated = calibrate(model, grammar, trials, scarcity, seed)
    is_held_out = any(fold.left_out.any() for fold in folds)
    return (
        calibrated
        if is_held_out
        else replace(calibrated, report=replace(model.report, held_out_takes=0))
    )


def phrase_list(texts: Collection[Sequence[str]]) -> Grammar:
    return Grammar.of_phrases(dict.fromkeys(map(tuple, texts)), "the transcripts")


def _plain_scene(front_ends: dict[Modality, FrontEnd], take: Take) -> dict[Modality, Block]:
    return {modality: plain(each, Scene.plain(take)) for modality, each in front_ends.items()}


def _usable(
    takes: Sequence[Take], front_ends: dict[Modality, FrontEnd]
) -> tuple[list[Take], dict[Modality, FrontEnd]]:
    """The takes that have some stream to learn from, and the front ends that have some take."""
    wanted = " or ".join({"audio": "sound", "video": "a face"}[each] for each in front_ends)
    usable = [take for take in takes if any(map(take.has, front_ends))]
    if not usable:
        raise InputError(f"no clip has {wanted}; for pictures of the mouth alone, give --roi mouth")
    for take in takes:
        if not any(map(take.has, front_ends)):
            log.warning("%s is left out, as it has no %s", take.name, wanted.replace("a ", ""))
    return usable, {
        m: each for m, each in front_ends.items() if any(take.has(m) for take in usable)
    }


def _decoder(pretrained: Model | None, sound: Fits | None) -> DecoderModel:
    """A model that hears phonemes checks its sentences against them, as the pretrained one does."""
    check = pretrained and pretrained.decoder.rejector.phonemes
    if not (pretrained and check and sound) or sound.phonemes_of_units is None:
        return DecoderModel(SEARCH)
    in_view = replace(check.in_view, weight=TRUSTED_WEIGHTS, gap_weight=TRUSTED_WEIGHTS)
    check = replace(
        check,
        expected=sound.phonemes_of_units,
        verifier=None,
        close_verifier=None,
        in_view=in_view,
        suffices=False,
    )
    rejector = Rejector(phonemes=check)
    return DecoderModel(SEARCH, pretrained.decoder.endpointer, rejector)
