"""Actions against a real shell, a real Mosquitto and a web server."""

import base64
import json
import logging
import os
import signal
import sys
import time
from contextlib import contextmanager

import psutil
import pytest
from servers import LOGIN, PASSWORD, USER, Broker, WebServer, certificate
from support import (
    TALKER_MODEL,
    Running,
    events,
    finals,
    graph_text,
    is_alive,
    lipbus,
    playing,
    texts,
    wait_until,
)

from lipbus.models.base.errors import InputError
from lipbus.nodes.actions.mqtt import Mqtt
from lipbus.nodes.actions.shell import Exec
from lipbus.nodes.actions.webhook import Webhook
from lipbus.nodes.node import Context
from lipbus.protocol.messages import Words

FLAT_OUT = ["-m", TALKER_MODEL, "--speed", 0]


@pytest.fixture
def broker(tmp_path, free_port):
    made = Broker(tmp_path, free_port)
    yield made
    made.stop()


@contextmanager
def acting(node, folder, live=True):
    """A function that hands the node a command. Leaving waits for the node to be done."""

    def say(text, status="final", slots=None):
        times = {"start": 0, "end": 1, "arrival_ns": time.monotonic_ns()}
        words = Words(
            status=status,
            text=text,
            confidence=1,
            audio_weight=1,
            slots=slots or {},
            words=[],
            **times,
        )
        node.handle(words, "decoder")

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGHUP)}
    context = Context("action", {"decoder": Words}, None, None, live, folder, folder)
    node.check(context)
    node.open(context)
    for number, handler in handlers.items():
        signal.signal(number, handler)
    yield say
    wait_until(lambda: not node.has_work_left())
    node.close()


@pytest.fixture
def log(caplog, monkeypatch):

    monkeypatch.setattr(logging.getLogger("lipbus"), "propagate", True)
    return caplog


def test_all_three_act_in_order_and_no_password_shows_or_is_kept(tmp_path, broker, paths, said):
    broker.start()
    published, recording = broker.subscribe(), tmp_path / "r.mcap"
    # The first command holds the graph open until its processes have been looked at.
    script = "cat >> heard; echo noise; until [ -e go ]; do sleep 0.1; done"
    with WebServer() as web:
        actions = ["--exec", script, f"--mqtt={broker.url}/home/voice"]
        actions += ["--webhook", f"http://{LOGIN}@{web.address}/hook/s3cret?a=1"]
        options = [*FLAT_OUT, "--json", "--record", recording, *actions]
        with Running("replay", *paths[:3], *options, cwd=tmp_path) as replay:
            heard = [replay.next_final(60) for _ in range(3)]
            wait_until((tmp_path / "heard").exists)
            for pid in (replay.process.pid, replay.nodes()["exec"], replay.nodes()["sh"]):
                process = psutil.Process(pid)
                assert "s3cret" not in " ".join(process.cmdline())
            assert "s3cret" not in str(process.environ())
            (tmp_path / "go").touch()
            assert replay.finish() == 0
        assert "noise\n" in replay.log
        assert "noise\n" not in replay.take_lines()
        assert texts(heard) == said[:3]
        assert [*map(json.loads, (tmp_path / "heard").read_text().splitlines())] == heard
        assert [json.loads(each.payload) for each in published] == heard
        assert {(each.topic, each.qos) for each in published} == {("home/voice", 1)}
        assert 0 < published[0].properties.MessageExpiryInterval <= 10
        assert [event for _, _, event in web.posts] == heard
        path, headers, _ = web.posts[0]
        assert (path, headers["Content-Type"]) == ("/hook/s3cret?a=1", "application/json")
        assert base64.b64decode(headers["Authorization"][6:]).decode() == f"{USER}:{PASSWORD}"
        assert "s3cret" not in "".join(replay.log)
        assert b"s3cret" not in recording.read_bytes()

        again = ["replay", recording, *FLAT_OUT, "--from", "decoder"]
        assert finals(events(*again, cwd=tmp_path)) == heard
        assert len(web.posts) == len(published) == 3
        assert len((tmp_path / "heard").read_text().splitlines()) == 3
        lipbus(*again, *actions[3:])
        assert web.texts() == said[:3] * 2
    assert not broker.subscribe(), "a command was retained"


def test_a_slow_action_is_no_hang_and_a_failure_sets_the_exit_status(tmp_path, clips, said):
    command = 'echo "$LIPBUS_TEXT" >> done; [ -e slept ] || { touch slept; sleep 4; exit 3; }'
    node = f"[nodes.exec]\ninputs = 'decoder'\nhang_seconds = 2\ncommand = '{command}'"
    (tmp_path / "graph.toml").write_text(graph_text(playing(clips[:2], speed=0), node))
    log = lipbus("run", tmp_path / "graph.toml", status=1).stderr
    assert (tmp_path / "done").read_text().splitlines() == said[:2]
    assert "exec: 'start fan' failed: the command exited with 3" in log
    assert "not carried out: 1 in exec" in log
    assert "restarting" not in log


def test_ctrl_c_ends_a_running_command_and_says_so(tmp_path, clips):
    (tmp_path / "graph.toml").write_text(graph_text(playing(clips, 20), top="live = true"))
    with Running("run", tmp_path / "graph.toml", "--exec", "sleep 99; true") as graph:
        sleeper = wait_until(lambda: graph.nodes().get("sleep"), 60)
        os.killpg(graph.process.pid, signal.SIGINT)
        assert graph.finish() == 1
    assert "unfinished" in "".join(graph.log)
    wait_until(lambda: not is_alive(sleeper), 3)


def test_what_was_heard_stays_text_and_only_finals_act(tmp_path, monkeypatch):
    monkeypatch.setenv("LIPBUS_SLOT_OLD", "left over")
    text = "$(touch x); `touch x` 'é\" | touch x"
    show = 'printf "%s\\n" "$LIPBUS_TEXT" "$LIPBUS_SLOT_MY_NAME" $LIPBUS_SLOT_N $LIPBUS_SLOT_OLD'
    with acting(Exec(command=f"{show} >> out"), tmp_path) as say:
        say("half", "partial")
        say("other", "rejected")
        say(text, slots={"my-name": text, "n": 7})
    assert (tmp_path / "out").read_text().splitlines() == [text, text, "7"]
    assert not (tmp_path / "x").exists()


def test_a_command_that_overruns_is_killed_and_the_next_one_runs(tmp_path, log):
    with acting(
        Exec(command="sleep $LIPBUS_TEXT; touch $LIPBUS_TEXT", timeout_seconds=1), tmp_path
    ) as say:
        say("99")
        say("0")
    assert [path.name for path in tmp_path.iterdir()] == ["0"]
    assert "'99' failed: it was killed after 1 s" in log.text


@pytest.mark.parametrize(("live", "done"), [(True, ["a"]), (False, ["a", "b"])])
def test_waiting_behind_another_makes_only_a_live_command_stale(tmp_path, live, done):
    node = Exec(command="echo $LIPBUS_TEXT >> out; sleep 0.6", stale_seconds=0.5)
    with acting(node, tmp_path, live) as say:
        say("a")
        say("b")
    assert (tmp_path / "out").read_text().split() == done


@pytest.mark.parametrize("live", [True, False])
def test_after_an_outage_only_the_fresh_command_is_posted(tmp_path, free_port, log, live):
    node = Webhook(url=f"http://127.0.0.1:{free_port}", stale_seconds=1.5)
    with acting(node, tmp_path, live) as say:
        say("old")
        say("older")
        wait_until(lambda: "'older' failed: it was dropped as stale" in log.text)
        say("fresh")
        time.sleep(0.3)
        with WebServer(free_port) as web:
            wait_until(lambda: not node.has_work_left())
    assert web.texts() == ["fresh"]


def test_a_post_that_fails_is_reported_and_never_repeated(tmp_path, log, monkeypatch):
    monkeypatch.setenv("LIPBUS_WEBHOOK_TOKEN", "token\n")
    with (
        WebServer(statuses=[500, 307, None]) as web,
        acting(Webhook(url=f"HTTP://{web.address}/my lamp"), tmp_path) as say,
    ):
        for text in "abcd":
            say(text)
    assert web.texts() == list("abcd")
    assert (web.posts[0][0], web.posts[0][1]["Authorization"]) == ("/my%20lamp", "Bearer token")
    assert [message.split()[-1] for message in log.messages] == ["500", "307", "answer"]


def test_a_broker_that_comes_and_goes_gets_no_stale_command(tmp_path, broker, log, monkeypatch):
    monkeypatch.setenv("LIPBUS_MQTT_PASSWORD", PASSWORD)
    node = Mqtt(url=f"mqtt://{USER}@127.0.0.1:{broker.port}", stale_seconds=1)
    with acting(node, tmp_path) as say:
        for text in ("first", "second"):
            say(f"before the {text}")
            wait_until(lambda text=text: f"{text}' failed: it was dropped as stale" in log.text)
            broker.start()
            published = broker.subscribe()
            say(text)
            wait_until(lambda published=published: published and not node.has_work_left())
            assert [(m.topic, json.loads(m.payload)["text"]) for m in published] == [
                ("lipbus/commands", text)
            ]
            broker.stop()


def test_a_brokers_refusals_are_reported(tmp_path, broker, log, paths):
    broker.start()
    with acting(Mqtt(url=f"{broker.url}/forbidden"), tmp_path) as say:
        say("go")
    assert "the broker refused it: Not authorized" in log.text
    wrong = broker.url.replace("%40ss", "")
    done = lipbus("replay", paths[0], *FLAT_OUT, "--mqtt", wrong, status=1)
    assert "the broker refused the connection" in done.stderr
    assert "s3cret" not in done.stderr


def test_tls_needs_a_certificate_that_is_trusted(tmp_path, broker, log, monkeypatch):
    tls = certificate(tmp_path)
    broker.start(tls)
    secure = broker.url.replace("mqtt", "mqtts")
    with WebServer(tls=tls) as web:
        with acting(Webhook(url=f"https://{web.address}"), tmp_path) as say:
            say("doubted")
        with pytest.raises(InputError, match="not trusted"), acting(Mqtt(url=secure), tmp_path):
            pass
        monkeypatch.setenv("SSL_CERT_FILE", str(tls[0]))
        for node in (Webhook(url=f"https://{web.address}"), Mqtt(url=secure)):
            with acting(node, tmp_path) as say:
                say("trusted")
    assert web.texts() == ["trusted"]
    (message,) = log.messages
    assert "'doubted' failed: the server is not trusted" in message


@pytest.mark.parametrize(
    "node",
    [
        Mqtt(url="me:s3cret@127.0.0.1"),
        Mqtt(url="mqtt://me:s3cret/x@127.0.0.1"),
        Mqtt(url="mqtt://me:s3cret@127.0.0.1/home/#"),
        Mqtt(url="http://me:s3cret@127.0.0.1"),
        Webhook(url="http://localhost:1/s3cret@127.0.0.1"),
        Webhook(url="http://127.0.0.1:s3cret"),
        Webhook(url="http://[s3cret"),
        Webhook(url="file:///s3cret"),
        Webhook(url=""),
        Exec(command=" "),
    ],
)
def test_a_bad_setting_is_refused_without_being_quoted(tmp_path, node):
    with pytest.raises(InputError) as refusal:
        node.check(Context("action", {}, None, None, True, tmp_path, tmp_path))
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("module", "arguments", "package"),
    [
        ("paho", ["run", "one-machine", "--check", "--mqtt", "mqtt://127.0.0.1"], "paho-mqtt"),
        ("wyoming", ["serve"], "wyoming"),
    ],
)
def test_a_missing_extra_is_named(module, arguments, package):
    code = f"import sys; sys.modules[{module!r}] = None; from lipbus.cli import main; main()"
    done = lipbus(*arguments, program=[sys.executable, "-c", code], status=1)
    assert f"pip install {package}" in done.stderr
