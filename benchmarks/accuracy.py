"""One model trained on train.csv, with default settings, under each hardship."""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial

import cv2
import numpy as np
from common import (
    DATA,
    GRAMMAR,
    Row,
    evaluate,
    ffmpeg,
    grid,
    heard_in,
    joined,
    lipbus,
    main,
    manifest,
    s1_model,
    sound_of,
    transcribe,
    with_sound,
    word_error,
    work,
)
from peers import noises

from lipbus.clips.manifest import Clip
from lipbus.launch.pool import spread
from lipbus.models.base.ticks import Frame
from lipbus.models.training.augmenting import noise
from lipbus.nodes.media.writer import write_clip

Change = Callable[[np.random.Generator, list[Frame]], list[Frame]]
SNRS = (-10, -5, 0, 5, 10, 20)


def moved(random: np.random.Generator, frames: list[Frame]) -> list[Frame]:
    """Up to 20 degrees of roll, half to twice the size, a shift, gamma, and light from one side."""
    matrix = cv2.getRotationMatrix2D(
        (180, 170), random.uniform(-20, 20), 2 ** random.uniform(-1, 1)
    )
    matrix[:, 2] += np.array([140, 70]) + random.uniform(-40, 40, 2)
    tones = (
        np.linspace(0, 1, 256) ** 2 ** random.uniform(-0.7, 0.7) * 255 * random.uniform(0.5, 1)
    ).astype(np.uint8)
    side = np.linspace(1, random.uniform(0.4, 1), 640, dtype=np.float32)[:: random.choice([1, -1])]
    warp = partial(cv2.warpAffine, M=matrix, dsize=(640, 480), borderMode=cv2.BORDER_REPLICATE)
    return [
        Frame(time, (warp(cv2.LUT(pixels, tones)) * side).astype(np.uint8))
        for time, pixels in frames
    ]


def frozen(_: np.random.Generator, frames: list[Frame]) -> list[Frame]:
    return [Frame(time, frames[-1].pixels) for time, _ in frames]


def resting(_: np.random.Generator, frames: list[Frame]) -> list[Frame]:
    """The clip's last third of a second, back and forth."""
    loop = frames[-8:] + frames[-2:-8:-1]
    return [Frame(frame.time_ns, loop[n % len(loop)].pixels) for n, frame in enumerate(frames)]


def covered(random: np.random.Generator, frames: list[Frame]) -> list[Frame]:
    shade = [int(random.integers(256))]
    return [
        Frame(time, cv2.ellipse(pixels.copy(), ((165, 222), (120, 75), 0), shade, -1))
        for time, pixels in frames
    ]


def _rewrite(change: Change, numbered: tuple[int, Clip]) -> Clip:
    number, clip = numbered
    path = work(change.__name__) / f"{clip.path.stem}.mkv"
    if not path.exists():
        write_clip(
            path, sound_of(clip), change(np.random.default_rng(number), list(clip.open()[1]))
        )
    return Clip(path, clip.words, clip.speaker)


def changed(change: Change, clips: Sequence[Clip]) -> list[Clip]:
    return list(spread(partial(_rewrite, change), list(enumerate(clips))))


def headline() -> list[Row]:
    options = [part for name in noises().values() for part in ("--noise", name)]
    errors = list(evaluate(s1_model(), DATA / "grid" / "dev.csv", *options).items())
    return [
        ["word error, %", "quiet", *(f"{name}, 0 dB" for name in noises())],
        *([m, *(e for (_, _, used), e in errors if used == m)] for m in ("both", "audio", "video")),
    ]


def cold_training() -> list[Row]:
    with tempfile.TemporaryDirectory() as cache:
        options = ["--grammar", GRAMMAR, "-o", work("models") / "s1.lipbus"]
        empty = os.environ | {"XDG_CACHE_HOME": cache}
        done = lipbus("train", DATA / "grid" / "train.csv", *options, env=empty)
    return [["seconds", "CPU seconds"], [round(done.seconds), round(done.cpu_seconds)]]


def snr() -> list[Row]:
    names = noises() | {"machine": "machine", "clatter": "clatter"}
    options = [part for name in names.values() for part in ("--noise", name)]
    snrs = ",".join(map(str, SNRS))
    done = lipbus(
        "eval",
        s1_model(),
        DATA / "grid" / "dev.csv",
        *options,
        "--snr",
        snrs,
        "--json",
        "--plot",
        work("plots") / "snr.png",
    )
    results = json.loads(done.output)["results"]
    by_stream = {
        m: [r["word_error"] for r in results if r["modality"] == m]
        for m in ("both", "audio", "video")
    }
    cells = [
        f"{both:.1f} / {sound:.0f}"
        for both, sound in zip(by_stream["both"][1:], by_stream["audio"][1:], strict=True)
    ]
    rows = [[name, *cells[n * len(SNRS) : (n + 1) * len(SNRS)]] for n, name in enumerate(names)]
    print("In quiet:", {stream: errors[0] for stream, errors in by_stream.items()})
    print(
        "Mean confidence and share right:",
        [(r["mean_confidence"], round(100 - r["sentence_error"], 1)) for r in results[:3]],
    )
    return [["both / sound alone", *(f"{each} dB" for each in SNRS)], *rows]


def pictures() -> list[Row]:
    model, dev = s1_model(), grid("dev")
    hiss = noise.pink(np.random.default_rng(0), 48_000) / 1000
    variants = {
        "moved and relit, lips alone": (changed(moved, dev), "video"),
        "mouth covered": (changed(covered, dev), "both"),
        "mouthed in a quiet room": (
            [with_sound(c, hiss, work("mouthed") / f"{c.path.stem}.mkv") for c in dev],
            "both",
        ),
        "first 50 clips, apart": (dev[:50], "both"),
        "first 50 clips, joined": ([joined(dev[:50], work("joined") / "50.mkv")], "both"),
    }
    rows = [
        [name, word_error(clips, transcribe(model, clips, "--modality", streams).output)]
        for name, (clips, streams) in variants.items()
    ]
    return [["condition", "word error, %"], *rows]


def rejection() -> list[Row]:
    speech = [Clip(path) for path in sorted((DATA / "other-speech").glob("*.opus"))]
    pieces = work("babble pieces")
    ffmpeg(
        "-i",
        DATA / "noise" / "babble.flac",
        "-f",
        "segment",
        "-segment_time",
        3,
        pieces / "%02d.wav",
    )
    sets = {
        "other speech": speech,
        "babble alone": [Clip(path) for path in sorted(pieces.glob("*.wav"))],
        "over a frozen face": changed(frozen, grid("dev")),
        "over a resting face": changed(resting, grid("dev")),
    }
    rows = [
        [name, len(clips), sum(map(bool, heard_in(transcribe(s1_model(), clips).output).values()))]
        for name, clips in sets.items()
    ]
    return [["not a command", "clips", "accepted"], *rows]


def weights() -> list[Row]:
    options = [
        "--noise",
        noises()["babble"],
        "--noise",
        "white",
        "--snr",
        "-10,0,10",
        "--modality",
        "both",
    ]
    clips = manifest("dev", grid("dev"))
    done = lipbus(
        "eval",
        s1_model(),
        clips,
        *options,
        "--sweep",
        "--weight",
        "auto",
        "--weight",
        "dispersion",
        "--json",
    )
    conditions: dict[str, dict[object, float]] = {}
    for each in json.loads(done.output)["results"]:
        name = each["noise"] if each["snr"] is None else f"{each['noise']}, {each['snr']:g} dB"
        conditions.setdefault(name, {})[each["weight"]] = each["word_error"]
    rows = []
    for name, errors in conditions.items():
        automatic, dispersion = errors.pop("auto"), errors.pop("dispersion")
        best = min(errors, key=lambda weight: errors[weight])
        rows.append(
            [name, f"{automatic:.1f}", f"{errors[best]:.1f} at {best}", f"{dispersion:.1f}"]
        )
    return [["word error, %", "automatic", "best fixed", "dispersion"], *rows]


if __name__ == "__main__":
    main(__doc__, cold_training, headline, snr, pictures, rejection, weights)
