"""Lip features that carry over from one person to another: how the mouth moves, more than its look.

They are the flow grid's numbers, with what is personal taken out as the stream goes: the mouth's
look by a running mean that starts from its first picture, and its range of motion by dividing each
tick's flow, and then all the ticks around one, by their own size.
"""

from collections.abc import Sequence
from typing import Annotated, Self

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from lipbus.models.base.arrays import Floats, storable
from lipbus.models.frontends.context import TRUSTED_TICKS, RunningMean
from lipbus.models.frontends.edges_and_flow import WHITENING, EdgesAndFlow
from lipbus.models.frontends.flow import EDGES, FLOW
from lipbus.models.frontends.front_end import Block, LipSettings, all_present
from lipbus.models.frontends.scaled_context import ScaledContext, mean_squares

N_COMPONENTS = 48
"""Of the flow, and as many of the edges."""
STILL = 0.7
"""The context's floor, where the root mean square over all training clips is 1."""
CHECK_PERCENTILE, CHECK_MARGIN = 10, 0.45
"""The mouth check passes whatever is within this margin of that percentile of the clips."""


class Motion(EdgesAndFlow, kw_only=True, frozen=True, tag="motion"):
    shrinkage = 0.25  # A few people say little about how others will differ.

    context: ScaledContext
    compression: Annotated[float, Meta(ge=0, le=1)] = 0.7
    """A tick's flow is divided by this power of its root mean square."""
    slow_flow: Annotated[float, Meta(gt=0)] = 0.06
    """Flow below about this, which is mostly noise, is not raised further."""
    edge_weight: float = 0.5
    """Against the flow. Edges help with people who were recorded, and mislead with others."""

    @classmethod
    def new(cls, settings: LipSettings) -> Self:
        plain = EdgesAndFlow.new(settings)
        return cls(context=ScaledContext.of(plain.context, STILL), area=plain.area)

    def for_one_person(self) -> Self:
        """Their edges count in full, and the running mean starts from their own look."""
        return replace(self.with_context(trusted_ticks=TRUSTED_TICKS), edge_weight=1.0)

    def describe(self, crops: Floats, planes: Floats) -> Floats:
        planes = planes.copy()
        power = mean_squares(planes[:, FLOW].reshape(len(planes), -1)) + self.slow_flow**2
        planes[:, FLOW] /= (power ** (self.compression / 2))[:, None, None, None]
        return super().describe(crops, planes)

    def fitted(self, clips: Sequence[Block]) -> Self:
        """Flow and edges get components apart, or the edges' many numbers would crowd it out."""
        centred = self.recentred(clips)
        context = centred.context
        changes = np.concatenate(
            [context.rows(clip.features, clip.present, RunningMean(context)) for clip in clips]
        )
        parts = []
        for planes, weight in (FLOW, 1), (EDGES, self.edge_weight):
            own = np.zeros(changes.shape[1], bool)
            self.flow.planes(own)[0, planes] = True
            parts.append(np.zeros((changes.shape[1], N_COMPONENTS)))
            parts[-1][own] = weight * _components(changes[:, own])
        reduction = np.hstack(parts) / np.sqrt((1 + self.edge_weight**2) / 2)
        return centred.with_context(reduction=storable(reduction))

    def recentred(self, clips: Sequence[Block]) -> Self:
        """Mouths that no tracker placed fit one template loosely, so their check is laxer."""
        centred = super().recentred(clips)
        assert centred.check is not None
        low = np.percentile(centred.check.resemblance(all_present(clips)), CHECK_PERCENTILE)
        least = min(centred.check.least, float(low) - CHECK_MARGIN)
        return replace(centred, check=replace(centred.check, least=least))


def _components(changes: Floats) -> Floats:
    """Features by partly whitened principal components, whose mean square is 1."""
    spreads, directions = np.linalg.eigh(changes.T @ changes / len(changes))
    spreads = np.maximum(spreads[-N_COMPONENTS:], 0) + spreads[-1] * 1e-5 + 1e-9
    size = np.sqrt(np.mean(spreads ** (1 - 2 * WHITENING)))
    components: Floats = directions[:, -N_COMPONENTS:] / spreads**WHITENING / size
    return components
