"""Learning the stream weight: which weight would have served each held-out tick best."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from lipbus.models.model import Model
from lipbus.models.stages.classifier.calibration import log_softmax
from lipbus.models.stages.fusion.gate import Cues, CueSettings, Gate
from lipbus.models.stages.fusion.stage import speech_roots
from lipbus.models.training.calibrating.trials import NOT_COMMANDS, Trial

WEIGHTS = np.linspace(0, 1, 11, dtype=np.float32)
HIDDEN, STEPS, BATCH = 24, 5000, 256


def fit_gate(model: Model, trials: Sequence[Trial], seed: int) -> Gate | None:
    audio, video, log_priors = model.audio, model.video, model.units.log_priors
    if not (audio and video):
        return None
    cues, losses = [], []
    for trial in trials:
        if trial.sound in NOT_COMMANDS or len(trial.streams) < 2:
            continue
        running = Cues(CueSettings())
        ticks = zip(trial.posteriors("audio", audio), trial.posteriors("video", video), strict=True)
        for tick, (heard, seen) in enumerate(ticks):
            sound, lips = heard.log_posteriors, seen.log_posteriors
            if sound is not None and lips is not None:
                cues.append(running.update(heard, seen, speech_roots(sound), speech_roots(lips)))
                mean = WEIGHTS[:, None] * sound + (1 - WEIGHTS[:, None]) * lips
                # The weights' mean is half the evidence that two independent streams hold.
                fused = log_softmax(2 * mean - log_priors)
                # A neighbouring state does as well: the path would only shift by a tick.
                near = np.unique(trial.labels[max(tick - 1, 0) : tick + 2])
                losses.append(-np.logaddexp.reduce(fused[:, near], axis=1))
    if len(cues) < BATCH:
        return None
    inputs, targets = np.array(cues), np.array(losses)
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0) + 0.02
    epochs = -(-STEPS * BATCH // len(inputs))
    network = MLPRegressor(
        hidden_layer_sizes=HIDDEN,
        alpha=0.05,
        batch_size=BATCH,
        learning_rate_init=2e-3,
        max_iter=epochs,
        n_iter_no_change=epochs,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        network.fit((inputs - centre) / spread, targets - targets.mean(axis=1, keepdims=True))
    hidden = network.coefs_[0] / spread[:, None]
    arrays = (
        hidden,
        network.intercepts_[0] - centre @ hidden,
        network.coefs_[1],
        network.intercepts_[1],
    )
    first, first_bias, second, second_bias = (array.astype(np.float32) for array in arrays)
    return Gate(first, first_bias, second, second_bias)
