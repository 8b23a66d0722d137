"""All that is learnt from the trials, in order."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from scipy import optimize

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.ticks import Modality
from lipbus.models.language.grammar import Grammar
from lipbus.models.model import Model
from lipbus.models.stages.classifier.calibration import temperature_scaled
from lipbus.models.stages.classifier.decider import StreamModel
from lipbus.models.training.calibrating.gate import fit_gate
from lipbus.models.training.calibrating.rejector import fit_rejector
from lipbus.models.training.calibrating.trials import Trial
from lipbus.models.training.data.scarcity import Scarcity
from lipbus.models.training.data.takes import DOUBTFUL
from lipbus.models.training.fitting.nystroem import FIRST_CALIBRATION

MOST_CALIBRATION_TICKS = 4000
BOUNDS = [(0.2, 3), (-3, 3), (-6, -2)]
"""On the arguments of `temperature_scaled`."""


def calibrate(
    model: Model, grammar: Grammar, trials: Sequence[Trial], scarcity: Scarcity, seed: int
) -> Model:
    """With its posteriors' temperatures, its gate, its rejector and its expected errors."""
    streams = {m: with_temperature(stream, m, trials) for m, stream in model.streams.items()}
    model = replace(model, audio=streams.get("audio"), video=streams.get("video"))
    model = replace(model, fusion=replace(model.fusion, gate=fit_gate(model, trials, seed)))
    return fit_rejector(model, grammar, trials, scarcity)


def with_temperature(
    stream: StreamModel, modality: Modality, trials: Sequence[Trial]
) -> StreamModel:
    """Fitted on conditions like those that it was trained for."""
    fair = [
        (trial.streams[modality], trial.labels)
        for trial in trials
        if modality in trial.streams
        and (
            trial.sound in ("clean", "noisy")
            if modality == "audio"
            else trial.lips in ("clean", "moved")
        )
        and trial.streams[modality].present.any()
    ]
    if stream.machine.link != "softmax" or not fair:
        return stream
    decisions = np.concatenate([each.decisions for each, _ in fair])
    labels = np.concatenate([labels[each.present] for each, labels in fair])
    is_known = labels != DOUBTFUL
    calibration = fit_temperature(decisions[is_known], labels[is_known])
    return replace(stream, machine=replace(stream.machine, calibration=calibration))


def fit_temperature(decisions: Floats, labels: Ints) -> Floats:
    """The calibration that makes held-out decision values the best probabilities."""
    step = len(labels) // MOST_CALIBRATION_TICKS + 1
    decisions, labels = decisions[::step].astype(float), labels[::step]

    def loss(calibration: Floats) -> float:
        logs = temperature_scaled(decisions, *calibration)
        return -float(logs[np.arange(len(labels)), labels].mean())

    best = optimize.minimize(loss, FIRST_CALIBRATION, bounds=BOUNDS, options={"maxiter": 12})
    return np.asarray(best.x, np.float32)
