"""The wake phrase, confidence, pause, lexicon and muting, by every way in."""

import json
import signal
import time

import msgspec
import numpy as np
import pytest
from mcap.reader import make_reader
from support import TALKER_MODEL, Running, events, finals, graph_text, lipbus, texts

import lipbus as api
from lipbus.demo import talker
from lipbus.launch import running
from lipbus.models.model_file import save_model
from lipbus.nodes.media.writer import write_clip

RATE = 16000
MODEL = ["-m", TALKER_MODEL]
FLAT_OUT = ["--speed", 0]


def speech(*parts):
    """Each part is a sentence, or seconds of silence."""
    random = np.random.default_rng(3)
    pieces = [
        talker.say(random, part.split())[0]
        if isinstance(part, str)
        else random.normal(0, 2e-4, round(part * RATE))
        for part in parts
    ]
    return np.concatenate(pieces).astype(np.float32)


def heard_in(samples, **choices):
    stream = api.load(TALKER_MODEL, modality="audio", **choices).stream()
    made = stream.feed_sound(samples, RATE) + stream.finish()
    return [event for event in made if event.type != "partial"]


def commands(made):
    return [event.text for event in made if event.type == "final"]


@pytest.fixture(scope="module")
def deaf_to_lips(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "sound.lipbus"
    save_model(msgspec.structs.replace(model, video=None), path)
    return path


def test_a_command_counts_only_with_or_soon_after_the_wake_phrase():
    samples = speech(
        "start fan", "drill saw stop pump", 6, "stop fan", "drill saw", 1, "start pump"
    )
    made = heard_in(samples, wake="Drill, saw!")
    assert commands(made) == ["stop pump", "start pump"]
    assert [e.text for e in made if "wake phrase" in e.reason] == ["start fan", "stop fan"]
    assert made[1].slots == {"action": "stop", "machine": "pump"}


def test_a_command_below_the_minimum_confidence_is_rejected():
    samples = speech("start fan")
    (sure,) = heard_in(samples)
    assert commands(heard_in(samples, min_confidence=sure.confidence - 0.01)) == ["start fan"]
    (doubted,) = heard_in(samples, min_confidence=min(sure.confidence + 0.01, 1))
    assert (doubted.type, doubted.text) == ("rejected", "start fan")


def test_the_pause_decides_where_a_sentence_ends():
    samples, grammar = speech("start", "fan", 3), "start\nfan\nstart fan\n"
    assert commands(heard_in(samples, grammar=grammar, pause=0.5)) == ["start", "fan"]
    assert commands(heard_in(samples, grammar=grammar, pause=2)) == ["start fan"]


@pytest.mark.parametrize(
    "choices",
    [
        {"wake": "?!"},
        {"wake": "lathe"},
        {"pause": 0},
        {"min_confidence": 80},
        {"min_confidence": float("nan")},
        {"min_confidence": 0.5, "reject": False},
        {"lexicon": "missing.dict"},
    ],
    ids=str,
)
def test_a_choice_that_cannot_work_is_refused(choices):
    with pytest.raises(api.InputError):
        api.load(TALKER_MODEL, **choices)


def test_commands_and_graph_files_make_the_same_choices(tmp_path):
    write_clip(tmp_path / "a.mkv", speech("stop pump", 2, "drill saw", "start fan", 2), [])
    (tmp_path / "words").write_text("blower FAN")  # This model's units are whole words.
    (tmp_path / "grammar").write_text("start blower\nstop pump")
    choices = {"grammar": "grammar", "lexicon": "words", "wake": "drill saw"}
    choices |= {"min_confidence": 0.01, "pause": 0.6}
    options = [f"--{name.replace('_', '-')}={value}" for name, value in choices.items()]
    expected = events("transcribe", "a.mkv", *MODEL, *options, cwd=tmp_path)
    assert texts(expected) == ["start blower"]
    assert events("replay", "a.mkv", *MODEL, *FLAT_OUT, *options, cwd=tmp_path) == expected
    settings = "\n".join(f"{name} = {json.dumps(value)}" for name, value in choices.items())
    (tmp_path / "graph.toml").write_text(graph_text("files = ['a.mkv']\nspeed = 0", settings))
    assert events("run", tmp_path / "graph.toml") == expected
    assert not finals(events("run", tmp_path / "graph.toml", "--min-confidence", 1))
    assert "wake phrase" in lipbus("run", tmp_path / "graph.toml", "--wake", "?", status=1).stderr


@pytest.mark.parametrize("start", [None, 1.7e9])
def test_push_to_talk_keeps_a_command_that_is_not_yet_out(start):
    stream = api.load(TALKER_MODEL, modality="audio").stream()
    stream.mute()
    made = stream.feed_sound(speech("stop saw"), RATE, start)
    stream.unmute()
    samples, release = speech("start fan", "stop pump"), len(speech("start fan")) - RATE // 2
    made += stream.feed_sound(samples[:release], RATE)
    assert not commands(made)
    stream.mute()
    made += stream.feed_sound(samples[release:], RATE) + stream.finish()
    assert [(e.type, e.text) for e in made if e.type != "partial"] == [("final", "start fan")]


def test_listen_says_what_to_say_and_its_mutes_are_replayed(tmp_path, microphone, deaf_to_lips):
    (tmp_path / "grammar").write_text("(start | stop) (fan | pump)")
    model, recording = ["-m", deaf_to_lips], tmp_path / "r.mcap"
    options = [*model, "--muted", "--json", "--pause", 1.5, "--record", recording]
    with Running("listen", tmp_path / "grammar", *options, env=microphone.env) as listen:
        listen.logged(r"listening for 4 sentences:\n(  st\w+ \w+\n){4}.*muted", 60)
        assert "camera" not in listen.nodes()
        graph = running.find_graph(listen.process.pid)
        microphone.play(speech(1.5, "start fan", 2))
        running.mute(graph, False)
        microphone.play(speech("stop pump"))
        running.mute(graph, True)  # The pause has not passed, so the command is still on its way.
        assert listen.next_final()["text"] == "stop pump"
        microphone.play(speech("stop fan", 2))
        time.sleep(0.5)
        listen.process.send_signal(signal.SIGINT)
        assert listen.finish() == 0
        assert not listen.take_lines()
    assert texts(events("replay", recording, *model, *FLAT_OUT, "--pause", 1.5)) == ["stop pump"]


def test_a_model_without_lips_is_given_no_pictures(tmp_path, paths, said, spoken, deaf_to_lips):
    def topics(path):
        with path.open("rb") as file:
            return {channel.topic for channel in make_reader(file).get_summary().channels.values()}

    both, silent = tmp_path / "both.mcap", tmp_path / "silent.mkv"
    write_clip(silent, np.zeros(0), spoken[0][2])
    lipbus("replay", paths[0], *MODEL, *FLAT_OUT, "--record", both)
    options = ["-m", deaf_to_lips, *FLAT_OUT, "--record"]
    assert texts(events("replay", both, *options, tmp_path / "again.mcap")) == said[:1]
    done = lipbus("replay", silent, paths[1], *options, tmp_path / "files.mcap", status=1)
    assert "silent.mkv holds no sound" in done.stderr
    assert said[1] in done.stdout
    assert "camera" in topics(both) - topics(tmp_path / "again.mcap") - topics(
        tmp_path / "files.mcap"
    )
