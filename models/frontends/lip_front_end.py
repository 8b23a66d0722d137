"""What the front ends of the lips share: a normalised crop, and how much it moves."""

import numpy as np

from lipbus.models.base.arrays import Flags, Floats
from lipbus.models.frontends.flow import FlowGrid, motion
from lipbus.models.frontends.front_end import Block, Describer, FrontEnd
from lipbus.models.frontends.timeline.mouth_track import Area


class LipFrontEnd(FrontEnd, kw_only=True, frozen=True):
    modality = "video"
    clip_block = 12  # More would not stay inside the processor's cache.

    area: Area
    flow: FlowGrid = FlowGrid()

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.area.size, self.area.size)

    def describe(self, crops: Floats, planes: Floats) -> Floats:
        """Normalised crops and what `flow` made of them, as ticks by features."""
        raise NotImplementedError

    def describer(self) -> Describer:
        return _LipDescriber(self)

    def normalised(self, crops: Floats) -> Floats:
        """Each crop less its margin, at zero mean and unit contrast."""
        inside = slice(self.area.margin, self.area.size - self.area.margin)
        inner = crops[:, inside, inside]
        flat = inner.reshape(len(inner), -1)
        flat = flat - flat.sum(axis=1, keepdims=True) / flat.shape[1]
        contrast = np.sqrt(np.einsum("ij,ij->i", flat, flat) / flat.shape[1]) + 1
        scaled: Floats = (flat / contrast[:, None]).reshape(inner.shape)
        return scaled


class _LipDescriber:
    """A mouth comes back from a gap as if it had been still."""

    def __init__(self, front_end: LipFrontEnd) -> None:
        self._front_end = front_end
        self._last: Floats | None = None
        self._still: tuple[Floats, Block] | None = None
        """A crop that has come twice running, as a sleeping face's does, and what it gave."""

    def __call__(self, crops: Floats, present: Flags) -> Block:
        step = self._front_end.clip_block
        if len(crops) > step:
            parts = (slice(start, start + step) for start in range(0, len(crops), step))
            blocks = [self(crops[part], present[part]) for part in parts]
            return Block(*map(np.concatenate, zip(*blocks, strict=True)))
        if self._still and present.all() and (crops == self._still[0]).all():
            features, _, activity = self._still[1]
            last = [-1] * len(crops)
            return Block(features[last], present, activity[last])
        made = self._describe(crops, present)
        is_still = len(crops) > 1 and present[-2:].all() and np.array_equal(*crops[-2:])
        self._still = (crops[-1], made) if is_still else None
        return made

    def _describe(self, crops: Floats, present: Flags) -> Block:
        now = self._front_end.normalised(crops)
        before = now[:1] if self._last is None else self._last
        if len(now) > 1:
            before = np.concatenate((before, np.where(present[:-1, None, None], now[:-1], now[1:])))
        self._last = now[-1:] if present[-1] else None
        planes = self._front_end.flow(now, before)
        features = self._front_end.describe(now, planes)
        return Block(features.astype(np.float16), present, motion(planes))
