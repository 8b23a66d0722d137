"""The monitor's server. test_monitor_page.py has the page."""

import base64
import http.client
import json
import logging
import re
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from support import TALKER_MODEL, Running, wait_until

from lipbus.launch.running import ListedNode
from lipbus.monitor import journal
from lipbus.monitor.health import NodeHealth, restarted_node
from lipbus.monitor.journal import Journal, Notice, NoticeHandler
from lipbus.monitor.streams import Streams
from lipbus.protocol.messages import Posteriors, Status


@pytest.fixture(scope="module")
def monitored(paths):
    with Running("replay", *[paths[0]] * 200, "-m", TALKER_MODEL, "--monitor", "--json") as replay:
        url = replay.logged(r"monitor at (\S+)\n")[1]
        wait_until(lambda: state(url)["entries"])
        yield replay, url


def ask(url, body=None, **headers):
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=20)
    connection.request("GET" if body is None else "POST", parts.path, body, headers)
    response = connection.getresponse()
    return response, response.read()


def state(url):
    return json.loads(ask(url + "state")[1])


def origin(url):
    return f"http://{urlsplit(url).netloc}"


def test_only_this_machine_with_the_printed_address_can_read_it(monitored):
    replay, url = monitored
    sockets = psutil.Process(replay.nodes()["monitor"]).net_connections("inet")
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert ask(origin(url) + "/state")[0].status == 403
    assert ask(url + "state", Host="rebound.example:80")[0].status == 403
    assert ask(url + "web.py")[0].status == 404
    response = ask(url + "state", Origin="http://other.example")[0]
    assert response.getheader("Access-Control-Allow-Origin") is None


@pytest.mark.parametrize(("name", "body"), [("mute", "true"), ("grammar", '"stop saw"')])
def test_only_the_page_itself_can_steer_the_graph(monitored, name, body):
    replay, url = monitored
    refused = [
        ask(f"{origin(url)}/{name}", body, Origin=origin(url)),
        ask(url + name, body),
        ask(url + name, body, Origin="null"),
        ask(url + name, body, Origin="http://127.0.0.1:1"),
        ask(url + name, body, Origin="http://rebound.example", Host="rebound.example"),
    ]
    assert [response.status for response, _ in refused] == [403] * 5
    replay.take_lines()
    assert replay.next_final()["text"] == "start fan"


def test_a_bad_request_is_refused_with_its_cause(monitored):
    url = monitored[1]
    for body, headers, cause in [
        ('"yes"', {}, "Expected `bool`"),
        ("", {"Content-Length": str(10**9)}, "over the limit"),
    ]:
        response, answer = ask(url + "mute", body, Origin=origin(url), **headers)
        assert response.status == 400
        assert cause in json.loads(answer)["error"]


def test_a_frozen_monitor_holds_nothing_back_and_misses_no_command(monitored):
    replay, url = monitored
    before = len(state(url)["entries"])
    monitor = psutil.Process(replay.nodes()["monitor"])
    monitor.suspend()
    replay.take_lines()
    assert [replay.next_final()["text"] for _ in range(3)] == ["start fan"] * 3
    monitor.resume()
    wait_until(lambda: len(state(url)["entries"]) >= before + 3, 1.5)


def test_the_journal_stays_small_and_its_reader_misses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_FILE_BYTES", 500)
    written, read, follower = [str(n) for n in range(200)], [], Journal(tmp_path).follow()
    for text in written:
        Journal(tmp_path).write(Notice(text=text))
        read += next(follower)
    read += [entry for _ in range(3) for entry in next(follower)]
    assert [entry.text for entry in read] == written
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1500
    later = Journal(tmp_path).follow()
    kept = [entry.text for entry in next(later) + next(later)]
    assert len(kept) > 5
    assert kept == written[-len(kept) :]


def test_a_notice_hides_a_password(tmp_path):
    record = logging.makeLogRecord({"msg": "cannot open %s", "args": ("rtsp://me:secret@door/a",)})
    NoticeHandler(Journal(tmp_path)).emit(record)
    assert [entry.text for entry in next(Journal(tmp_path).follow())] == ["cannot open rtsp://door"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("door hung for 5 s; restarting it", "door"),
        ("door camera exited with 1; restarting it", "door camera"),
        ("host pi: lipbus: door was ended by signal 9; restarting it", "door"),
        ("door camera: the device is back", None),
    ],
)
def test_a_restart_is_put_down_to_the_right_node(text, name):
    assert restarted_node(Notice(text=text), ["door", "door camera"]) == name


def test_bad_frames_stay_counted_when_their_node_counts_anew():
    health = NodeHealth(ListedNode("fusion", "fusion", "fusion", "likelihoods", "", None, None))
    counts = {"rate": 30, "delay_ms": 1, "received": 9, "published": 9, "malformed": 0}
    for lost in (2, 5, 0, 1):
        health.add_status(Status(node="fusion", lost=lost, dropped=0, **counts))
    assert health.view()["faults"] == 6


@pytest.mark.parametrize(
    ("status", "state", "problem"),
    [
        ({"shed": "pictures"}, "sound only", "not reading lips for door"),
        ({"shed": "stream"}, "shed", "not listening to door"),
        ({"unread": True}, "unused", "^$"),
        ({}, "no signal", "No pictures"),
    ],
)
def test_a_node_that_rests_on_purpose_is_not_taken_for_a_dead_device(status, state, problem):
    health = NodeHealth(ListedNode("door", "camera", "door", "picture", "", None, None))
    counts = dict.fromkeys(["received", "published", "malformed", "lost", "dropped"], 0)
    health.add_status(Status(node="door", rate=0, delay_ms=0, **counts, **status))
    assert health.state == state
    assert re.search(problem, health.problem)


def test_a_phoneme_has_one_row_for_its_states():
    streams = Streams(["silence", "aa", "aa", "b", "b"])
    logs = np.log(np.float32([1e-9, 0.32, 0.32, 0.18, 0.18]))
    streams.add(Posteriors(modality="audio", log_posteriors=logs, familiarity=1, activity=0))
    [(_, shades)] = streams.view("")["series"]["audio"]
    assert streams.rows == ["silence", "aa", "b"]
    assert list(base64.b64decode(shades)) == pytest.approx([0, 0.8 * 255, 0.6 * 255], abs=1)
