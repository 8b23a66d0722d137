"""Teaching lips to a model that hears, from takes that its hearing has labelled."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.front_end import Block, SoundSettings
from lipbus.models.language.likeness import VISEME_OF
from lipbus.models.model import Model
from lipbus.models.recipe import ClassifierSettings
from lipbus.models.stages.classifier.decider import StreamModel
from lipbus.models.training.adapting.labelling import hears_anyone
from lipbus.models.training.adapting.voice import shares_of
from lipbus.models.training.augmenting.augmenter import Augmenter, plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.calibrating.calibrate import with_temperature
from lipbus.models.training.calibrating.folds import Fold
from lipbus.models.training.calibrating.gate import fit_gate
from lipbus.models.training.calibrating.rejector import still_motion, with_lips_in_view
from lipbus.models.training.calibrating.trials import Trial
from lipbus.models.training.data.front_ends import fitted, new_front_ends
from lipbus.models.training.data.takes import Take
from lipbus.models.training.fitting.examples import Examples
from lipbus.models.training.fitting.streams import fit_with_trials
from lipbus.models.training.fitting.tasks import Step

CLASSIFIER = ClassifierSettings(sharpness=0.65, vectors=1500, steps=40)
"""A few minutes of lips call for a wider kernel than the default recipe's."""
EARNING_TICKS = 2000
"""Until they have been seen in this much speech, the lips get only part of their weight: the trials
of a few commands flatter them."""
TRIED_TICKS = 800
"""Fewer than training holds out, since only the gate and one regression are learnt from them."""
LOOKALIKE_SHARE = 0.25
"""How much of a tick's target goes to the phonemes that look the same, so that what is learnt
carries over to words that were never said."""
ANY_SHARE = 0.02
"""And how much to every unit, so that one whose shape was never seen is not ruled out."""


class Learnt(NamedTuple):
    trials: list[StreamModel]
    """One for each fold."""
    final: StreamModel
    shares: Floats | None = None
    """Each unit's share of its targets, if it is yet to be calibrated."""


def new_lips(
    model: Model,
    takes: Sequence[Take],
    labels: Sequence[Ints],
    folds: Sequence[Fold],
    augmenter: Augmenter,
    step: Step,
) -> Learnt:
    front_end = new_front_ends(replace(model.recipe, sound=SoundSettings("none")), None)["video"]
    clips: list[Mapping[Modality, Block]] = [
        {"video": plain(front_end, Scene.plain(take))} for take in takes
    ]
    front_end = fitted(front_end, [each["video"] for each in clips])
    blur = blur_for(model)
    examples = Examples(augmenter, [front_end], takes, labels, step, blur, clips)
    left_out = [fold.left_out for fold in folds]
    fits = fit_with_trials(examples, model.units.symbols, left_out, None, step)
    return Learnt(fits.trials, fits.final, fits.counts / fits.counts.sum() @ blur)


def calibrated(
    model: Model, modality: Modality, learnt: Learnt, trials: Sequence[Trial]
) -> StreamModel:
    """Fusion divides by the model's priors, and these takes have others. The trials shift too."""
    if learnt.shares is None:
        return learnt.final
    stream = with_temperature(learnt.final, modality, trials)
    machine, priors = stream.machine, shares_of(model.units)
    shift = -np.log(np.maximum(learnt.shares / priors, ANY_SHARE)) / machine.calibration[0]
    shift = shift.astype(np.float32)
    for trial in trials:
        if decided := trial.streams.get(modality):
            trial.streams[modality] = decided._replace(decisions=decided.decisions + shift)
    return replace(stream, machine=replace(machine, bias=machine.bias + shift))


def trusting(model: Model, trials: Sequence[Trial], seed: int) -> Model:
    """With a new gate, and with what its rejector makes of the lips."""
    gate = fit_gate(model, trials, seed)
    if gate is None:
        raise InputError("too few commands were seen to learn the lips from; give more clips")
    model = replace(model, fusion=replace(model.fusion, gate=gate))
    if model.dictionary or not hears_anyone(model):
        return with_lips_in_view(model, trials)
    # An enrolled model's regressions are its whole defence against other speech.
    rejector = replace(model.decoder.rejector, still_motion=still_motion(trials))
    return replace(model, decoder=replace(model.decoder, rejector=rejector))


def with_earned(model: Model, ticks: int) -> Model:
    assert model.fusion.gate is not None
    gate = replace(model.fusion.gate, earned=min(1.0, (ticks / EARNING_TICKS) ** 2))
    return replace(model, fusion=replace(model.fusion, gate=gate))


def seen_ticks(takes: Sequence[Take], labels: Sequence[Ints]) -> int:
    pairs = zip(takes, labels, strict=True)
    return sum(int(np.count_nonzero(own)) for take, own in pairs if take.has("video"))


def blur_for(model: Model) -> Floats:
    """Units by units: how a label is shared out as a target."""
    units, priors = model.units, shares_of(model.units)
    groups = VISEME_OF if model.dictionary else {}
    pairs = zip(units.symbols, units.states, strict=True)
    looks = np.array([f"{groups.get(symbol, symbol)} {state}" for symbol, state in pairs])
    alike = (looks[:, None] == looks) * priors
    alike /= alike.sum(axis=1, keepdims=True)
    own = (1 - LOOKALIKE_SHARE - ANY_SHARE) * np.eye(len(units))
    blur: Floats = own + LOOKALIKE_SHARE * alike + ANY_SHARE * priors
    return blur
