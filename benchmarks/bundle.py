"""Builds the bundled models, and measures their recipes on talkers left out of training.

Needs espeak-ng, and `pip install piper-tts huggingface_hub`.
"""

import subprocess
import wave
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from common import (
    BABBLE,
    DATA,
    DIGITS,
    GRAMMAR,
    HERE,
    Row,
    evaluate,
    grid,
    lipbus,
    main,
    manifest,
    sound_of,
    with_sound,
    word_error,
    work,
)
from peers import peer

from lipbus.clips.layouts import GRID_SLOTS
from lipbus.clips.manifest import Clip, read_manifest
from lipbus.evaluation.noises import find_noise

BUNDLED = HERE.parent / "models" / "bundled"
ACCENTS = ["en-gb", "en-gb-x-rp", "en-gb-x-gbclan", "en-gb-x-gbcwmd", "en-gb-scotland", "en-us"]
VARIANTS = (
    [f"m{n}" for n in range(1, 8)] + [f"f{n}" for n in range(1, 6)] + ["klatt", "klatt2", "klatt3"]
)
PIPER = ["en_GB/cori/high", "en_US/john/medium", "en_US/ljspeech/medium"]
SPELLING = {"a": "eigh", "z": "zed"}


def _espeak(random: np.random.Generator, text: str, path: Path) -> None:
    voice = f"{random.choice(ACCENTS)}+{random.choice(VARIANTS)}"
    options = [
        "-v",
        voice,
        "-s",
        random.integers(160, 240),
        "-p",
        random.integers(25, 75),
        "-w",
        path,
    ]
    subprocess.run(["espeak-ng", *map(str, options), text], check=True)


def synthetic(name: str, texts: Sequence[tuple[str, ...]]) -> list[Clip]:
    """The texts dealt out over espeak-ng and three Piper voices."""
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    random, voices, clips = np.random.default_rng(0), {}, []
    for number, words in enumerate(texts):
        speaker = ["espeak", *PIPER][number % 4]
        path, text = (
            work(f"voices-{name}") / f"{number}.wav",
            " ".join(SPELLING.get(w, w) for w in words) + ".",
        )
        clips.append(Clip(path, words, speaker))
        if path.exists():
            continue
        if speaker == "espeak":
            _espeak(random, text, path)
            continue
        if speaker not in voices:
            file = f"en/{speaker}/{speaker.replace('/', '-')}.onnx"
            hf_hub_download("rhasspy/piper-voices", file + ".json")
            voices[speaker] = PiperVoice.load(hf_hub_download("rhasspy/piper-voices", file))
        with wave.open(str(path), "wb") as sound:
            voices[speaker].synthesize_wav(
                text, sound, SynthesisConfig(length_scale=random.uniform(0.75, 1.05))
            )
    return clips


def grid_clips() -> list[Clip]:
    """s1 is held to 300 sentences, so that he does not outweigh everyone else."""
    random = np.random.default_rng(0)
    texts = [
        tuple(str(random.choice(list(slot.values()))) for slot in GRID_SLOTS) for _ in range(300)
    ]
    return [*grid("train")[:300], *grid("others"), *synthetic("grid", texts)]


def digit_clips() -> list[Clip]:
    dev = {clip.path for clip in grid("dev")}
    cut = [clip for clip in grid("word-times") if clip.words[0] in DIGITS and clip.path not in dev]
    cut = [clip for clip in cut if clip.speaker != "s1"] + [
        clip for clip in cut if clip.speaker == "s1"
    ][:100]
    texts = [(word,) for word in DIGITS for _ in range(24)]
    return [*read_manifest(DATA / "fsdd" / "all.csv")[::2], *cut, *synthetic("digits", texts)]


def _grammar(name: str) -> Path:
    (work("models") / "digits.jsgf").write_text(
        f"#JSGF V1.0;\ngrammar digits;\npublic <digit> = ({' | '.join(DIGITS)}) {{digit}};\n"
    )
    return GRAMMAR if name == "grid" else work("models") / "digits.jsgf"


def _train(name: str, clips: Sequence[Clip], path: Path) -> float:
    options = ["--recipe", "many-voices", "--grammar", _grammar(name), "-o", path]
    return lipbus("train", manifest(f"bundle-{name}", clips), *options).seconds


def build() -> list[Row]:
    rows = []
    for name, clips in (("digits", digit_clips()), ("grid", grid_clips())):
        seconds = _train(name, clips, BUNDLED / f"{name}.lipbus")
        rows.append(
            [
                name,
                len(clips),
                round(seconds),
                round((BUNDLED / f"{name}.lipbus").stat().st_size / 1e6, 1),
            ]
        )
    return [["model", "clips", "training, s", "MB"], *rows]


def _left_out(name: str, clips: Sequence[Clip], folds: Sequence[set[str]]) -> list[Row]:
    rows = []
    for fold in folds:
        model, tested = (
            work("models") / f"{name}-without-{min(fold)}.lipbus",
            [c for c in clips if c.speaker in fold],
        )
        _train(name, [clip for clip in clips if clip.speaker not in fold], model)
        errors = evaluate(model, manifest("left-out", tested), "--noise", BABBLE, "--no-reject")
        rejecting = evaluate(
            model, manifest("left-out", tested), "--noise", BABBLE, "--modality", "both"
        )
        babble, sphinx = find_noise(str(BABBLE), tested), []
        for snr in (None, 0):
            sounds = [
                sound_of(c) if snr is None else babble.added_to(sound_of(c), snr, n)
                for n, c in enumerate(tested)
            ]
            files = [
                with_sound(c, s, work("left-out") / f"{n}.wav", False)
                for n, (c, s) in enumerate(zip(tested, sounds, strict=True))
            ]
            sphinx.append(word_error(files, peer("pocketsphinx", _grammar(name), files).output))
        for (noise, snr), theirs in zip([("quiet", None), (BABBLE.name, 0)], sphinx, strict=True):
            ours = [errors[noise, snr, stream] for stream in ("both", "audio", "video")]
            rows.append(
                [
                    " ".join(sorted(fold)),
                    len(tested),
                    noise,
                    rejecting[noise, snr, "both"],
                    *ours,
                    theirs,
                ]
            )
    return [
        ["left out", "clips", "noise", "default", "--no-reject", "sound", "lips", "PocketSphinx"],
        *rows,
    ]


def unseen_digits() -> list[Row]:
    return _left_out(
        "digits", digit_clips(), [{"jackson", "theo", "s3", "s30", "s32"}, {"nicolas", "s4"}]
    )


def unseen_grid() -> list[Row]:
    return _left_out("grid", grid_clips(), [{"s3", "s5", "s30", "s33"}, {"s4", "s32", "s34"}])


if __name__ == "__main__":
    main(__doc__, build, unseen_digits, unseen_grid)
