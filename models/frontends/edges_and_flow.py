"""Lip features that are the flow grid's own numbers, and a check that they show a mouth."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from lipbus.models.base.arrays import Flags, Floats, Stored, storable
from lipbus.models.frontends.context import Context, RunningMean
from lipbus.models.frontends.flow import EDGES
from lipbus.models.frontends.front_end import Block, Checker, LipSettings, all_present
from lipbus.models.frontends.lip_front_end import LipFrontEnd
from lipbus.models.frontends.timeline.mouth_track import AREAS

N_COMPONENTS = 128
WHITENING = 0.2
"""0.5 would whiten fully. Faint directions hold detail, but also most of the noise."""
MOUTH_ROWS, MOUTH_COLUMN = slice(2, 6), -1
"""The grid's cells that hold the lips. Any wider, and a narrow jaw would show in them."""


class MouthCheck(Struct, frozen=True):
    """Tells a mouth, anyone's, from a hand, a mask or a damaged picture."""

    template: Stored
    """A typical mouth's edges, with zeros for the features that play no part."""
    least: float = 0.3
    """The least correlation with the template that passes."""
    doubt_ticks: int = 60
    """What failed stays in doubt this long, unless it passes by `clear_excess`."""
    clear_excess: float = 0.15

    def resemblance(self, features: Floats) -> Floats:
        used = self.template != 0
        edges = features[..., used].astype(np.float32)
        edges -= edges.sum(axis=-1, keepdims=True) / edges.shape[-1]
        size = np.sqrt(np.square(edges).sum(axis=-1)) + 1e-6
        return edges @ self.template[used] / size  # type: ignore[no-any-return]


class _Doubt:
    def __init__(self, check: MouthCheck) -> None:
        self._check, self._ticks = check, 0

    def __call__(self, features: Floats, present: Flags) -> Flags:
        check, passed = self._check, present.copy()
        excesses = check.resemblance(features) - check.least
        for tick in present.nonzero()[0]:
            if excesses[tick] < 0:
                self._ticks = check.doubt_ticks
            elif self._ticks:
                self._ticks = 0 if excesses[tick] > check.clear_excess else self._ticks - 1
            passed[tick] = self._ticks == 0
        return passed


class EdgesAndFlow(LipFrontEnd, kw_only=True, frozen=True, tag="edges-and-flow"):
    shrinkage = 0.1
    is_exact = True

    check: MouthCheck | None = None

    @classmethod
    def new(cls, settings: LipSettings) -> Self:
        taps = [-14, -11, -8, -6, -4, -3, -2, -1, 0, 1, 2, 3, 4]
        return cls(context=Context(taps, memory=45), area=AREAS[settings.area])

    def describe(self, crops: Floats, planes: Floats) -> Floats:
        return planes.reshape(len(planes), -1)

    def checker(self) -> Checker:
        return _Doubt(self.check) if self.check else super().checker()

    def fitted(self, clips: Sequence[Block]) -> Self:
        centred = self.recentred(clips)
        context = centred.context
        changes = np.concatenate(
            [context.rows(clip.features, clip.present, RunningMean(context)) for clip in clips]
        )
        spreads, directions = np.linalg.eigh(changes.T @ changes / len(changes))
        spreads = np.maximum(spreads[-N_COMPONENTS:], 0) + spreads[-1] * 1e-5 + 1e-9
        reduction = directions[:, -N_COMPONENTS:] / spreads**WHITENING
        return centred.with_context(reduction=storable(reduction))

    def recentred(self, clips: Sequence[Block]) -> Self:
        typical = all_present(clips).mean(axis=0)
        is_used = np.zeros(len(typical), bool)
        self.flow.planes(is_used)[0, EDGES, MOUTH_ROWS, MOUTH_COLUMN] = True
        template = (typical - typical[is_used].mean()) * is_used
        check = MouthCheck(template / (np.linalg.norm(template) + 1e-9))
        return replace(self.with_context(typical=typical), check=check)
