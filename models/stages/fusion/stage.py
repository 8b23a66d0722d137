"""The `fusion` stage: the weighted product rule, then Bayes' rule."""

import bisect
from collections import deque
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from lipbus.models.base.arrays import Floats
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Likelihoods, Modality, Posteriors, nearest_tick, tick_time
from lipbus.models.stages.fusion.gate import Cues, Gate, dispersion
from lipbus.models.stages.fusion.offset import MAX_LAG, LagFinder, LagSettings

Weight = Annotated[float, Meta(ge=0, le=1)] | Literal["auto", "dispersion"]
RESTART_TICKS = 300
"""A stream that steps back further than this has begun again, on another clock."""


class FusionModel(Struct, frozen=True):
    weight: Weight = "auto"
    """The sound's share, or the rule that sets it."""
    gate: Gate | None = None
    lag: LagSettings = LagSettings()


def speech_roots(log_posteriors: Floats) -> Floats:
    return np.exp(np.minimum(log_posteriors[1:], 0) / 2)


class Fuser:
    """Waits for both streams, or until one is more than `patience` ticks ahead."""

    def __init__(self, model: FusionModel, log_priors: Floats, patience: int | None) -> None:
        self._weight, self._gate = model.weight, model.gate
        self._log_priors, self._patience = log_priors, patience
        self._cues = model.gate and Cues(model.gate.cues)
        self._finder = LagFinder(len(log_priors), model.lag)
        self._reset()

    def _reset(self) -> None:
        self._audio: dict[int, Posteriors] = {}
        self._video: dict[int, Posteriors] = {}
        self._latest: dict[Modality, int] = {}
        self._pending: deque[int] = deque()
        self._fused: float = -np.inf

    def backlog(self, modality: Modality) -> int:
        """How many ticks wait for the other stream."""
        is_ahead = self._pending and self._latest.get(modality) == self._pending[-1]
        return len(self._pending) if is_ahead else 0

    def push(self, tick: Posteriors) -> list[Likelihoods]:
        if tick.log_posteriors is not None and len(tick.log_posteriors) != len(self._log_priors):
            raise InputError("the posteriors are not for this model's units")
        number, made = nearest_tick(tick.time_ns), []
        if number < self._latest.get(tick.modality, number) - RESTART_TICKS:
            made = self.flush()
        self._latest[tick.modality] = number
        if number > self._fused:
            # A tick that the other stream lost may come after later ones.
            place = bisect.bisect_left(self._pending, number)
            if place == len(self._pending) or self._pending[place] != number:
                self._pending.insert(place, number)
            if tick.log_posteriors is not None:
                (self._audio if tick.modality == "audio" else self._video)[number] = tick
        while self._pending and self._is_ready(self._pending[0]):
            made.append(self._fuse(self._pending.popleft()))
        return made

    def flush(self) -> list[Likelihoods]:
        made = [self._fuse(number) for number in self._pending]
        self._reset()
        return made

    def _is_ready(self, number: int) -> bool:
        needed = number + max(self._finder.lag, 0)
        latest = self._latest
        if len(latest) == 2 and latest["audio"] >= number and latest["video"] >= needed:
            return True
        return self._patience is not None and max(latest.values()) - needed >= self._patience

    def _fuse(self, number: int) -> Likelihoods:
        self._fused, audio = number, self._audio.pop(number, None)
        video = self._video.get(number + self._finder.lag)
        scores, streams, weight = None, None, float(video is None)
        if audio is not None and video is not None:
            assert audio.log_posteriors is not None
            assert video.log_posteriors is not None
            heard, seen = speech_roots(audio.log_posteriors), speech_roots(video.log_posteriors)
            weight = self._choose(audio, video, heard, seen)
            scores = weight * audio.log_posteriors + (1 - weight) * video.log_posteriors
            streams = np.array((audio.log_posteriors, video.log_posteriors), np.float16)
            unshifted = self._video.get(number, video)
            if unshifted is not video and unshifted.log_posteriors is not None:
                seen = speech_roots(unshifted.log_posteriors)
            self._finder.update(heard, seen)
        elif only := audio or video:
            scores, weight = only.log_posteriors, float(audio is not None)
        while self._video and (oldest := next(iter(self._video))) <= number - MAX_LAG:
            del self._video[oldest]
        if scores is not None:
            scores = scores - self._log_priors
        motion, level = (each.activity if each else None for each in (video, audio))
        phonemes = audio.phonemes if audio else None
        return Likelihoods(tick_time(number), scores, weight, motion, level, phonemes, streams)

    def _choose(self, audio: Posteriors, video: Posteriors, heard: Floats, seen: Floats) -> float:
        if self._weight == "auto":
            if not (self._gate and self._cues):
                return 0.5
            return self._gate.weight(self._cues.update(audio, video, heard, seen))
        if self._weight == "dispersion":
            assert audio.log_posteriors is not None
            assert video.log_posteriors is not None
            sound, lips = dispersion(audio.log_posteriors), dispersion(video.log_posteriors)
            return sound / (sound + lips)
        return self._weight
