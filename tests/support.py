"""What many tests share: running the command, and asking for things that may be missing."""

import json
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
FIXTURES = ROOT / "tests" / "fixtures"
TALKER_MODEL = FIXTURES / "talker-v1.lipbus"
LIPBUS = [sys.executable, "-m", "lipbus"]


def started_by(method):
    """The command, in a program that has chosen how `multiprocessing` starts processes."""
    choose = f"import multiprocessing; multiprocessing.set_start_method({method!r})"
    return [sys.executable, "-c", f"{choose}; from lipbus.cli import main; main()"]


def need(is_there, what):
    """Skips the test if something is missing. In CI nothing may be."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_programs(*names):
    for name in names:
        need(shutil.which(name), f"the program {name}")


def lipbus(*arguments, status=0, prefix=(), program=LIPBUS, **options):
    command = [*prefix, *program, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def events(*arguments, **options):
    return [
        json.loads(line) for line in lipbus(*arguments, "--json", **options).stdout.splitlines()
    ]


def finals(heard):
    return [event for event in heard if event["type"] == "final"]


def texts(heard):
    return [event["text"] for event in finals(heard)]


def ffmpeg(*arguments):
    need_programs("ffmpeg")
    subprocess.run(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], check=True)


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Running:
    """A lipbus command in the background."""

    def __init__(self, *arguments, prefix=(), program=LIPBUS, **options):
        self.process = subprocess.Popen(
            [*prefix, *program, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            **options,
        )
        self.lines, self.log = queue.Queue(), []
        self._readers = [
            threading.Thread(target=lambda: [*map(self.lines.put, self.process.stdout)]),
            threading.Thread(target=lambda: [*map(self.log.append, self.process.stderr)]),
        ]
        for reader in self._readers:
            reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.process.terminate()
            try:
                self.process.wait(10)
            except subprocess.TimeoutExpired:
                os.killpg(self.process.pid, signal.SIGKILL)
        print("".join(self.log))

    def logged(self, pattern, seconds=30):
        return wait_until(lambda: re.search(pattern, "".join(self.log)), seconds)

    def nodes(self):
        """The process id of each node that is running now."""
        children = psutil.Process(self.process.pid).children(recursive=True)
        return {child.name(): child.pid for child in children if is_alive(child.pid)}

    def next_final(self, seconds=30):
        deadline = time.monotonic() + seconds
        while True:
            event = json.loads(self.lines.get(timeout=max(deadline - time.monotonic(), 0)))
            if event["type"] == "final":
                return event

    def take_lines(self):
        return [self.lines.get() for _ in range(self.lines.qsize())]

    def finish(self, seconds=60):
        status = self.process.wait(seconds)
        for reader in self._readers:
            reader.join(10)
        assert "Traceback" not in "".join(self.log)
        return status


def graph_text(sources, extra="", model=TALKER_MODEL, hosts=None, top=""):
    """The seven nodes, with `sources` as the settings of the camera and the microphone."""
    inputs = {
        "features": ["camera", "microphone"],
        "audio-svm": ["features"],
        "visual-svm": ["features"],
        "fusion": ["audio-svm", "visual-svm"],
        "decoder": ["fusion"],
    }
    tables = dict.fromkeys(("camera", "microphone"), sources)
    tables |= {name: f"inputs = {json.dumps(topics)}" for name, topics in inputs.items()}
    placed = {name: f'host = "{host}"' for name, host in (hosts or {}).items()}
    nodes = "".join(
        f"[nodes.{name}]\n{placed.get(name, '')}\n{table}\n" for name, table in tables.items()
    )
    return f'model = "{model}"\n{top}\n{nodes}{extra}'


def playing(clips, times=1, speed=1):
    return f"files = {json.dumps([str(clip.path) for clip in clips] * times)}\nspeed = {speed}"
