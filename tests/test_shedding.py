"""A live graph that saves work, one past its capacity, and signal lost in mid-sentence."""

import json
import sys
import threading
import time
import types
from collections import Counter, defaultdict
from contextlib import closing
from itertools import takewhile

import numpy as np
import pytest
from msgspec.structs import replace
from support import (
    ROOT,
    TALKER_MODEL,
    Running,
    events,
    finals,
    graph_text,
    lipbus,
    playing,
    wait_until,
)

from lipbus.launch.kinds import STAGES
from lipbus.launch.running import find_graph, watch
from lipbus.launch.shedding import CALM_SECONDS, STEP_SECONDS, Shedder
from lipbus.models.frontends.speech_encoder import Sleep
from lipbus.models.model_file import load_model, save_model
from lipbus.models.training.data.takes import waveform
from lipbus.nodes.camera import REST_NS
from lipbus.nodes.devices import webcam
from lipbus.nodes.gaps import LOST_SIGNAL, Holes
from lipbus.nodes.media.files import Media
from lipbus.nodes.media.writer import write_clip
from lipbus.nodes.node import Context
from lipbus.nodes.vitals import Vitals
from lipbus.protocol.clocks import Clock
from lipbus.protocol.messages import End, Features, Picture, Shed, Sound

PARTS = "public <s> = (start | stop) [fan | pump | drill | saw] | fan | pump | drill | saw;"
"""Whatever is left of a sentence is a command too."""
SHED = ("shed", "replayed")
SLOWED = """
import os, time
from lipbus.launch import shedding
from lipbus.models.stages.classifier.stage import Classifier
shedding.CALM_SECONDS, push_all = 1.5, Classifier.push_all
def slowed(self, ticks):
    time.sleep(0.02 * len(ticks) * os.path.exists("slow"))
    return push_all(self, ticks)
Classifier.push_all = slowed
from lipbus.cli import main; main()
"""
"""While the file `slow` is there, each SVM can keep up with one stream, but not with two."""


def test_an_overloaded_graph_serves_whom_it_can_and_takes_the_rest_back(tmp_path, clips, said):
    rooms = "".join(
        f'[nodes.{room}-{kind}]\nkind = "{kind}"\n{playing(clips[:4], 40)}\n'
        for room in "ab"
        for kind in ("camera", "microphone")
    )
    for room in "ab":
        rooms += (
            f'[nodes.{room}]\nkind = "features"\ninputs = ["{room}-camera", "{room}-microphone"]\n'
        )
    (tmp_path / "parts").write_text(PARTS)
    (tmp_path / "graph.toml").write_text(
        f'model = "{TALKER_MODEL}"\nlive = true\n{rooms}'
        '[nodes.audio-svm]\ninputs = ["a", "b"]\n[nodes.visual-svm]\ninputs = ["a", "b"]\n'
        '[nodes.fusion]\ninputs = ["audio-svm", "visual-svm"]\n'
        '[nodes.decoder]\ninputs = "fusion"\ngrammar = "parts"\n'
    )
    (tmp_path / "slow").write_text("")
    program, heard = [sys.executable, "-c", SLOWED], []

    def hears(room, with_lips):
        heard.extend(new := finals(map(json.loads, graph.take_lines())))
        return any(e["source"] == room and (e["audio_weight"] < 1) == with_lips for e in new)

    with Running("run", "graph.toml", "--json", program=program, cwd=tmp_path) as graph:
        graph.logged("(?s)b: .*shedding its pictures.*a: .*its pictures.*b: .*shedding the stream")
        rows = lipbus("topic", "list", "--pid", graph.process.pid).stdout.splitlines()
        assert next(row for row in rows if row.startswith("a ")).endswith("pictures")
        wait_until(lambda: hears("a", with_lips=False), 60)
        (tmp_path / "slow").unlink()
        wait_until(lambda: hears("b", with_lips=True), 90)
    assert "b: there is room again; taking back its pictures" in "".join(graph.log)
    assert not any("a: " in line and "the stream" in line for line in graph.log)
    assert {final["text"] for final in heard} <= set(said[:4])


class Chain:
    """The stages' nodes, without sockets. `lose` says which messages a node never gets."""

    def __init__(self, model, folder, lose, is_live):
        (folder / "parts").write_text(PARTS)
        inputs = {
            "features": {"camera": Picture, "microphone": Sound},
            "audio-svm": ["features"],
            "visual-svm": ["features"],
            "fusion": ["audio-svm", "visual-svm"],
            "decoder": ["fusion"],
        }
        self.nodes, self.readers, self.lose, self.words = {}, defaultdict(list), lose, []
        for name, topics in inputs.items():
            node = self.nodes[name] = STAGES[name](
                **{"grammar": "parts"} if name == "decoder" else {}
            )
            live = is_live or name == "features"
            context = Context(name, topics, model, Clock(0), live, folder, folder)
            node.check(context)
            node.open(context)
            for topic in topics:
                self.readers[topic].append(name)

    def publish(self, topic, message):
        if topic == "decoder" and not isinstance(message, End):
            self.words.append(message)
        for name in self.readers[topic]:
            node, is_end = self.nodes[name], isinstance(message, End)
            if is_end or not self.lose(name, message):
                for made in list((node.end if is_end else node.handle)(message, topic)):
                    self.publish(name, made)


@pytest.fixture
def hear(model, spoken, tmp_path, monkeypatch):
    """The outcomes of one sentence, by sound alone, with a fault from one time to another."""
    samples = spoken[0][1]

    def hear(fault, start, stop):
        """With "replayed", a shed stream's features go on to a graph that is not live."""

        def lose(name, message):
            return name == fault and start <= message.time_ns / 1e9 < stop

        chain = Chain(model, tmp_path, lose, fault != "replayed")
        chain.publish("camera", End(stream="live"))
        for at in range(0, len(samples), 640):
            monkeypatch.setattr(time, "monotonic", lambda at=at: at / 16000)
            if fault in SHED and start <= at / 16000 < stop:
                chain.nodes["features"].answer(Shed(what="stream", seconds=0.01))
            piece = {"time_ns": at * 62_500, "samples": samples[at : at + 640], "rate": 16000}
            chain.publish("microphone", Sound(stream="live", **piece))
        chain.publish("microphone", End(stream="live"))
        monkeypatch.setattr(time, "monotonic", real)
        return [words for words in chain.words if words.status != "partial"]

    real = time.monotonic
    return hear


@pytest.mark.parametrize("fault", [*SHED, "features", "audio-svm", "fusion", "decoder"])
def test_what_is_left_of_a_sentence_is_no_command(hear, said, fault, monkeypatch):
    (whole,) = hear("none", 0, 0)
    assert (whole.status, whole.text) == ("final", said[0])
    joint = whole.words[1].start
    cuts = [(joint, whole.end + 0.1), (0.2, joint)] + [(joint, 99), (0, joint)] * (fault in SHED)

    def outcomes():
        return [words for cut in cuts for words in hear(fault, *cut)]

    assert {words.status for words in outcomes()} == {"rejected"}
    assert LOST_SIGNAL in {words.reason for words in outcomes()}
    monkeypatch.setattr(Holes, "any_since", lambda *_: False)
    assert {words.text for words in outcomes() if words.status == "final"} & set(said[0].split())


def test_shedding_settles_at_the_capacity_and_recovers_with_it():
    """A model of a machine: a stream's sound costs 1, its pictures 2, and excess work queues up."""
    names = [f"room-{number}" for number in range(40)]
    shedder, lag, now = Shedder(dict.fromkeys(names, True)), 0.0, 0.0

    def run(capacity, seconds):
        nonlocal lag, now
        for _ in range(round(seconds / STEP_SECONDS)):
            shed, now = shedder.shed, now + STEP_SECONDS
            load = sum({"stream": 0, "pictures": 1}.get(shed.get(name), 3) for name in names)
            lag = min(max(lag + (load / capacity - 1) * STEP_SECONDS, 0), 2)
            shedder.step(now, lag * (lag > 0.2), names * (lag > 0.2))
            assert "stream" not in shed.values() or len(shed) == len(names)
            yield load, lag

    for capacity in (80, 20):
        loads, lags = zip(*list(run(capacity, 600))[-600:], strict=True)
        assert sum(loads) / len(loads) > 0.85 * capacity
        assert max(lags) < 1
    assert shedder.shed[names[0]] == "pictures"
    assert list(run(120, 60 + 20 * CALM_SECONDS))[-1] == (120, 0)


def test_a_hiccup_or_a_hang_is_not_overload():
    vitals = Vitals()
    for now, lag in ((10, 0), (11, 1), (11.1, 0.6), (11.2, 0.3)):
        vitals.note_lag(lag, now)
        assert not vitals.standing_lag(now)
    vitals.note_lag(0.3, 11.6)
    assert vitals.standing_lag(11.6) == 0.3
    assert not vitals.standing_lag(14)


def test_a_camera_that_no_one_reads_decodes_nothing_and_resumes_in_step(paths, tmp_path):
    context = Context("camera", {}, None, Clock(0), True, tmp_path, tmp_path)
    made = STAGES["camera"](files=[str(paths[0])]).produce(context)
    assert next(made).time_ns == 0
    context.is_read = False
    assert [next(made) for _ in range(3)] == [None] * 3
    context.is_read = True
    rest = {each.time_ns: each.pixels for each in made if isinstance(each, Picture)}
    whole = Media(paths[0]).pictures()
    np.testing.assert_equal(rest, {time: pixels for time, pixels in whole if time >= 3 * REST_NS})


def test_a_stream_that_no_one_reads_is_left_and_joined_again(monkeypatch):
    calls, is_wanted = [], threading.Event()
    fake = types.SimpleNamespace(
        grab=lambda: time.sleep(0.03) or True,
        get=lambda _: time.monotonic() * 1000,
        retrieve=lambda: (True, np.full((4, 4, 3), 9, np.uint8)),
        release=lambda: calls.append("release"),
    )
    monkeypatch.setattr(webcam, "open_camera", lambda *_: calls.append("open") or fake)
    with closing(webcam.watch("rtsp://door", "", is_wanted.is_set)) as pictures:
        wait_until(lambda: next(pictures) is None and calls == ["open", "release"])
        is_wanted.set()
        assert next(filter(None, pictures)).pixels.tolist() == [[9] * 4] * 4
        assert calls == ["open", "release", "open"]


def test_a_graph_dozes_in_a_quiet_room_and_still_hears_the_next_command(tmp_path):
    english = load_model("english")
    (entry,) = english.audio.inputs
    sleepy = replace(entry, front_end=replace(entry.front_end, sleep=Sleep()))
    save_model(replace(english, audio=replace(english.audio, inputs=[sleepy])), tmp_path / "model")
    hiss = np.random.default_rng(0).normal(0, 1e-3, 16000 * 12).astype(np.float32)
    speech = waveform(Media(ROOT / "app" / "demo" / "workshop.opus").sound())[: 16000 * 6]
    hiss[16000 * 5 :][: len(speech)] += speech
    write_clip(clip := tmp_path / "room.mkv", hiss, [])
    grammar = ROOT / "app" / "demo" / "workshop.txt"
    text = graph_text(f'files = ["{clip}"]', f'grammar = "{grammar}"', "model", top="live = true")
    (tmp_path / "graph.toml").write_text(text)
    expected = finals(events("transcribe", clip, "-m", tmp_path / "model", "--grammar", grammar))
    with Running("run", tmp_path / "graph.toml", "--json") as graph:
        graph.logged("ready")
        nodes = [node for node in find_graph(graph.process.pid).nodes if node.kind == "features"]
        ticks = (seen[1] for seen in watch(nodes) if seen and isinstance(seen[1], Features))
        bursts = Counter(t.arrival_ns for t in takewhile(lambda t: t.time_ns < 5e9, ticks))
        assert graph.finish() == 0
    assert max(bursts.values()) >= 9
    assert finals(map(json.loads, graph.take_lines())) == expected != []
