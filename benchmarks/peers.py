"""lipbus and its peers on the same files, in one run: word error and whole-process CPU."""

import argparse
import sys
from collections import defaultdict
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

TIMED = ["quiet", "babble"]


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
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    model, dev = s1_model(), grid("dev")[: options.clips]
    conditions = {"quiet": dev} | {name: in_noise(dev, name) for name in noises()}
    systems = {
        "lipbus, both streams": lambda clips: transcribe(model, clips),
        "lipbus, sound only": lambda clips: transcribe(model, clips, "--modality", "audio"),
        "english": lambda clips: transcribe("english", clips, "--grammar", GRAMMAR),
        "PocketSphinx": lambda clips: peer("pocketsphinx", GRAMMAR, clips),
    }
    # The systems take turns, since a machine's speed drifts. Other work only adds to a cost.
    runs: dict[tuple[str, str], list[Measured]] = defaultdict(list)
    for name in [*conditions, *TIMED * (options.rounds - 1)]:
        for system, run in systems.items():
            runs[system, name].append(run(conditions[name]))
    rows = []
    for system in systems:
        errors = [word_error(conditions[name], runs[system, name][0].output) for name in conditions]
        seconds = [min(each.cpu_seconds for each in runs[system, name]) for name in TIMED]
        rows.append([system, *errors, *(round(each, 1) for each in seconds)])
    print(table(["word error, %", *conditions, "CPU s, quiet", "CPU s, babble"], rows))
