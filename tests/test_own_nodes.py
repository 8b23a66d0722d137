"""Users' nodes: slow ones that act on commands, and ones with a message type of their own."""

import json
import signal

import msgpack
import pytest
from mcap.reader import make_reader
from support import TALKER_MODEL, Running, events, graph_text, lipbus, playing, texts, wait_until

from lipbus.launch.checks import check
from lipbus.launch.graph import Graph, read_graph
from lipbus.models.base.errors import InputError

NODES = """
import time
import numpy as np
from lipbus.nodes.node import Node
from lipbus.protocol.messages import Array, Message, Picture, Words

class Saver(Node):
    def open(self, context):
        self.path = context.folder / f"{context.name}.txt"

    def save(self, text):
        with self.path.open("a") as file:
            print(text, file=file)

class Slow(Saver):
    takes = (Words,)
    seconds: float

    def handle(self, message, topic):
        if message.status == "final":
            is_first = not self.path.exists()
            self.save(message.text)
            time.sleep(self.seconds * is_first)
        return ()

class Order(Message, kw_only=True):
    verb: str
    lengths: Array

class Parser(Node):
    takes = (Words,)
    gives = Order

    def handle(self, message, topic):
        if message.status == "final":
            words = message.text.split()
            yield Order(verb=words[0], lengths=np.float32([len(word) for word in words]))

class Obeyer(Saver):
    takes = (Order,)

    def handle(self, message, topic):
        self.save(f"{message.verb} {message.lengths.sum():g}")
        return ()

class Face(Message, kw_only=True):
    pass

class Peeker(Node):
    takes = (Picture,)
    gives = Face

class Clash(Node):
    takes = (Words,)
    gives = type(Message)("Status", (Message,), {})

class Confused(Node):
    takes = Words
"""


def node(kind, inputs, more=""):
    return f'[nodes.{kind.lower()}]\nkind = "mine.py:{kind}"\ninputs = "{inputs}"\n{more}\n'


def write_graph(folder, text):
    (folder / "mine.py").write_text(NODES)
    (folder / "graph.toml").write_text(text)
    return folder / "graph.toml"


def slow_graph(folder, clips, settings):
    text = graph_text(playing(clips), node("Slow", "decoder", settings), top="live = true")
    return write_graph(folder, text)


def test_a_node_that_takes_8_s_over_a_command_gets_the_next_ones(tmp_path, clips):
    heard = texts(events("run", slow_graph(tmp_path, clips[:3], "seconds = 8")))
    assert len(heard) > 1
    assert (tmp_path / "slow.txt").read_text().splitlines() == heard


def test_commands_lost_to_a_hung_node_are_reported(tmp_path, clips):
    graph = slow_graph(tmp_path, clips[:2], "seconds = 99\nhang_seconds = 2")
    log = lipbus("run", graph, status=1).stderr
    assert "commands may have been lost: slow hung for 2 s" in log


@pytest.mark.parametrize(("seconds", "status"), [(0, 0), (99, 1)])
def test_ctrl_c_reports_a_command_that_was_still_waiting(tmp_path, clips, seconds, status):
    with Running("run", slow_graph(tmp_path, clips, f"seconds = {seconds}"), "--json") as graph:
        graph.next_final()
        graph.next_final()
        graph.process.send_signal(signal.SIGINT)
        assert graph.finish() == status
        assert ("commands may have been lost: slow" in graph.log[-1]) == bool(status)


def test_a_type_of_ones_own_crosses_the_graph_a_tap_and_a_recording(tmp_path, clips):
    own = node("Parser", "decoder") + node("Obeyer", "parser") + node("Peeker", "camera")
    graph = write_graph(tmp_path, graph_text(playing(clips[:1], 99), own))
    recording, obeyed = tmp_path / "r.mcap", tmp_path / "obeyer.txt"
    with Running("run", graph, "--record", recording, "--record-from", "features") as run:
        wait_until(obeyed.exists, 60)
        shown = lipbus("topic", "echo", "parser", "-n", 2, "--pid", run.process.pid).stdout
    (order,) = [each for each in map(json.loads, shown.splitlines()) if each["type"] == "order"]
    assert (order["verb"], order["lengths"]) == ("start", "float32[2]")
    assert set(obeyed.read_text().splitlines()) == {"start 8"}

    with recording.open("rb") as file:
        reader = make_reader(file)
        assert "peeker" not in {channel.topic for channel in reader.get_summary().channels.values()}
        frames = [msgpack.unpackb(each.data) for _, _, each in reader.iter_messages("parser")]
    orders = [frame for frame in frames if frame["type"] == "order"]
    assert orders[0]["lengths"][:2] == ["float32", [2]]
    assert f"'order': {len(orders)}" in lipbus("info", recording).stdout
    replayed = events("replay", recording, "-m", TALKER_MODEL, "--speed", 0)
    assert texts(replayed)[0] == "start fan"

    obeyed.unlink()
    player = (
        '[nodes.player]\npath = "r.mcap"\nrecorded_topic = "parser"\ngives = "order"\nspeed = 0\n'
    )
    lipbus("run", write_graph(tmp_path, player + node("Obeyer", "player")))
    assert obeyed.read_text().splitlines() == ["start 8"] * len(orders)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (node("Obeyer", "decoder"), "takes Order, but 'decoder' carries Words"),
        (node("Clash", "decoder"), "two types of message are called 'status'"),
        (node("Confused", "decoder"), "`takes` is a tuple"),
        ('[nodes.external]\ngives = "order"', "unknown message type 'order'"),
    ],
)
def test_a_mistake_with_a_type_is_found_before_anything_starts(tmp_path, own, message):
    with pytest.raises(InputError, match=message):
        check(Graph(*read_graph(write_graph(tmp_path, graph_text("", own)))))
