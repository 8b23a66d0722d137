"""Lips for an enrolled model, from the labels that its sound gave the takes."""

import logging
from collections.abc import Sequence

from msgspec.structs import replace
from numpy.random import Generator

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.ticks import Modality
from lipbus.models.model import Model
from lipbus.models.stages.classifier.decider import StreamModel
from lipbus.models.training.adapting.new_lips import (
    CLASSIFIER,
    calibrated,
    new_lips,
    seen_ticks,
    with_earned,
)
from lipbus.models.training.augmenting.augmenter import Augmenter
from lipbus.models.training.calibrating.folds import choose_folds
from lipbus.models.training.calibrating.gate import fit_gate
from lipbus.models.training.calibrating.rejector import still_motion
from lipbus.models.training.calibrating.trials import run_trials
from lipbus.models.training.data.scarcity import Scarcity
from lipbus.models.training.data.takes import Take
from lipbus.models.training.fitting.tasks import Step

VARIED_TICKS, MOST_COPIES = 25_000, 12
TRIED_TICKS = 300
"""Only the gate is learnt from the trials, and so few takes earn the lips little weight."""

log = logging.getLogger("lipbus")


def teach_lips(
    model: Model,
    takes: Sequence[Take],
    labels: Sequence[Ints],
    bank: Sequence[Floats],
    random: Generator,
    step: Step,
) -> Model:
    """Its rejector's regressions stay as they are: so few takes cannot teach what to reject."""
    ticks = min(VARIED_TICKS, MOST_COPIES * sum(map(len, labels)))
    training = replace(model.recipe.training, ticks=ticks)
    recipe = replace(model.recipe, classifier=CLASSIFIER, training=training)
    augmenter = Augmenter(recipe, random, bank, Scarcity.of(takes))
    folds = choose_folds(random, takes, labels, TRIED_TICKS)[:1]
    lips = new_lips(model, takes, labels, folds, augmenter, step)

    step("learning when to trust them")
    fits: dict[Modality, list[StreamModel]] = {
        "audio": [model.streams["audio"]],
        "video": lips.trials,
    }
    trials = run_trials(augmenter, fits, folds, takes, labels)
    seeing = replace(model, video=calibrated(model, "video", lips, trials))
    if not (gate := fit_gate(seeing, trials, model.report.seed)):
        log.warning("too few takes show a face, so the model reads no lips")
        return model
    rejector = replace(model.decoder.rejector, still_motion=still_motion(trials))
    seeing = replace(
        seeing,
        fusion=replace(model.fusion, gate=gate),
        decoder=replace(model.decoder, rejector=rejector),
    )
    return with_earned(seeing, seen_ticks(takes, labels))
