"""Lips of people who were never recorded: isolated letters, with each speaker left out in turn.

`paper` takes about a minute of CPU a row. The default recipe trains seven models for each of its
parts, and takes several.
"""

import json
from string import ascii_lowercase

from common import DATA, Row, lipbus, main, manifest, work

from lipbus.clips.manifest import read_manifest
from lipbus.models.recipe import recipe_path

FOUR = "bfoy"


def error(recipe: object, letters: str, *options: str) -> str:
    clips = read_manifest(DATA / "letters" / "all.csv")
    chosen = manifest(f"letters-{letters}", [clip for clip in clips if clip.words[0] in letters])
    flags = ["--leave-one-speaker-out", "--roi", "mouth", "--modality", "video", "--each-speaker"]
    report = json.loads(lipbus("eval", recipe, chosen, *flags, "--json", *options).output)
    speakers = " ".join(f"{each['word_error']:.0f}" for each in report["speakers"])
    return f"{report['results'][0]['word_error']:.1f} ({speakers})"


def paper() -> list[Row]:
    literal = work("recipes") / "literal.toml"
    shipped = recipe_path("viseme-network").read_text()
    literal.write_text(shipped.replace('= "normalised-pixels"', '= "pixels"'))
    return [
        ["word error, % (and by speaker)", "b, f, o and y"],
        ["viseme-network", error("viseme-network", FOUR, "--isolated")],
        ["the same on plain pixels", error(literal, FOUR, "--isolated")],
    ]


def _default(letters: str, *options: str) -> list[Row]:
    header = ["word error, % (and by speaker)", f"{len(letters)} letters"]
    return [header, ["default", error("default", letters, *options)]]


def four() -> list[Row]:
    return _default(FOUR, "--isolated")


def alphabet() -> list[Row]:
    return _default(ascii_lowercase, "--isolated")


def streaming() -> list[Row]:
    """The decoder must find each letter by itself, and may reject it."""
    return _default(FOUR)


if __name__ == "__main__":
    main(__doc__, paper, four, alphabet, streaming)
