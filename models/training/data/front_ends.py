"""The front ends that a recipe asks for, fitted to the takes."""

from collections.abc import Sequence

from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.front_end import Block, FrontEnd
from lipbus.models.frontends.kinds import KINDS
from lipbus.models.model import Model
from lipbus.models.recipe import Recipe

MOST_FITTING_CLIPS = 700
BORROWED_TAPS = [-2, 0]
"""The encoder has used all the look-ahead, and each of its rows already holds much context."""


def new_front_ends(recipe: Recipe, pretrained: Model | None) -> dict[Modality, FrontEnd]:
    """One for each stream that the recipe uses."""
    front_ends: dict[Modality, FrontEnd] = {}
    if pretrained:
        front_ends["audio"] = pretrained.front_ends["audio"].with_context(taps=BORROWED_TAPS)
    elif recipe.sound.features != "none":
        front_ends["audio"] = KINDS[recipe.sound.features].new(recipe.sound)
    if recipe.lips.features != "none":
        front_ends["video"] = KINDS[recipe.lips.features].new(recipe.lips)
    return front_ends


def fitted(front_end: FrontEnd, clips: Sequence[Block]) -> FrontEnd:
    clips = [clip for clip in clips if clip.present.any()]
    return front_end.fitted(clips[:: len(clips) // MOST_FITTING_CLIPS + 1])
