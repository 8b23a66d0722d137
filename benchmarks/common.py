"""What the benchmarks share. Each is run as `.venv/bin/python benchmarks/NAME.py`."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import av
import numpy as np

from lipbus.clips.manifest import Clip, read_manifest, write_manifest
from lipbus.evaluation.results import table
from lipbus.models.base.arrays import Floats
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.training.data.takes import waveform

HERE = Path(__file__).resolve().parent
DATA = HERE.parent.parent / "shared" / "data"
WORK = HERE.parent / "results"
GRAMMAR, BABBLE = DATA / "grid" / "grid.jsgf", DATA / "noise" / "babble.flac"
LIPBUS = [sys.executable, "-m", "lipbus"]
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]

Row = Sequence[object]


class Measured(NamedTuple):
    output: str
    seconds: float
    cpu_seconds: float
    """Of the process and all its children."""
    peak_megabytes: float
    """Of the process alone."""


def measure(*command: object, env: dict[str, str] | None = None) -> Measured:
    began = time.perf_counter()
    with (work("logs") / "last.txt").open("w+") as log:
        process = subprocess.Popen(
            [*map(str, command)], stdout=subprocess.PIPE, stderr=log, text=True, env=env
        )
        assert process.stdout is not None
        with ThreadPoolExecutor(1) as reader:
            reading, peak = reader.submit(process.stdout.read), 0.0
            while wait([reading], 0.05).not_done:
                peak = max(peak, _peak_megabytes(process.pid))
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    seconds = time.perf_counter() - began
    return Measured(reading.result(), seconds, usage.ru_utime + usage.ru_stime, peak)


def _peak_megabytes(pid: int) -> float:
    """Not `ru_maxrss`, which counts our own memory from before the child's exec."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def lipbus(*arguments: object, env: dict[str, str] | None = None) -> Measured:
    return measure(*LIPBUS, *arguments, env=env)


def work(name: str) -> Path:
    (WORK / name).mkdir(parents=True, exist_ok=True)
    return WORK / name


def grid(name: str) -> list[Clip]:
    return read_manifest(DATA / "grid" / f"{name}.csv")


def manifest(name: str, clips: Sequence[Clip]) -> Path:
    write_manifest(work("manifests") / f"{name}.csv", clips)
    return work("manifests") / f"{name}.csv"


def s1_model() -> Path:
    """Trained on train.csv with default settings, unless an earlier run left it."""
    path = work("models") / "s1.lipbus"
    if not path.exists():
        lipbus("train", DATA / "grid" / "train.csv", "--grammar", GRAMMAR, "-o", path)
    return path


def heard_in(output: str) -> dict[str, list[str]]:
    """The words of each source's finals."""
    heard = defaultdict(list)
    for event in map(json.loads, output.splitlines()):
        heard[event["source"]] += event["text"].split() * (event["type"] == "final")
    return heard


def word_error(clips: Sequence[Clip], output: str) -> float:
    heard = heard_in(output)
    errors = sum(count_errors(pair_up(clip.words, heard[str(clip.path)])) for clip in clips)
    return round(100 * errors / sum(len(clip.words) for clip in clips), 1)


def transcribe(model: object, clips: Sequence[Clip], *options: object) -> Measured:
    return lipbus("transcribe", *(clip.path for clip in clips), "-m", model, "--json", *options)


def evaluate(
    model: object, clips: Path, *options: object
) -> dict[tuple[str, float | None, str], float]:
    results = json.loads(lipbus("eval", model, clips, "--json", *options).output)["results"]
    return {(each["noise"], each["snr"], each["modality"]): each["word_error"] for each in results}


def sound_of(clip: Clip) -> Floats:
    return waveform(clip.open()[0])


def with_sound(clip: Clip, samples: Floats, path: Path, video: bool = True) -> Clip:
    """The clip's own compressed pictures, with other sound."""
    with av.open(clip.path) as source, av.open(path, "w") as target:
        video = video and bool(source.streams.video)
        pictures = target.add_stream_from_template(source.streams.video[0]) if video else None
        sound = target.add_stream("pcm_s16le", 16000, layout="mono")
        for packet in source.demux(video=0) if pictures else []:
            packet.stream = pictures
            target.mux([packet] * (packet.dts is not None))
        whole = (samples * 30000 / max(np.abs(samples).max(), 1)).astype(np.int16)
        for start in range(0, len(whole), 1024):
            block = av.AudioFrame.from_ndarray(whole[None, start : start + 1024], "s16", "mono")
            block.sample_rate, block.pts = 16000, start
            target.mux(sound.encode(block))
    return Clip(path, clip.words, clip.speaker)


def ffmpeg(*arguments: object) -> None:
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def joined(clips: Sequence[Clip], path: Path, *options: object) -> Clip:
    """The clips end to end, three seconds each."""
    if not path.exists():
        path.with_suffix(".txt").write_text(
            "".join(f"file '{c.path}'\nduration 3\n" for c in clips)
        )
        ffmpeg(
            "-f",
            "concat",
            "-safe",
            0,
            "-i",
            path.with_suffix(".txt"),
            *(options or ("-c", "copy")),
            path,
        )
    return Clip(path, tuple(word for clip in clips for word in clip.words))


def main(description: str | None, *parts: Callable[[], Sequence[Row]]) -> None:
    """Run the parts that the command line names, or all. Each returns a header and its rows."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(by_name)}")
    for name in parser.parse_args().parts or by_name:
        if name not in by_name:
            parser.error(f"there is no part {name}")
        header, *rows = by_name[name]()
        print(f"{name}\n\n{table([str(cell) for cell in header], rows)}\n", flush=True)
