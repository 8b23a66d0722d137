from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lipbus.commands import options


def command(
    manifest: Annotated[Path, Argument(help="A CSV file with the columns path and text.")],
    output: options.Output,
    grammar: options.Grammar = None,
    roi: options.Roi = "face",
    recipe: Annotated[str, Option(help="A shipped recipe's name, or a recipe file.")] = "default",
    lexicon: options.Lexicon = None,
    seed: options.Seed = 0,
    ray: options.Ray = None,
) -> None:
    """Train a model from clips and their transcripts."""
    from lipbus.clips.manifest import read_manifest
    from lipbus.models.base.files import check_output
    from lipbus.models.language.grammar import Grammar
    from lipbus.models.language.lexicon import read_lexicon
    from lipbus.models.recipe import read_recipe

    clips, settings = read_manifest(manifest), read_recipe(recipe)
    inputs = [manifest, grammar, lexicon, Path(recipe), *(clip.path for clip in clips)]
    check_output(output, filter(None, inputs), "model")
    sentences = Grammar.read(grammar) if grammar else None
    pronunciations = read_lexicon(lexicon) if lexicon else None

    from lipbus.teaching.training import train_and_save

    train_and_save(clips, output, settings, roi, sentences, pronunciations, seed, ray)
