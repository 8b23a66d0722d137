"""From a manifest's clips to a model file, for `train` and `enroll`."""

import logging
from collections.abc import Sequence
from pathlib import Path

from lipbus.clips.manifest import Clip
from lipbus.clips.takes import load_takes
from lipbus.console.summary import expectations
from lipbus.models.base.threads import cores
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.model import Model
from lipbus.models.model_file import save_model
from lipbus.models.recipe import Recipe
from lipbus.models.training.aligning.labels import pronunciations
from lipbus.models.training.train import train

log = logging.getLogger("lipbus")


def train_and_save(
    clips: Sequence[Clip],
    output: Path,
    recipe: Recipe,
    roi: Roi = "face",
    grammar: Grammar | None = None,
    lexicon: Lexicon | None = None,
    seed: int = 0,
    ray: str | None = None,
) -> Model:
    said = {word for clip in clips for word in clip.words}
    pronunciations(said, grammar.words if grammar else said, lexicon)
    takes = load_takes(clips, roi, recipe.area, ray)
    model = train(takes, recipe, roi, grammar, lexicon, seed, cores(), log.info)
    save_model(model, output)
    print(f"Wrote {output}", *expectations(model.report), sep="\n")
    return model
