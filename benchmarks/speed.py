"""Each way in, on small inputs and on large ones."""

import os
import tempfile
import time

import numpy as np
from common import (
    GRAMMAR,
    Measured,
    Row,
    grid,
    joined,
    lipbus,
    main,
    manifest,
    s1_model,
    sound_of,
    transcribe,
    work,
)

import lipbus as api
from lipbus.clips.layouts import GRID_SLOTS
from lipbus.clips.manifest import Clip

HEADER = ["seconds", "CPU seconds", "peak MB"]


def figures(name: str, run: Measured) -> Row:
    return [name, f"{run.seconds:.2f}", f"{run.cpu_seconds:.2f}", round(run.peak_megabytes)]


def training() -> list[Row]:
    """With a cold cache. The larger model is the one that the other benchmarks use."""
    rows = []
    for clips, name, options in (
        (grid("train")[:65], "tenth", []),
        (grid("train"), "s1", ["--grammar", GRAMMAR]),
    ):
        with tempfile.TemporaryDirectory() as cache:
            output, env = work("models") / f"{name}.lipbus", os.environ | {"XDG_CACHE_HOME": cache}
            run = lipbus("train", manifest(name, clips), *options, "-o", output, env=env)
        rows.append(figures(f"{len(clips)} clips", run))
    return [["train", *HEADER], *rows]


def commands() -> list[Row]:
    model, dev = s1_model(), grid("dev")
    sharp = ["-vf", "scale=1350:1080,pad=1920:1080:285:0,fps=60", "-preset", "veryfast"]
    inputs = {
        "one clip": dev[:1],
        "30 s of 1080p at 60 fps": [joined(dev[:10], work("joined") / "1080p.mp4", *sharp)],
        "100 files": dev[:100],
        "1,000 files": (dev * 7)[:1000],
        "one minute": [joined(dev[:20], work("joined") / "minute.mkv")],
        "one hour": [joined(dev * 8, work("joined") / "hour.mkv")],
    }
    rows = [figures("--help", min((lipbus("--help") for _ in range(5)), key=lambda r: r.seconds))]
    rows += [
        figures(f"transcribe, {name}", transcribe(model, clips)) for name, clips in inputs.items()
    ]
    for name in list(inputs)[:3]:
        paths = [clip.path for clip in inputs[name]]
        rows.append(figures(f"replay, {name}", lipbus("replay", *paths, "-m", model, "--speed", 0)))
    return [["command", *HEADER], *rows]


def grammars() -> list[Row]:
    """Phrase lists are drawn at random from GRID's sentences, and hold those that are said."""
    clips, random = grid("dev")[:50], np.random.default_rng(0)
    clip = joined(clips, work("joined") / "50.mkv")
    files = {"GRID's": GRAMMAR}
    for count in (1000, 10_000):
        phrases = {" ".join(each.words) for each in clips}
        while len(phrases) < count:
            phrases.add(" ".join(random.choice(list(slot.values())) for slot in GRID_SLOTS))
        files[f"{count:,} phrases"] = work("grammars") / f"{count}.txt"
        files[f"{count:,} phrases"].write_text("\n".join(sorted(phrases)))
    rows = [
        figures(name, transcribe(s1_model(), [clip], "--modality", "audio", "--grammar", file))
        for name, file in files.items()
    ]
    return [["150 s of sound", *HEADER], *rows]


def _feeding(recognizer: api.Recognizer, clip: Clip, video: bool) -> float:
    """CPU seconds, with decoding the file counted in as it is for `recognize`."""
    began = time.process_time()
    samples, frames, stream = sound_of(clip), clip.open()[1], recognizer.stream()
    for block, start in enumerate(range(0, len(samples), 160)):
        stream.feed_sound(samples[start : start + 160], 16000)
        if video and block % 4 == 0 and (frame := next(frames, None)):
            stream.feed_picture(frame.pixels, frame.time_ns / 1e9)
    stream.finish()
    return time.process_time() - began


def python_api() -> list[Row]:
    clip, rows = joined(grid("dev")[:50], work("joined") / "50.mkv"), []

    for modality in ("both", "audio"):
        recognizer, began = api.load(s1_model(), modality=modality), time.process_time()
        recognizer.recognize(clip.path)
        whole = time.process_time() - began
        fed = _feeding(recognizer, clip, modality == "both")
        command = transcribe(s1_model(), [clip], "--modality", modality).cpu_seconds
        rows.append([modality, *(f"{each:.2f}" for each in (fed, whole, command))])
    return [["CPU seconds for 150 s", "fed 10 ms at a time", "recognize", "transcribe"], *rows]


if __name__ == "__main__":
    main(__doc__, training, commands, grammars, python_api)
