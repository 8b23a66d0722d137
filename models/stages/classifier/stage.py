"""The `audio-svm` and `visual-svm` stages: one `Features` a tick in, one `Posteriors` out."""

from collections.abc import Sequence
from itertools import pairwise, starmap

import numpy as np

from lipbus.models.base.arrays import STREAM_TICKS, Flags, Floats
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Features, Modality, Posteriors, nearest_tick
from lipbus.models.frontends.front_end import FrontEnd
from lipbus.models.stages.classifier.decider import Decided, Decider, StreamModel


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
        self._waiting: list[Features | None] = [None] * self._look_ahead
        self._last: int | None = None
        self._face = 0

    def push(self, tick: Features) -> list[Posteriors]:
        return self.push_all([tick])

    def push_all(self, ticks: Sequence[Features]) -> list[Posteriors]:
        """The same as pushing each, at less cost. If one is refused, none is taken."""
        filled: list[Features | None] = []
        last = self._last
        for tick in ticks:
            number = nearest_tick(tick.time_ns)
            if number == last:
                raise InputError("a tick came twice")
            if last is not None and (lost := number - last - 1):
                filled += [None] * (lost if 0 < lost < self._reach else self._reach)
            filled.append(tick)
            last = number
        inputs = [_input(front_end, filled) for front_end in self._front_ends]
        self._last = last
        return self._advance(filled, inputs)

    def flush(self) -> list[Posteriors]:
        nothing = [None] * self._look_ahead
        return self._advance(nothing, [_input(each, nothing) for each in self._front_ends])

    def _advance(
        self, newest: Sequence[Features | None], inputs: list[tuple[Floats, Flags]]
    ) -> list[Posteriors]:
        waiting = [*self._waiting, *newest]
        due, self._waiting = waiting[: len(newest)], waiting[len(newest) :]
        times = [tick.time_ns if tick else 0 for tick in due]
        is_audio = self._modality == "audio"
        activity = [(tick.level if is_audio else tick.motion) if tick else 0.0 for tick in due]
        if not (self._decider and self._model):
            pairs = zip(due, activity, strict=True)
            return [
                Posteriors(t.time_ns, self._modality, None, 0.0, each) for t, each in pairs if t
            ]
        made, changes = [], self._face_changes(newest)
        starts = sorted({*range(0, len(due), STREAM_TICKS), *changes, len(due)})
        for part in starmap(slice, pairwise(starts)):
            if part.start in changes:
                self._decider.change_face()
            decided = self._decider.push([(rows[part], has[part]) for rows, has in inputs])
            made += posteriors_of(self._model, self._modality, decided, times[part], activity[part])
        return [posteriors for posteriors, tick in zip(made, due, strict=True) if tick]

    def _face_changes(self, ticks: Sequence[Features | None]) -> list[int]:
        changes = []
        for index, tick in enumerate(ticks):
            if tick and tick.lips is not None and tick.face != self._face:
                changes.append(index)
                self._face = tick.face
        return changes


def _input(front_end: FrontEnd, ticks: Sequence[Features | None]) -> tuple[Floats, Flags]:
    size, is_audio = len(front_end.context.typical), front_end.modality == "audio"
    rows, present = np.zeros((len(ticks), size), np.float32), np.zeros(len(ticks), bool)
    for index, tick in enumerate(ticks):
        if tick and (features := tick.sound if is_audio else tick.lips) is not None:
            if len(features) != size:
                raise InputError(f"the model takes {size} features a tick, not {len(features)}")
            rows[index], present[index] = features, True
    return rows, present
