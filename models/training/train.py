"""The steps of training, in order."""

import logging
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from lipbus.models.base.arrays import Ints
from lipbus.models.base.errors import InputError
from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import MODALITIES, TICK_RATE, Modality
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.model import Model, Report
from lipbus.models.recipe import Recipe
from lipbus.models.stages.classifier.front import Front
from lipbus.models.stages.classifier.stage import StreamModel
from lipbus.models.stages.decoder.search import Search
from lipbus.models.training import noise
from lipbus.models.training.augment import Augmenter
from lipbus.models.training.gate import fit_gate
from lipbus.models.training.judge import TRUSTING, fit_judge
from lipbus.models.training.labels import label
from lipbus.models.training.landmarks import fit_temperature
from lipbus.models.training.offset import with_offset_removed
from lipbus.models.training.scarcity import broadened, scarcity_of
from lipbus.models.training.streams import Examples
from lipbus.models.training.takes import Take
from lipbus.models.training.trials import Trial, choose_folds, choose_strangers, run_trials

TRIAL_EFFORT = 0.4

log = logging.getLogger("lipbus")


def streams_of(recipe: Recipe) -> list[Modality]:
    features = {"audio": recipe.sound.features, "video": recipe.lips.features}
    return [modality for modality in MODALITIES if features[modality] != "none"]


def phrase_list(texts: Collection[Sequence[str]]) -> Grammar:
    return Grammar("\n".join(dict.fromkeys(map(" ".join, texts))), "the transcripts")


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
    takes, modalities = _usable(takes, recipe)
    takes, lag = with_offset_removed(takes, roi)
    scarcity = scarcity_of(takes) if recipe.training.augment else 0.0
    given, recipe = recipe, broadened(recipe, scarcity)
    progress("Aligning the transcripts")
    with one_thread(), threadpool_limits(threads):
        units, labels, fronts = label(takes, recipe, modalities, lexicon, grammar, seed)
    Search(units, grammar)
    groups = {front.modality: [front] for front in fronts}
    if recipe.fusion == "feature":
        groups = {fronts[0].modality: fronts}
    random = np.random.default_rng(seed)
    speech = [take.sound for take in takes if len(take.sound)]
    bank = noise.bank(random, speech) if "audio" in modalities else []
    folds = choose_folds(random, takes, [int(np.count_nonzero(each)) for each in labels])
    left_out = [
        np.isin(range(len(takes)), fold) | choose_strangers(random, takes) for fold in folds
    ]

    def fit(group: list[Front], augmenter: Augmenter) -> tuple[list[StreamModel], Ints]:
        """A trial model for each fold and then the real one, and how often each unit came up."""
        examples = Examples(augmenter, group, takes, labels)
        # Nothing is left out if that would leave this stream with nothing.
        kept = [~out | out[examples.takes].all() for out in left_out]
        trials = [examples.fit(units.symbols(), each, TRIAL_EFFORT) for each in kept]
        final = examples.fit(units.symbols(), np.ones(len(takes), bool))
        return [*trials, final], np.bincount(examples.labels, minlength=len(units))

    progress("Fitting the SVMs")
    augmenters = [Augmenter(recipe, each, bank, scarcity) for each in random.spawn(len(groups))]
    side_by_side = ThreadPoolExecutor(min(len(groups), threads))
    with one_thread(), threadpool_limits(max(threads // len(groups), 1)), side_by_side as pool:
        fitted = dict(zip(groups, pool.map(fit, groups.values(), augmenters), strict=True))
    finals = {modality: models[-1] for modality, (models, _) in fitted.items()}
    if recipe.classifier.loss == "smooth-hinge":  # Exact SVMs see every unit equally often.
        counts = sum(counts for _, counts in fitted.values()) + 1
        priors = np.log(counts / np.sum(counts)) * recipe.words.prior_scale
        units = replace(units, log_priors=(priors - np.median(priors)).astype(np.float32))

    progress("Learning the stream weights and when to reject")
    with one_thread():
        augmenter = Augmenter(recipe, random, bank)
        trials = [
            trial
            for number, fold in enumerate(folds or [list(range(len(takes)))[:100]])
            for index in fold
            for trial in run_trials(
                augmenter,
                {m: each[0][number] for m, each in fitted.items()},
                takes[index],
                labels[index],
                takes,
            )
        ]
        for modality, stream in finals.items():
            _calibrate(stream, modality, trials)
        audio, video = finals.get("audio"), finals.get("video")
        gate = fit_gate(trials, audio, video, units.log_priors, seed) if audio and video else None
        seconds = round(sum(take.ticks for take in takes) / TICK_RATE, 1)
        report = Report(len(takes), seconds, seed, sum(map(len, folds)))
        model = Model(given, roi, grammar.source, units, audio, video, gate, TRUSTING, lag, report)
        texts = {trial.words for trial in trials}
        if any(grammar.slots(words) is None for words in texts):
            grammar = phrase_list([take.words for take in takes])
        model = fit_judge(model, Search(units, grammar), trials, scarcity)
    return replace(model, lag=lag, report=model.report if folds else report)


def _usable(takes: Sequence[Take], recipe: Recipe) -> tuple[list[Take], list[Modality]]:
    def streams(take: Take) -> set[Modality]:
        lengths = {"audio": len(take.sound), "video": len(take.crops)}
        return {modality for modality in streams_of(recipe) if lengths[modality]}

    wanted = " or ".join({"audio": "sound", "video": "a face"}[m] for m in streams_of(recipe))
    usable = [take for take in takes if streams(take)]
    if not usable:
        raise InputError(f"no clip has {wanted}; for pictures of the mouth alone, give --roi mouth")
    for take in takes:
        if not streams(take):
            log.warning("%s is left out, as it has no %s", take.name, wanted.replace("a ", ""))
    return usable, sorted(set().union(*map(streams, usable)))


def _calibrate(stream: StreamModel, modality: Modality, trials: Sequence[Trial]) -> None:
    """On conditions like those that it was trained for."""
    if stream.machine.link != "softmax":
        return
    fair = [
        (trial.streams[modality], trial.labels)
        for trial in trials
        if modality in trial.streams
        and (
            trial.sound in ("clean", "noisy")
            if modality == "audio"
            else trial.lips in ("clean", "moved")
        )
    ]
    if fair:
        decisions = np.concatenate([each.decisions[each.present] for each, _ in fair])
        labels = np.concatenate([labels[each.present] for each, labels in fair])
        stream.machine.calibration = fit_temperature(decisions, labels)
