"""The `audio-svm` and `visual-svm` stages: one `Features` a tick in, one `Posteriors` out."""

from collections import deque

import numpy as np
from msgspec import Struct

from lipbus.models.base.arrays import Floats, Stored
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Features, Modality, Posteriors, nearest_tick
from lipbus.models.stages.classifier.front import Front, History
from lipbus.models.stages.classifier.machine import Machine

DOUBT_TICKS, CLEAR_EXCESS = 60, 0.15
"""What failed the mouth check stays in doubt this long, unless it passes by this much."""


class MouthCheck(Struct):
    """Tells a mouth, anyone's, from a hand, a mask or a damaged picture."""

    template: Stored
    """A typical mouth's edges, with zeros for the features that play no part."""
    least: float

    def resemblance(self, features: Floats) -> Floats:
        used = self.template != 0
        edges = features[..., used].astype(np.float32)
        edges -= edges.sum(axis=-1, keepdims=True) / edges.shape[-1]
        size = np.sqrt(np.square(edges).sum(axis=-1)) + 1e-6
        return edges @ self.template[used] / size  # type: ignore[no-any-return]


class StreamModel(Struct):
    fronts: list[Front]
    """One, or two whose vectors are joined for feature fusion."""
    machine: Machine
    unit_centres: Stored
    """Each unit's mean vector, which adaptation steers a new person's features towards."""
    mouth_check: MouthCheck | None = None

    @property
    def ahead(self) -> int:
        """Ticks of look-ahead."""
        return max(front.taps[-1] for front in self.fronts)


class Classifier:
    """Without a model for its stream, it reports every tick as missing."""

    def __init__(self, modality: Modality, model: StreamModel | None) -> None:
        self._modality, self._model = modality, model
        self._fronts, self._ahead = (model.fronts, model.ahead) if model else ([], 0)
        self._histories = [History(front, self._ahead) for front in self._fronts]
        self._waiting: deque[tuple[Features | None, bool]] = deque()
        self._last: int | None = None
        self._doubt_ticks = 0

    def push(self, tick: Features) -> list[Posteriors]:
        features = [front.features_of(tick) for front in self._fronts]
        check = self._model and self._model.mouth_check
        if check and features[0] is not None:
            excess = check.resemblance(features[0]) - check.least
            if excess < 0:
                self._doubt_ticks = DOUBT_TICKS
            elif self._doubt_ticks:
                self._doubt_ticks = 0 if excess > CLEAR_EXCESS else self._doubt_ticks - 1
            if self._doubt_ticks:
                features[0] = None
        number, made = nearest_tick(tick.time_ns), []
        if self._last is not None and number != self._last + 1:
            if number == self._last:
                raise InputError("a tick came twice")
            made = self._skip(number - self._last - 1 if number > self._last else 99)
        self._last = number
        return made + self._advance(tick, features)

    def flush(self) -> list[Posteriors]:
        return self._skip(self._ahead)

    def _skip(self, ticks: int) -> list[Posteriors]:
        most = max((front.span for front in self._fronts), default=0)
        nothing: list[Floats | None] = [None] * len(self._fronts)
        return [made for _ in range(min(ticks, most)) for made in self._advance(None, nothing)]

    def _advance(self, newest: Features | None, features: list[Floats | None]) -> list[Posteriors]:
        is_present = False
        for history, row in zip(self._histories, features, strict=True):
            history.push(row)
            is_present |= row is not None
        self._waiting.append((newest, is_present))
        if len(self._waiting) <= self._ahead:
            return []
        tick, is_present = self._waiting.popleft()
        if tick is None:
            return []
        activity = tick.level if self._modality == "audio" else tick.motion
        if not is_present or self._model is None:
            return [Posteriors(tick.time_ns, self._modality, None, 0.0, activity)]
        vectors = [history.vector() for history in self._histories]
        rows = vectors[0] if len(vectors) == 1 else np.concatenate(vectors, axis=1)
        decisions, familiarity = self._model.machine.decide(rows)
        logs = self._model.machine.log_posteriors(decisions)[0]
        return [Posteriors(tick.time_ns, self._modality, logs, float(familiarity[0]), activity)]
