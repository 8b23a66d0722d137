"""Builds the bundled `digits` and `grid` on `english`, and measures them on talkers left out."""

from collections.abc import Sequence
from pathlib import Path

from common import BABBLE, DIGITS, GRAMMAR, HERE, Row, evaluate, grid, lipbus, main, manifest, work
from msgspec.structs import replace

from lipbus.clips.manifest import Clip
from lipbus.models.model_file import load_model, save_model

BUNDLED = HERE.parent / "models" / "bundled"


def grid_clips() -> list[Clip]:
    """s1 is held to 300 sentences, so that he does not outweigh everyone else."""
    return [*grid("train")[:300], *grid("others")]


def digit_clips() -> list[Clip]:
    dev = {clip.path for clip in grid("dev")}
    cut = [clip for clip in grid("word-times") if clip.words[0] in DIGITS and clip.path not in dev]
    own = [clip for clip in cut if clip.speaker == "s1"]
    return [clip for clip in cut if clip.speaker != "s1"] + own[:100]


def _train_grid(clips: Sequence[Clip], path: Path) -> float:
    options = ["--recipe", "many-voices", "--grammar", GRAMMAR, "-o", path]
    return lipbus("train", manifest("bundle-grid", clips), *options).seconds


def digits() -> list[Row]:
    path, clips = BUNDLED / "digits.lipbus", digit_clips()
    seconds = lipbus("adapt", "english", manifest("bundle-digits", clips), "-o", path).seconds
    # It is for anyone, so it keeps the hearing that has not moved towards these talkers.
    english, model = load_model("english"), load_model(path)
    save_model(replace(model, audio=english.audio, units=english.units), path)
    path.with_suffix(".before.lipbus").unlink(missing_ok=True)
    return [["clips", "seconds", "MB"], [len(clips), round(seconds), path.stat().st_size / 1e6]]


def sentences() -> list[Row]:
    path, clips = BUNDLED / "grid.lipbus", grid_clips()
    seconds = _train_grid(clips, path)
    return [["clips", "seconds", "MB"], [len(clips), round(seconds), path.stat().st_size / 1e6]]


def unseen_grid() -> list[Row]:
    left_out, model = {"s3", "s5", "s30", "s33"}, work("models") / "grid-unseen.lipbus"
    _train_grid([clip for clip in grid_clips() if clip.speaker not in left_out], model)
    tested = manifest("left-out", [clip for clip in grid_clips() if clip.speaker in left_out])
    default, forced = (
        evaluate(model, tested, "--noise", BABBLE, *o) for o in ([], ["--no-reject"])
    )
    rows = [
        [
            noise,
            default[noise, snr, "both"],
            *(forced[noise, snr, m] for m in ("both", "audio", "video")),
        ]
        for noise, snr in (("quiet", None), (BABBLE.name, 0))
    ]
    return [["noise", "default", "--no-reject", "sound", "lips"], *rows]


if __name__ == "__main__":
    main(__doc__, digits, sentences, unseen_grid)
