"""One stream's features to its SVM's decision values, in blocks of any size."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from lipbus.models.base.arrays import Flags, Floats, Ints, Stored, product
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.context import RunningMean
from lipbus.models.frontends.front_end import Block, FrontEnd
from lipbus.models.frontends.kinds import AnyFrontEnd
from lipbus.models.stages.classifier.machine import Machine


class Projection(Struct, frozen=True):
    centre: Stored
    weights: Stored
    """A matrix, or one scale a feature."""

    def __call__(self, stacked: Floats) -> Floats:
        centred = stacked - self.centre
        return product(centred, self.weights) if self.weights.ndim == 2 else centred * self.weights


class Input(Struct, frozen=True):
    front_end: AnyFrontEnd
    projection: Projection | None
    """From the context's long vector to the short one that the kernel compares."""


class StreamModel(Struct):
    inputs: list[Input]
    """One, or two whose vectors are joined for feature fusion."""
    machine: Machine
    unit_centres: Stored | None = None
    """Each unit's mean vector, which adaptation steers a new person's features towards."""
    phonemes: Machine | None = None
    """An SVM over English phoneme states, on one row of the first input, for the rejector."""

    @property
    def front_ends(self) -> list[FrontEnd]:
        return [each.front_end for each in self.inputs]


class Decided(NamedTuple):
    """Consecutive ticks. But for `present`, the arrays hold only the ticks that are present."""

    present: Flags
    decisions: Floats
    familiarity: Floats
    phonemes: Floats | None
    """Log posteriors."""


class _History:
    """The rows that one input's taps reach. It answers for ticks that are `lag` rows back."""

    def __init__(self, each: Input, lag: int) -> None:
        self._context, self._projection = each.front_end.context, each.projection
        self.front_end = each.front_end
        self._lag, self._back = lag, max(-self._context.taps[0], 0)
        self._rows = np.zeros((self._back + lag, self._context.width), np.float32)
        self._present = np.zeros(lag, bool)
        self.start_afresh()

    def start_afresh(self) -> None:
        self._mean, self._check = RunningMean(self._context), self.front_end.checker()
        self._rows[:], self._present[:] = 0, False

    def push(self, features: Floats, present: Flags) -> Flags:
        """Whether each of the ticks that it now answers for is present."""
        present = self._check(features, present)
        kept = self._rows[len(self._rows) - self._back - self._lag :]
        self._rows = np.concatenate((kept, self._context.rows(features, present, self._mean)))
        present = np.concatenate((self._present, present))
        self._present = present[len(features) :]
        return present[: len(features)]

    def rows(self, ticks: Ints) -> Floats:
        return self._rows[ticks + self._back]

    def vectors(self, ticks: Ints) -> Floats:
        stacked = self._context.stacked(self._rows, ticks + self._back)
        return self._projection(stacked) if self._projection else stacked


class Decider:
    """Answers for the ticks that are `look_ahead` before those that it is given.

    `delays` say how late each input's features are given.
    """

    def __init__(self, model: StreamModel, delays: Sequence[int]) -> None:
        self._model, inputs = model, list(zip(model.inputs, delays, strict=True))
        self.look_ahead = max(
            delay + max(each.front_end.context.taps[-1], 0) for each, delay in inputs
        )
        self._histories = [_History(each, self.look_ahead - delay) for each, delay in inputs]

    def change_face(self) -> None:
        """Forget the lips so far: those that follow are someone else's.

        The ticks that are still undecided count as missing, as the speaker may have begun in them.
        """
        for history in self._histories:
            if history.front_end.modality == "video":
                history.start_afresh()

    def push(self, inputs: Sequence[tuple[Floats, Flags]]) -> Decided:
        """Takes each input's features, and which of them are present."""
        model, histories = self._model, self._histories
        present, *others = [h.push(*each) for h, each in zip(histories, inputs, strict=True)]
        for other in others:
            present = present | other
        ticks = present.nonzero()[0]
        if not len(ticks):
            return Decided(present, np.zeros((0, len(model.machine.bias))), np.zeros(0), None)
        vectors = [history.vectors(ticks) for history in histories]
        decisions, familiarity = model.machine.decide(np.hstack(vectors) if others else vectors[0])
        phonemes = None
        if svm := model.phonemes:
            phonemes = svm.log_posteriors(svm.decisions(histories[0].rows(ticks)))
        return Decided(present, decisions, familiarity, phonemes)


def decide_clip(model: StreamModel, clip: Mapping[Modality, Block]) -> Decided:
    """Every tick of a clip, from what `FrontEnd.describe_clip` made of it."""
    decider = Decider(model, [0] * len(model.inputs))
    after = (0, decider.look_ahead)
    blocks = [clip[front_end.modality] for front_end in model.front_ends]
    decided = decider.push(
        [(np.pad(b.features, (after, (0, 0))), np.pad(b.present, after)) for b in blocks]
    )
    return decided._replace(present=decided.present[decider.look_ahead :])
