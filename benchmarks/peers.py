"""lipbus and its peers on the same files, in one run: word error and whole-process CPU."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from common import (
    BABBLE,
    GRAMMAR,
    HERE,
    Measured,
    grid,
    manifest,
    measure,
    s1_model,
    sound_of,
    transcribe,
    with_sound,
    word_error,
    work,
)

from lipbus.clips.manifest import Clip
from lipbus.evaluation.noises import find_noise
from lipbus.evaluation.results import table


def peer(name: str, grammar: Path, clips: Sequence[Clip]) -> Measured:
    return measure(
        sys.executable, HERE / "run_peer.py", name, grammar, *(clip.path for clip in clips)
    )


def noises() -> dict[str, str]:
    return {
        "babble": str(BABBLE),
        "white": "white",
        "second talker": str(manifest("talkers", grid("others"))),
    }


def in_noise(clips: Sequence[Clip], name: str) -> list[Clip]:
    """At 0 dB, with the very noise that `lipbus eval` adds."""
    noise, folder = find_noise(noises()[name], clips), work(f"in {name}")
    return [
        with_sound(
            clip,
            noise.added_to(sound_of(clip), 0, n),
            folder / f"{clip.speaker}-{clip.path.stem}.mkv",
        )
        for n, clip in enumerate(clips)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", type=int, default=150)
    options = parser.parse_args()
    model, dev = s1_model(), grid("dev")[: options.clips]
    conditions = {"quiet": dev} | {name: in_noise(dev, name) for name in noises()}
    systems = {
        "lipbus, both streams": lambda clips: transcribe(model, clips),
        "lipbus, sound only": lambda clips: transcribe(model, clips, "--modality", "audio"),
        "english": lambda clips: transcribe("english", clips, "--grammar", GRAMMAR),
        "PocketSphinx": lambda clips: peer("pocketsphinx", GRAMMAR, clips),
    }
    rows = []
    for system, run in systems.items():
        runs = {name: run(clips) for name, clips in conditions.items()}
        errors = [word_error(conditions[name], each.output) for name, each in runs.items()]
        seconds = [round(runs[name].cpu_seconds, 1) for name in ("quiet", "babble")]
        rows.append([system, *errors, *seconds])
    print(table(["word error, %", *conditions, "CPU s, quiet", "CPU s, babble"], rows))
