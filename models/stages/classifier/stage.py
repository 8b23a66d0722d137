"""The `audio-svm` and `visual-svm` stages: one `Features` a tick in, one `Posteriors` out."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from lipbus.models.base.arrays import Flags, Floats
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Features, Modality, Posteriors, nearest_tick
from lipbus.models.frontends.front_end import FrontEnd
from lipbus.models.stages.classifier.decider import Decided, Decider, StreamModel

PRESENT, MISSING = np.ones(1, bool), np.zeros(1, bool)


def posteriors_of(
    model: StreamModel,
    modality: Modality,
    decided: Decided,
    times_ns: Sequence[int],
    activity: Sequence[float],
) -> list[Posteriors]:
    logs = decided.decisions
    logs = model.machine.log_posteriors(logs) if len(logs) else logs
    phonemes = [None] * len(logs) if decided.phonemes is None else decided.phonemes
    rows = zip(logs, decided.familiarity.tolist(), phonemes, strict=True)
    made = []
    for time_ns, active, is_present in zip(times_ns, activity, decided.present, strict=True):
        log_posteriors, familiarity, heard = next(rows) if is_present else (None, 0.0, None)
        made.append(Posteriors(time_ns, modality, log_posteriors, familiarity, active, heard))
    return made


class Classifier:
    """Without a model for its stream, it reports every tick as missing."""

    def __init__(self, modality: Modality, model: StreamModel | None) -> None:
        self._modality, self._model = modality, model
        self._front_ends = model.front_ends if model else []
        self._decider = model and Decider(model, [each.delay for each in self._front_ends])
        self._look_ahead = self._decider.look_ahead if self._decider else 0
        self._reach = max((each.delay + each.context.span for each in self._front_ends), default=0)
        self._waiting: deque[Features | None] = deque([None] * self._look_ahead)
        self._last: int | None = None

    def push(self, tick: Features) -> list[Posteriors]:
        inputs = [_input(front_end, tick) for front_end in self._front_ends]
        number, made = nearest_tick(tick.time_ns), []
        if number == self._last:
            raise InputError("a tick came twice")
        if self._last is not None and number != self._last + 1:
            lost = number - self._last - 1
            made = self._skip(lost if 0 < lost < self._reach else self._reach)
        self._last = number
        return made + self._advance(tick, inputs)

    def flush(self) -> list[Posteriors]:
        return self._skip(self._look_ahead)

    def _skip(self, ticks: int) -> list[Posteriors]:
        nothing = [_input(front_end, None) for front_end in self._front_ends]
        return [made for _ in range(ticks) for made in self._advance(None, nothing)]

    def _advance(
        self, newest: Features | None, inputs: list[tuple[Floats, Flags]]
    ) -> list[Posteriors]:
        self._waiting.append(newest)
        tick, decided = self._waiting.popleft(), self._decider and self._decider.push(inputs)
        if tick is None:
            return []
        activity = tick.level if self._modality == "audio" else tick.motion
        if not (decided and self._model):
            return [Posteriors(tick.time_ns, self._modality, None, 0.0, activity)]
        return posteriors_of(self._model, self._modality, decided, [tick.time_ns], [activity])


def _input(front_end: FrontEnd, tick: Features | None) -> tuple[Floats, Flags]:
    size = len(front_end.context.typical)
    features = None if tick is None else tick.sound if front_end.modality == "audio" else tick.lips
    if features is None:
        return np.zeros((1, size), np.float16), MISSING
    if len(features) != size:
        raise InputError(f"the model takes {size} features a tick, not {len(features)}")
    return features[None], PRESENT
