"""Teaching from a few takes: the sound first, which then labels the lips."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.threads import one_thread
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.language.grammar import Grammar
from lipbus.models.model import Model
from lipbus.models.model_file import load_bundled
from lipbus.models.recipe import PRETRAINED, SHIPPED, Recipe, read_recipe
from lipbus.models.training.aligning.offset import with_offset_removed
from lipbus.models.training.data.scarcity import FEW_TAKES
from lipbus.models.training.data.takes import Take
from lipbus.models.training.enrolling.lips import teach_lips
from lipbus.models.training.enrolling.sound import small_bank, teach_sound
from lipbus.models.training.fitting.tasks import Tasks

PLENTY_TAKES = 25
"""Of a word, by all people together."""


def has_few_takes(takes: Sequence[Take], recipe: Recipe) -> bool:
    """Whether `enrol` suits them: the default recipe, sound, and few takes a word and person."""
    counts = Counter((take.speaker, word) for take in takes for word in take.words)
    most = min(FEW_TAKES * len(counts), PLENTY_TAKES * len({word for _, word in counts}))
    default = read_recipe(SHIPPED / "default.toml")
    is_default = recipe == replace(
        default, name=recipe.name, weight=recipe.weight, lips=recipe.lips
    )
    return is_default and all(take.has("audio") for take in takes) and counts.total() < most


def enrol(
    takes: Sequence[Take],
    recipe: Recipe,
    roi: Roi,
    grammar: Grammar,
    seed: int = 0,
    progress: Callable[[str], None] = lambda _: None,
) -> Model:
    """Every take must have sound. The same takes and seed give the same model."""
    takes, lag = with_offset_removed(takes, roi)
    english = replace(load_bundled(PRETRAINED), recipe=recipe, roi=roi, grammar=grammar.source)
    random = np.random.default_rng(seed)
    bank = small_bank(random, takes)
    with one_thread():
        model, labels = teach_sound(takes, english, bank, random, progress)
        fusion = replace(
            model.fusion, weight=recipe.weight, lag=replace(model.fusion.lag, start=lag)
        )
        model = replace(model, fusion=fusion, report=replace(model.report, seed=seed))
        seen = [number for number, take in enumerate(takes) if take.has("video")]
        if not seen or "video" not in recipe.modalities:
            return model
        takes, labels = [takes[n] for n in seen], [labels[n] for n in seen]
        return teach_lips(
            model, takes, labels, bank, random, partial(Tasks(progress, 1).step, "video")
        )
