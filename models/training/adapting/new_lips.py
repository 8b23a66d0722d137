"""Teaching lips to a model that spells its words in phonemes, from the commands that it heard."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.front_end import SoundSettings
from lipbus.models.language.likeness import VISEME_OF
from lipbus.models.language.units import Units
from lipbus.models.model import Model
from lipbus.models.stages.classifier.decider import StreamModel
from lipbus.models.training.augmenting.augmenter import Augmenter, plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.calibrating.calibrate import with_temperature
from lipbus.models.training.calibrating.folds import choose_folds
from lipbus.models.training.calibrating.gate import fit_gate
from lipbus.models.training.calibrating.rejector import fit_rejector
from lipbus.models.training.calibrating.trials import run_trials
from lipbus.models.training.data.front_ends import fitted, new_front_ends
from lipbus.models.training.data.scarcity import Scarcity
from lipbus.models.training.data.takes import Take
from lipbus.models.training.fitting.examples import Examples
from lipbus.models.training.fitting.streams import fit_with_trials
from lipbus.models.training.fitting.tasks import Step

EARNING_TICKS = 2000
"""Until they have been seen in this much speech, the lips get only part of their weight: the trials
of a few commands flatter them."""
TRIED_TICKS = 700
"""Fewer than training holds out, since only the gate and one regression are learnt from them."""
LOOKALIKE_SHARE = 0.25
"""How much of a tick's target goes to the phonemes that look the same, so that what is learnt
carries over to words that were never said."""
ANY_SHARE = 0.02
"""And how much to every unit, so that one whose shape was never seen is not ruled out."""


def with_new_lips(
    model: Model,
    takes: Sequence[Take],
    labels: Sequence[Ints],
    augmenter: Augmenter,
    step: Step,
    seed: int,
) -> Model:
    """Any lips that it had are replaced. Its hearing stays as it is."""
    assert model.audio is not None
    front_end = new_front_ends(replace(model.recipe, sound=SoundSettings("none")), None)["video"]
    front_end = fitted(front_end, [plain(front_end, Scene.plain(take)) for take in takes])
    folds = choose_folds(augmenter.random, takes, labels, TRIED_TICKS)
    priors = np.exp(model.units.log_priors)
    blur = _blur(model.units, priors / priors.sum())
    examples = Examples(augmenter, [front_end], takes, labels, step, blur)
    fits = fit_with_trials(
        examples, model.units.symbols, [fold.left_out for fold in folds], None, step
    )

    step("learning when to trust them")
    streams: dict[Modality, list[StreamModel]] = {
        "audio": [model.audio] * len(folds),
        "video": fits.trials,
    }
    trials = run_trials(augmenter, streams, folds, takes, labels)
    video = with_temperature(fits.final, "video", trials)
    # Fusion divides by the priors of English, and this person's commands have others.
    own_priors = fits.counts / fits.counts.sum() @ blur
    shift = (
        np.log(priors / priors.sum() / own_priors).astype(np.float32) / video.machine.calibration[0]
    )
    video = replace(video, machine=replace(video.machine, bias=video.machine.bias + shift))
    for trial in trials:
        if seen := trial.streams.get("video"):
            trial.streams["video"] = seen._replace(decisions=seen.decisions + shift)
    seeing = replace(model, video=video)
    gate = fit_gate(seeing, trials, seed)
    if gate is None:
        raise InputError("too few commands were seen to learn the lips from; give more clips")
    gate = replace(gate, earned=min(1.0, float(examples.spoken.sum() / EARNING_TICKS) ** 2))
    seeing = replace(seeing, fusion=replace(model.fusion, gate=gate))
    learnt = fit_rejector(seeing, model.search.grammar, trials, Scarcity()).decoder.rejector
    rejector = replace(
        model.decoder.rejector, with_lips=learnt.with_lips, still_motion=learnt.still_motion
    )
    return replace(seeing, decoder=replace(model.decoder, rejector=rejector))


def _blur(units: Units, priors: Floats) -> Floats:
    """Units by units: how a label is shared out as a target."""
    looks = np.array(
        [
            f"{VISEME_OF.get(symbol)} {state}"
            for symbol, state in zip(units.symbols, units.states, strict=True)
        ]
    )
    alike = (looks[:, None] == looks) * priors
    own = (1 - LOOKALIKE_SHARE - ANY_SHARE) * np.eye(len(units))
    blur: Floats = (
        own + LOOKALIKE_SHARE * alike / alike.sum(axis=1, keepdims=True) + ANY_SHARE * priors
    )
    return blur
