"""Learning the stream weight: which weight would have served each held-out tick best."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.model import Model
from lipbus.models.stages.classifier.calibration import log_softmax
from lipbus.models.stages.fusion.gate import Cues, CueSettings, Gate
from lipbus.models.stages.fusion.stage import speech_roots
from lipbus.models.training.calibrating.trials import NOT_COMMANDS, Sound, Trial
from lipbus.models.training.data.takes import DOUBTFUL

WEIGHTS = np.linspace(0, 1, 11, dtype=np.float32)
HIDDEN, STEPS, BATCH = 24, 5000, 256
MOST_EPOCHS = 40
PREFERENCES: dict[Sound, float] = {"clean": 0.8}
"""What a tick pays for giving the lips all the weight, by the sound. They sharpen single ticks even
when it is clean, but their mistakes last for whole words, and they may be someone else's."""
PHONEME_PREFERENCES: dict[Sound, float] = {"clean": 4.0, "noisy": 0.6, "loud": 0.3}
"""The same for lips that are read in phonemes, which will meet words that the trials lack."""


def fit_gate(model: Model, trials: Sequence[Trial], seed: int) -> Gate | None:
    audio, video, log_priors = model.audio, model.video, model.units.log_priors
    if not (audio and video):
        return None
    cues, losses = [], []
    preferences = PHONEME_PREFERENCES if model.dictionary else PREFERENCES
    for trial in trials:
        if trial.sound in NOT_COMMANDS or len(trial.streams) < 2:
            continue
        pairs = zip(trial.posteriors("audio", audio), trial.posteriors("video", video), strict=True)
        running, ticks, sounds, lips = Cues(CueSettings()), [], [], []
        for tick, (heard, seen) in enumerate(pairs):
            if heard.log_posteriors is not None and seen.log_posteriors is not None:
                roots = speech_roots(heard.log_posteriors), speech_roots(seen.log_posteriors)
                now = running.update(heard, seen, *roots)
                if trial.labels[tick] != DOUBTFUL:
                    cues.append(now)
                    ticks.append(tick)
                    sounds.append(heard.log_posteriors)
                    lips.append(seen.log_posteriors)
        if ticks:
            around = trial.labels.take(np.array(ticks)[:, None] + [-1, 0, 1], mode="clip")
            own = _losses(np.array(sounds), np.array(lips), log_priors, around)
            losses.append(own + preferences.get(trial.sound, 0) * (1 - WEIGHTS))
    if len(cues) < BATCH:
        return None
    inputs, targets = np.array(cues), np.concatenate(losses)
    centre, spread = inputs.mean(axis=0), inputs.std(axis=0) + 0.02
    epochs = min(-(-STEPS * BATCH // len(inputs)), MOST_EPOCHS)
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


def _losses(sound: Floats, lips: Floats, log_priors: Floats, around: Ints) -> Floats:
    """Ticks by `WEIGHTS`. `around` has the units of the ticks before, at and after each."""
    # A neighbouring state does as well: the path would only shift by a tick.
    is_near = (around[:, :, None] == np.arange(len(log_priors))).any(axis=1)
    losses = np.empty((len(sound), len(WEIGHTS)), np.float32)
    for column, weight in enumerate(WEIGHTS):
        # Independent streams' evidence adds up, so the one with more weight counts in full.
        evidence = weight * sound + (1 - weight) * lips - log_priors
        fused = log_softmax(evidence / max(weight, 1 - weight) + log_priors)
        losses[:, column] = -np.log((np.exp(fused.clip(-60)) * is_near).sum(axis=1))
    return losses
