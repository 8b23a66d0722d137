"""The graph's cost and delay in real time, and how it bears faults, load and long streams."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from common import DATA, GRAMMAR, LIPBUS, Row, ffmpeg, grid, joined, lipbus, main, transcribe, work

from lipbus.clips.manifest import Clip, read_manifest
from lipbus.launch.running import find_graph, switch_grammar, watch
from lipbus.protocol.messages import Likelihoods, Sound, Status, Words

SHARED = """
[nodes.audio-svm]
inputs = {rooms}
[nodes.visual-svm]
inputs = {rooms}
[nodes.fusion]
inputs = ["audio-svm", "visual-svm"]
[nodes.decoder]
inputs = ["fusion"]
grammar = "{grammar}"
"""
ROOM = """
[nodes.microphone-{n}]
kind = "microphone"
files = {files}
[nodes.room-{n}]
kind = "features"
"""
CAMERA = """inputs = ["camera-{n}", "microphone-{n}"]
[nodes.camera-{n}]
kind = "camera"
files = {files}
"""
SHED = ("its pictures", "the stream")
CROWD = ["model", "streams", "cores", "PSS, MB", "right finals", "wrong finals"]
CROWD += ["shed pictures", "shed streams", "launch, s"]
MODELS = ("english", "grid")
"""The default, which reads no lips and so has no camera, and one that does."""
SENTENCES = 8
SECONDS = 10
ENCODING = ["-preset", "veryfast", "-pix_fmt", "yuv420p", "-c:a", "flac"]


def talking(size: str = "640:480", rate: int = 30, sentences: int = SENTENCES) -> Clip:
    path = work("joined") / f"{size.replace(':', 'x')}-{rate}-{sentences}.mkv"
    return joined(
        grid("dev")[:sentences], path, "-vf", f"scale={size},setsar=1,fps={rate}", *ENCODING
    )


def quiet_room(has_face: bool) -> Clip:
    """One picture with a sensor's noise, and a room's faint hiss. Without the face, the wall."""
    path = work("joined") / f"quiet-{'face' if has_face else 'wall'}.mkv"
    if not path.exists():
        crop = "" if has_face else "crop=60:60:0:0,"
        still = f"{crop}scale=640:480,setsar=1,loop=-1:1,fps=30,noise=alls=6:allf=t"
        hiss = ["-f", "lavfi", "-i", "anoisesrc=r=16000:c=pink:a=0.005:s=1"]
        streams = ["-map", "0:v", "-map", "1:a", "-vf", still, "-t", 3 * SENTENCES]
        ffmpeg("-i", grid("dev")[0].path, *hiss, *streams, *ENCODING, path)
    return Clip(path, ())


def rooms(model: str, clip: Clip, count: int = 1, times: int = 1) -> Path:
    names = json.dumps([f"room-{n}" for n in range(count)])
    files = json.dumps([str(clip.path)] * times)
    room = ROOM + (CAMERA if model != "english" else 'inputs = "microphone-{n}"\n')
    pairs = "".join(room.format(n=n, files=files) for n in range(count))
    path = work("graphs") / f"{count}.toml"
    shared = SHARED.format(rooms=names, grammar=GRAMMAR)
    path.write_text(f'model = "{model}"\nlive = true\n{pairs}{shared}')
    return path


@contextmanager
def launched(*arguments: object) -> Iterator[tuple[psutil.Process, float]]:
    """The supervisor, and the seconds that it took to be ready."""
    began, log = time.perf_counter(), work("logs") / "graph.txt"
    with log.open("w") as errors, (work("logs") / "words.txt").open("w") as words:
        process = subprocess.Popen([*LIPBUS, *map(str, arguments)], stdout=words, stderr=errors)
    try:
        while "ready" not in log.read_text():
            if process.poll() is not None:
                sys.exit(log.read_text())
            time.sleep(0.01)
        yield psutil.Process(process.pid), time.perf_counter() - began
    finally:
        process.terminate()
        process.wait()


def family(supervisor: psutil.Process) -> list[psutil.Process]:
    return [supervisor, *supervisor.children()]


def megabytes(processes: Sequence[psutil.Process]) -> int:
    return round(sum(each.memory_full_info().pss for each in processes) / 1e6)


def cpu_seconds(processes: Sequence[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def _cost(supervisor: psutil.Process) -> Row:
    """Cores and memory, with no onlooker."""
    time.sleep(2)
    processes = family(supervisor)
    before, began = [cpu_seconds([each]) for each in processes], time.monotonic()
    time.sleep(SECONDS)
    seconds = time.monotonic() - began
    shares = [(cpu_seconds([p]) - was) / seconds for p, was in zip(processes, before, strict=True)]
    parts = (f"{p.name()} {1000 * share:.0f}" for p, share in zip(processes, shares, strict=True))
    return [f"{sum(shares):.3f}", megabytes(processes), ", ".join(parts)]


def _costs(cases: dict[str, tuple[str, Clip]]) -> list[Row]:
    rows: list[Row] = [["", "cores", "PSS, MB", "by process, ms a second"]]
    for name, case in cases.items():
        with launched("run", rooms(*case)) as (supervisor, _):
            rows.append([name, *_cost(supervisor)])
    return rows


def speaking() -> list[Row]:
    return _costs({model: (model, talking()) for model in MODELS})


def quiet() -> list[Row]:
    face, wall = quiet_room(has_face=True), quiet_room(has_face=False)
    cases = {"grid, a still face": ("grid", face), "grid, no face": ("grid", wall)}
    return _costs({"english": ("english", face)} | cases)


def large_pictures() -> list[Row]:
    return _costs({"grid, 1080p at 60 fps": ("grid", talking("1920:1080", 60, 5))})


def delay() -> list[Row]:
    """From the arrival of the frame that completes a tick, to an onlooker beside the decoder."""
    rows: list[Row] = [["ms: median / 99%", "to the decoder", "to its words", "speech to final"]]
    for model in MODELS:
        ticks, words, finals, origins = [], [], [], []
        with launched("run", rooms(model, talking())) as (supervisor, _):
            time.sleep(2)
            nodes, began = find_graph(supervisor.pid).nodes, time.monotonic()
            for seen in watch([n for n in nodes if n.kind in ("microphone", "fusion", "decoder")]):
                now_ns = time.monotonic_ns()
                match seen and seen[1]:
                    case Sound() as sound:
                        end_ns = sound.time_ns + len(sound.samples) * 10**9 // sound.rate
                        origins.append(sound.arrival_ns - end_ns)
                    case Likelihoods() as tick:
                        ticks.append(now_ns - tick.arrival_ns)
                    case Words() as heard:
                        words.append(now_ns - heard.arrival_ns)
                        if heard.status == "final":
                            finals.append(now_ns - heard.time_ns - min(origins))
                if time.monotonic() > began + 2 * SECONDS:
                    break
        spreads = (np.percentile(each or [np.nan], [50, 99]) for each in (ticks, words, finals))
        rows.append([model, *("{:.1f} / {:.1f}".format(*each / 1e6) for each in spreads)])
    return rows


def _crowd(model: str, count: int) -> Row:
    """Every room says the same, so each should give the finals that `transcribe` does."""
    clip = talking()
    alone = lipbus("transcribe", clip.path, "-m", model, "--grammar", GRAMMAR, "--json").output
    expected = _finals(alone)
    with launched("run", rooms(model, clip, count), "--json") as (supervisor, launch):
        cores, memory, _ = _cost(supervisor)
        supervisor.wait()
    heard = _finals((work("logs") / "words.txt").read_text())
    known = {*expected, *(" ".join(each.words) for each in grid("dev")[:SENTENCES])}
    log = (work("logs") / "graph.txt").read_text()
    finals = f"{sum(each in known for each in heard)} of {count * len(expected)}"
    wrong = sum(each not in known for each in heard)
    shed = (len(set(re.findall(rf"(room-\d+): .*shedding {what}", log))) for what in SHED)
    return [model, count, cores, memory, finals, wrong, *shed, f"{launch:.1f}"]


def _finals(output: str) -> list[str]:
    events = map(json.loads, output.splitlines())
    return [event["text"] for event in events if event["type"] == "final"]


def streams() -> list[Row]:
    return [CROWD, *(_crowd("grid", count) for count in (8, 12))]


def streams_by_sound() -> list[Row]:
    return [CROWD, _crowd("english", 12)]


def overload() -> list[Row]:
    return [CROWD, _crowd("grid", 32)]


def switching() -> list[Row]:
    """To 1,000 phrases of three to five words, drawn from the words of some books."""
    random = np.random.default_rng(0)
    words = sorted({w for clip in read_manifest(DATA / "speech" / "talk.csv") for w in clip.words})
    phrases = [" ".join(random.choice(words, random.integers(3, 6))) for _ in range(1000)]
    with launched("run", rooms("english", talking())) as (supervisor, _):
        time.sleep(2)
        listing, began = find_graph(supervisor.pid), time.monotonic()
        switch_grammar(listing, "\n".join(phrases))
        seconds, statuses = time.monotonic() - began, {}
        cores = _cost(supervisor)[0]
        for seen in watch(listing.nodes, statuses_only=[n.carries for n in listing.nodes]):
            if seen and isinstance(seen[1], Status):
                statuses[seen[0].name] = seen[1].dropped + seen[1].lost
            if len(statuses) == len(listing.nodes):
                break
    header = ["phrases", "seconds", "frames dropped", "cores afterwards"]
    return [header, [len(phrases), f"{seconds:.2f}", sum(statuses.values()), cores]]


def recovery() -> list[Row]:
    """Until the decoder has words again that the new process had a part in. Pauses count too."""
    rows = []
    with launched("run", rooms("grid", talking(), times=9)) as (supervisor, _):
        nodes = find_graph(supervisor.pid).nodes
        for node in nodes:
            time.sleep(2)
            victim = next(each for each in supervisor.children() if each.name() == node.name)
            os.kill(victim.pid, signal.SIGKILL)
            began, is_back = time.monotonic(), False
            for seen in filter(
                None, watch([each for each in nodes if each is node or each.kind == "decoder"])
            ):
                is_back |= seen[0] is node and not isinstance(seen[1], Status)
                if is_back and isinstance(seen[1], Words):
                    break
            rows.append([node.kind, f"{time.monotonic() - began:.1f}"])
    return [["killed", "words again after, s"], *rows]


def repeats() -> list[Row]:
    """Four replays at a time keep every core busy."""
    clips = grid("dev")[:2]
    command = [
        *LIPBUS,
        "replay",
        *(c.path for c in clips),
        "-m",
        "grid",
        "--speed",
        "0",
        "--json",
    ]
    expected = transcribe("grid", clips).output
    with ThreadPoolExecutor(4) as pool:
        runs = list(
            pool.map(lambda _: subprocess.run(command, capture_output=True, text=True), range(100))
        )
    same = sum(run.returncode == 0 and run.stdout == expected for run in runs)
    faults = sum(len(run.stderr.splitlines()) > 1 for run in runs)
    return [
        ["replays", "with every event of transcribe", "with a gap or a warning"],
        [100, same, faults],
    ]


def endurance() -> list[Row]:
    """Two hours in one file, flat out."""
    clip, samples = joined(grid("dev") * 16, work("joined") / "two-hours.mkv"), []
    with launched("replay", clip.path, "-m", "grid", "--speed", 0) as (supervisor, _):
        began, processes = time.monotonic(), family(supervisor)
        while True:
            time.sleep(2)
            memory = megabytes(processes) if len(family(supervisor)) == len(processes) else 0
            if not memory:
                break
            samples.append(memory)
    tenths = [int(part.max()) for part in np.array_split(np.array(samples), 10)]
    finals = (work("logs") / "words.txt").read_text().count("  (")
    return [
        ["seconds", "finals, of 2,400", "most PSS in each tenth, MB"],
        [round(time.monotonic() - began), finals, " ".join(map(str, tenths))],
    ]


if __name__ == "__main__":
    in_real_time = [speaking, quiet, large_pictures, delay, streams, streams_by_sound, overload]
    main(__doc__, *in_real_time, switching, recovery, repeats, endurance)
