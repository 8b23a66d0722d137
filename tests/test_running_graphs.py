import json
import os
import random
import signal
import sys
import tempfile
import time
import urllib.request

import msgpack
import psutil
import pytest
import zmq
from msgspec.structs import replace
from support import (
    ROOT,
    TALKER_MODEL,
    Running,
    events,
    graph_text,
    is_alive,
    lipbus,
    playing,
    started_by,
    texts,
    wait_until,
)

from lipbus.launch import running
from lipbus.models.model_file import save_model
from lipbus.protocol.messages import End, Status

NODES = {"camera", "microphone", "features", "audio-svm", "visual-svm", "fusion", "decoder"}


@pytest.fixture
def live(tmp_path, clips, request):
    """A graph that drops frames rather than wait, as it would on devices."""
    top = f"live = true\nhang_seconds = {getattr(request, 'param', 3)}"
    (tmp_path / "graph.toml").write_text(graph_text(playing(clips, 20), top=top))
    with Running("run", tmp_path / "graph.toml", "--json") as graph:
        graph.logged("ready")
        yield graph


def test_replay_at_any_speed_gives_every_event_of_transcribe(paths, said):
    files = [*paths[:3], paths[0], "-m", TALKER_MODEL]
    expected = events("transcribe", *files)
    assert texts(expected) == [*said[:3], said[0]]
    with Running("replay", *files, "--json") as paced:
        assert events("replay", *files, "--speed", 0) == expected
        assert paced.finish() == 0
        assert [*map(json.loads, paced.take_lines())] == expected


def test_seven_processes_run_and_none_listens_on_the_network(live):
    assert set(live.nodes()) == NODES
    for pid in (live.process.pid, *live.nodes().values()):
        assert not psutil.Process(pid).net_connections("inet")


def test_each_node_killed_in_turn_is_restarted(live, said):
    for name in sorted(NODES):
        old = live.nodes()[name]
        os.kill(old, signal.SIGKILL)
        wait_until(lambda name=name, old=old: live.nodes().get(name, old) != old)
        live.take_lines()
        assert live.next_final()["text"] in said
    assert set(live.nodes()) == NODES


@pytest.mark.parametrize("live", [7], indirect=True)
def test_a_hung_node_is_restarted_and_the_other_stream_carries_on_meanwhile(live):
    """It hangs for long enough to hold a whole sentence, since none may span the loss."""
    old = live.nodes()["audio-svm"]
    os.kill(old, signal.SIGSTOP)
    wait_until(lambda: live.next_final()["audio_weight"] == 0)
    live.logged("audio-svm hung for 7 s")
    wait_until(lambda: live.next_final()["audio_weight"] > 0)
    assert not is_alive(old)


def test_ctrl_c_ends_cleanly(live):
    pids = live.nodes().values()
    os.killpg(live.process.pid, signal.SIGINT)
    assert live.finish() == 0
    assert not any(map(is_alive, pids))
    assert len(live.log) == 1


def test_nodes_do_not_outlive_a_killed_supervisor(live):
    pids = live.nodes().values()
    live.process.kill()
    wait_until(lambda: not any(map(is_alive, pids)), 3)


def test_topics_can_be_inspected_and_the_grammar_switched(live, tmp_path):
    def topic(*arguments, **options):
        return lipbus("topic", *arguments, "--pid", live.process.pid, **options)

    assert {line.split()[0] for line in topic("list").stdout.splitlines()[1:]} == NODES
    assert json.loads(topic("echo", "features", "-n", 1).stdout)["type"] in ("features", "end")
    assert float(topic("hz", "fusion", "-n", 1).stdout.split()[0]) > 0
    (tmp_path / "grammar").write_text("stop lathe")
    assert "lathe" in topic("grammar", tmp_path / "grammar", status=1).stderr
    (tmp_path / "grammar").write_text(
        "public <s> = (start | stop) (fan | pump | drill | saw) {new};"
    )
    topic("grammar", tmp_path / "grammar")
    os.kill(live.nodes()["decoder"], signal.SIGKILL)
    live.logged("restarting")
    live.take_lines()
    assert list(live.next_final()["slots"]) == ["new"]


def test_a_mute_shows_and_outlasts_new_streams_and_a_restart(live, said):
    listing = running.find_graph(live.process.pid)
    decoder = [node for node in listing.nodes if node.kind == "decoder"]
    assert "start" in running.grammars(listing)["decoder"].grammar
    lipbus("topic", "mute", "--pid", live.process.pid)
    os.kill(live.nodes()["decoder"], signal.SIGKILL)
    live.logged("restarting")
    live.take_lines()
    seen = (each[1] for each in running.watch(decoder) if each)
    assert next(message for message in seen if isinstance(message, Status)).muted
    for _ in range(2):
        next(message for message in seen if isinstance(message, End))
    assert not live.take_lines()
    lipbus("topic", "unmute", "--pid", live.process.pid)
    assert live.next_final()["text"] in said


def test_a_node_that_keeps_crashing_is_given_up_with_its_reason(tmp_path, clips):
    (tmp_path / "mine.py").write_text(
        "from lipbus.nodes.node import Node\nfrom lipbus.protocol.messages import Features\n"
        "class Bad(Node):\n    takes = (Features,)\n    def open(self, context):\n        1 / 0\n"
    )
    (tmp_path / "graph.toml").write_text(
        graph_text(playing(clips), '[nodes.bad]\nkind = "mine.py:Bad"\ninputs = "features"')
    )
    log = lipbus("run", tmp_path / "graph.toml", status=1).stderr
    assert "giving up on bad" in log
    assert "ZeroDivisionError: division by zero (mine.py, line 6)" in log


def test_a_replay_that_lost_a_node_does_not_claim_success(paths):
    with Running("replay", *paths, "-m", TALKER_MODEL, "--speed", 4, "--json") as replay:
        replay.next_final()
        os.kill(replay.nodes()["visual-svm"], signal.SIGKILL)
        assert replay.finish() == 1
        assert "words may be missing: visual-svm" in replay.log[-1]


def test_an_outside_program_feeds_the_graph_and_10000_malformed_frames_are_counted(
    tmp_path, spoken
):
    """The program here knows only docs/protocol.md: it uses nothing of lipbus."""
    text = graph_text("").replace("[nodes.camera]", "").replace('"camera", ', "")
    address = f"ipc://{tmp_path}/sound"
    (tmp_path / "graph.toml").write_text(
        text.replace(
            "microphone]",
            f'microphone]\nkind = "external"\ngives = "sound"\naddress = "{address}"',
            1,
        )
    )
    with (
        zmq.Context() as context,
        context.socket(zmq.XPUB) as socket,
        Running("run", tmp_path / "graph.toml", "--json") as graph,
    ):
        socket.xpub_nodrop, socket.rcvtimeo, socket.linger = True, 30_000, 0
        socket.bind(address)
        while socket.recv() != b"\x01ready:features":
            pass
        envelope = {"version": 1, "stream": "mine", "sequence": 0, "time_ns": 0}
        samples, noise = spoken[0][1], random.Random(0)
        good = envelope | {
            "type": "sound",
            "rate": 16000,
            "samples": ["float32", [len(samples)], samples.tobytes()],
        }
        for _ in range(2500):
            socket.send(noise.randbytes(noise.randrange(99)))
            socket.send(msgpack.packb(good)[: noise.randrange(200)])
            socket.send(msgpack.packb(envelope | {"type": "end", "version": 2}))
            socket.send(
                msgpack.packb(envelope | {"type": "picture", "pixels": ["uint8", [1, 1], b"x"]})
            )
        socket.send(msgpack.packb(good))
        assert graph.next_final()["text"] == "start fan"
        time.sleep(1)
        rows = lipbus("topic", "list", "--pid", graph.process.pid).stdout.splitlines()
        assert next(row.split() for row in rows if row.startswith("features"))[5] == "10000"
        socket.send(msgpack.packb(envelope | {"type": "close", "sequence": 1}))
        assert graph.finish() == 0
        assert 1 < len(graph.log) < 20
        assert "restarting" not in "".join(graph.log)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_graph_runs_without_fork(tmp_path, clips, said, method):
    (tmp_path / "grammar").write_text("start fan\nstart pump")
    own = f'''grammar = "grammar"
[nodes.sure]
kind = "{ROOT}/examples/own_node.py:OnlySure"
inputs = "decoder"
least = 0
'''
    (tmp_path / "graph.toml").write_text(graph_text(playing(clips[:2], 99), own))
    options = ["--json", "--monitor", "--record", tmp_path / "r.mcap"]
    with Running("run", tmp_path / "graph.toml", *options, program=started_by(method)) as graph:
        assert [graph.next_final(90)["text"] for _ in range(2)] == said[:2]
        with urllib.request.urlopen(graph.logged(r"monitor at (\S+)")[1]) as page:
            assert page.status == 200
        old = graph.nodes()["recorder"]
        os.kill(old, signal.SIGKILL)
        wait_until((tmp_path / "r-2.mcap").exists, 60)
        pids = graph.nodes().values()
        graph.process.kill()
        wait_until(lambda: not any(map(is_alive, pids)), 10)
        graph.finish()


def test_a_batch_is_spread_without_fork(paths, said):
    heard = events("transcribe", *paths[:2], "-m", TALKER_MODEL, program=started_by("spawn"))
    assert texts(heard) == said[:2]


def test_a_long_tmpdir_is_no_obstacle(tmp_path, paths, said):
    (long := tmp_path / ("t" * 100)).mkdir()
    env = os.environ | {"TMPDIR": str(long)}
    with Running("replay", *paths, "-m", TALKER_MODEL, "--json", env=env) as replay:
        assert replay.next_final()["text"] == said[0]
        assert "decoder" in lipbus("topic", "list", "--pid", replay.process.pid, env=env).stdout


def test_a_hang_up_ends_the_graph_and_leaves_no_folder(clips, tmp_path):
    (tmp_path / "graph.toml").write_text(graph_text(playing(clips, 20), top="live = true"))
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        with Running("run", tmp_path / "graph.toml", env=os.environ | {"TMPDIR": home}) as graph:
            graph.logged("ready")
            assert any(name.startswith("lipbus-") for name in os.listdir(home))
            os.killpg(graph.process.pid, signal.SIGHUP)
            assert graph.finish() == 0
        assert not any(name.startswith("lipbus-") for name in os.listdir(home))


def test_a_decoder_is_not_taken_for_hung_while_it_compiles_a_large_grammar(tmp_path, clips):
    words, noise = ["start", "stop", "fan", "pump", "drill", "saw"], random.Random(0)
    lines = [" ".join(noise.choices(words, k=12)) for _ in range(15_000)]
    (tmp_path / "grammar").write_text("\n".join(lines))
    text = graph_text(playing(clips, 20), "hang_seconds = 1", top="live = true")
    (tmp_path / "graph.toml").write_text(text)
    with Running("run", tmp_path / "graph.toml") as graph:
        graph.logged("ready")
        decoder = graph.nodes()["decoder"]
        lipbus("topic", "grammar", tmp_path / "grammar", "--pid", graph.process.pid)
        assert graph.nodes()["decoder"] == decoder


def test_a_host_with_another_model_refuses_to_join(tmp_path, clips, said, free_port):
    places = dict.fromkeys(NODES, "b") | dict.fromkeys(("camera", "microphone", "features"), "a")
    port = free_port % 10_000 + 10_000  # Below the range from which the system picks ports.
    hosts = "".join(
        f'[hosts.{name}]\naddress = "127.0.0.1"\nport = {port + 20 * number}\n'
        for number, name in enumerate("ab")
    )
    (graph := tmp_path / "graph.toml").write_text(
        graph_text(playing(clips[:1], speed=0), hosts, hosts=places)
    )
    with Running("run", graph, "--host", "a") as device:
        device.logged("waiting for")
        log = lipbus("run", graph, "--host", "b", "-m", "digits", status=1).stderr
        assert "host a has another model" in log
        assert (
            "nothing to act on"
            in lipbus("run", graph, "--host", "a", "--exec", ":", status=1).stderr
        )
        assert (
            texts(events("run", graph, "--host", "b", "--exec", "cat >done", cwd=tmp_path))
            == said[:1]
        )
        assert json.loads((tmp_path / "done").read_text())["text"] == said[0]
        assert device.finish() == 0


def test_a_live_graph_takes_up_a_replaced_model_and_passes_over_a_damaged_one(
    tmp_path, clips, model
):
    follow = (
        "import sys, pathlib; from lipbus.launch import following, graph, logs; "
        "from lipbus.console.graphs import run_graph; following.LULL_SECONDS = 0.2; "
        "logs.log_to_stderr(); path = pathlib.Path(sys.argv[1]); "
        "run_graph(*graph.read_graph('graph.toml'), as_json=True, follow=path)"
    )
    save_model(replace(model, video=None), first := tmp_path / "first.lipbus")
    text = graph_text(playing(clips[:4], 40), model=first, top="live = true")
    (tmp_path / "graph.toml").write_text(text)
    with Running("next.lipbus", program=[sys.executable, "-c", follow], cwd=tmp_path) as graph:
        assert graph.next_final()["audio_weight"] == 1
        (tmp_path / "next.lipbus").write_text("damaged")
        graph.logged("going on with the model as it was")
        save_model(model, tmp_path / "next.lipbus")
        graph.logged("listening with the new model")
        graph.take_lines()
        assert graph.next_final()["audio_weight"] < 1
        graph.process.send_signal(signal.SIGINT)
        assert graph.finish() == 0
    assert "restarting" not in "".join(graph.log)
