"""What every front end is.

A front end owns its window, look-ahead, taps, parameters and quality check, and the model stores
it whole. To add a kind, put a file in this folder with one tagged subclass of `SoundFrontEnd` or
`LipFrontEnd`. The tag is what a recipe's `features` calls it.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from lipbus.models.base.arrays import Flags, Floats
from lipbus.models.base.ticks import SILENT_LEVEL, Modality
from lipbus.models.frontends.context import Context
from lipbus.models.frontends.timeline.mouth_track import AreaName

Side = Annotated[int, Meta(ge=2, le=42)]


class SoundSettings(Struct, frozen=True):
    """A recipe's `[sound]`."""

    features: str = "english"


class LipSettings(Struct, frozen=True):
    """A recipe's `[lips]`."""

    features: str = "motion"
    area: AreaName = "lower-face"
    width: Side = 16
    height: Side = 16
    deltas: bool = True


class Block(NamedTuple):
    """Consecutive ticks of one stream."""

    features: Floats
    """Ticks by features. The rows of missing ticks mean nothing."""
    present: Flags
    activity: Floats
    """The sound's level in decibels, or the lips' motion."""


Describer = Callable[[Floats, Flags], Block]
"""Takes one stream's windows or crops, block after block, with which of them are present."""
Checker = Callable[[Floats, Flags], Flags]
"""Takes one stream's features, block after block, and says which are present and fit to use."""


class FrontEnd(Struct, kw_only=True, frozen=True, dict=True, tag_field="kind"):
    modality: ClassVar[Modality]
    clip_block: ClassVar[int] = 1000
    """How many ticks of a whole clip are best described at once."""
    is_exact: ClassVar[bool] = False
    """Whether many blocks at once give the very same bits as one at a time."""
    shrinkage: ClassVar[float | None] = None
    """That of the discriminants under the SVM. With None the features are only standardised."""
    scene_share: ClassVar[float] = 1.0
    """How many varied ticks training needs, as a share of the recipe's `ticks`."""

    context: Context
    delay: Annotated[int, Meta(ge=0, le=30)] = 0
    """A row of features describes the tick that came this many before."""
    block: Annotated[int, Meta(ge=1, le=30)] = 1
    """A stream is described this many ticks at a time, however it arrives."""

    @classmethod
    def new(cls, settings: Any) -> Self:
        """From the recipe's `SoundSettings` or `LipSettings`, not yet `fitted`."""
        raise NotImplementedError

    @property
    def look_ahead(self) -> int:
        """How many later ticks a tick's posteriors wait for."""
        return self.delay + self.context.taps[-1]

    @property
    def input_shape(self) -> tuple[int, ...]:
        """That of one tick's window or crop."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Load whatever all its streams share, which the first of them would otherwise do."""

    def describer(self) -> Describer:
        """The state of one new stream."""
        raise NotImplementedError

    def checker(self) -> Checker:
        return lambda _, present: present

    def for_one_person(self) -> Self:
        """Before it is `fitted`: keeping what is personal, which a few takes cannot spare."""
        return self

    def fitted(self, clips: Sequence[Block]) -> Self:
        """With all that it learns from unlabelled clips."""
        return self.recentred(clips)

    def recentred(self, clips: Sequence[Block]) -> Self:
        """For the person in the clips, while its rows keep their meaning."""
        return self.with_context(typical=all_present(clips).mean(axis=0))

    def voice_changes(self) -> list[Floats]:
        """Matrices that turn one of the context's rows into that of a higher or lower voice."""
        return []

    def with_context(self, **changes: Any) -> Self:
        return replace(self, context=replace(self.context, **changes))

    def parameters(self) -> dict[str, Any]:
        """All that the features depend on."""
        fields = asdict(self) | {"kind": self.__struct_config__.tag}
        return {name: value for name, value in fields.items() if name not in ("context", "check")}

    def validate(self) -> None:
        """Raise `ValueError` if its parts do not fit together."""
        made = self.describe_clip(np.ones((1, *self.input_shape), np.float32), np.ones(1, bool))
        if made.features.shape[1] != len(self.context.typical):
            raise ValueError("its features are not of the size that its context takes")

    def describe_clip(self, inputs: Floats, present: Flags) -> Block:
        """A whole clip, with each row at the tick that it describes."""
        ticks, describe = len(inputs), self.describer()
        padding = self.delay + -(ticks + self.delay) % self.block
        if padding:
            inputs = np.concatenate((inputs, np.zeros((padding, *inputs.shape[1:]), np.float32)))
            present = np.pad(present, (0, padding))
        step = self.clip_block - self.clip_block % self.block
        parts = [slice(start, start + step) for start in range(0, len(inputs), step)]
        blocks = [describe(inputs[part], present[part]) for part in parts]
        features, _, activity = map(np.concatenate, zip(*blocks, strict=True))
        return Block(features[self.delay :][:ticks], present[:ticks], activity[:ticks])


class SoundFrontEnd(FrontEnd, kw_only=True, frozen=True):
    modality = "audio"
    scene_share = 1.5  # Sound is cheaper to vary than pictures, and meets more kinds of trouble.

    window: Annotated[int, Meta(ge=16, le=16_000)]
    """Samples at 16 kHz, centred on the tick."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.window,)

    def describe(self, windows: Floats) -> Floats:
        """Ticks by samples, as ticks by features. One with state overrides `describer` instead."""
        raise NotImplementedError

    def describer(self) -> Describer:
        return lambda windows, present: Block(
            self.describe(windows).astype(np.float16), present, levels(windows)
        )


def levels(windows: Floats) -> Floats:
    """In decibels, with 0 at full scale."""
    power = np.einsum("ij,ij->i", windows, windows) / windows.shape[1]
    decibels: Floats = 10 * np.log10(power + 10 ** (SILENT_LEVEL / 10))
    return decibels


def all_present(clips: Sequence[Block]) -> Floats:
    return np.concatenate([clip.features[clip.present] for clip in clips]).astype(np.float32)
