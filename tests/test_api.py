import json
import logging
import runpy
import sys
from dataclasses import replace

import numpy as np
import pytest
from support import ROOT, TALKER_MODEL

import lipbus
from lipbus.console.output import show
from lipbus.models.training.augmenting import noise


@pytest.fixture(scope="module")
def recognizer():
    return lipbus.load(TALKER_MODEL)


def feed(stream, samples, frames, size=160):
    heard, frames = [], list(frames)
    for start in range(0, len(samples), size):
        heard += stream.feed_sound(samples[start : start + size], 16000)
        while frames and frames[0].time_ns / 1e9 < (start + size) / 16000:
            frame = frames.pop(0)
            heard += stream.feed_picture(frame.pixels, frame.time_ns / 1e9)
    return heard + stream.finish()


def texts(events):
    return [event.text for event in events if event.type == "final"]


def test_a_file_is_recognized(recognizer, clips):
    (event,) = recognizer.recognize(clips[0].path)
    assert (event.source, event.slots) == (
        str(clips[0].path),
        {"action": "start", "machine": "fan"},
    )


def test_any_chunk_size_gives_the_same_events(recognizer, spoken):
    _, samples, frames = spoken[1]
    runs = [feed(recognizer.stream(), samples, frames, size) for size in (7, 160, 4001, 10**6)]
    assert [event.type for event in runs[0]][-2:] == ["partial", "final"]
    assert all(run == runs[0] for run in runs)


def test_integers_stereo_and_colour_are_taken_as_they_come(recognizer, spoken):
    _, samples, frames = spoken[2]
    stereo = np.column_stack([samples * 0, samples * 30000]).astype(np.int16)
    colour = [frame._replace(pixels=np.dstack([frame.pixels] * 3)) for frame in frames]
    assert texts(feed(recognizer.stream(), stereo, colour)) == ["start drill"]


def test_a_reused_buffer_is_not_misread(recognizer, spoken):
    stream, buffer, heard = recognizer.stream(), np.zeros(100, np.float32), []
    for block in np.resize(spoken[0][1], (len(spoken[0][1]) // 100, 100)):
        buffer[:] = block
        heard += stream.feed_sound(buffer, 16000)
    assert texts(heard + stream.finish()) == ["start fan"]


@pytest.mark.parametrize(
    "trouble", ["dead microphone", "mouthed", "drowned", "no camera", "covered"]
)
def test_either_stream_carries_on_alone_by_default(recognizer, spoken, trouble):
    for words, samples, frames in spoken[::3]:
        hiss = noise.pink(np.random.default_rng(0), len(samples))
        samples = {
            "dead microphone": samples * 0,
            "mouthed": hiss / 1000,
            "drowned": samples + noise.at_snr(hiss, noise.power(samples), -20),
        }.get(trouble, samples)
        covered = [frame._replace(pixels=frame.pixels * 0 + 90) for frame in frames]
        frames = {"no camera": [], "covered": covered}.get(trouble, frames)
        assert texts(feed(recognizer.stream(), samples, frames)) == [" ".join(words)]


def test_a_voice_over_still_lips_is_not_a_command(recognizer, spoken):
    _, samples, frames = spoken[0]
    still = [frame._replace(pixels=frames[0].pixels) for frame in frames]
    assert not texts(feed(recognizer.stream(), samples, still))


def test_a_stream_can_switch_grammar(recognizer, spoken):
    stream = recognizer.stream()
    stream.switch_grammar("public <s> = start fan {now=yes};")
    assert feed(stream, *spoken[0][1:])[-1].slots == {"now": "yes"}


def test_pcm_bytes_may_be_split_anywhere(recognizer, spoken):
    samples = (spoken[0][1] * 30000).astype("<i2")
    expected = feed(recognizer.stream(), samples, [])
    assert texts(expected) == ["start fan"]
    for kind in (bytes, bytearray, memoryview):
        assert feed(recognizer.stream(), kind(samples.tobytes()), [], size=333) == expected


def test_a_grammar_is_text_or_a_path_everywhere(recognizer, spoken, paths, tmp_path):
    text = "public <s> = start fan {speed=1/2};"
    (file := tmp_path / "my grammar").write_text(text)
    for grammar in (text, file, str(file)):
        stream = recognizer.stream()
        stream.switch_grammar(grammar)
        (loaded,) = lipbus.load(TALKER_MODEL, grammar=grammar).recognize(paths[0])
        assert loaded.slots == feed(stream, *spoken[0][1:])[-1].slots == {"speed": "1/2"}


@pytest.mark.parametrize("name", ["start", "start.fan", "start/fan", "start the.fan", ""])
def test_a_mistyped_path_is_no_grammar(name):
    with pytest.raises(lipbus.InputError, match="no grammar file"):
        lipbus.load(TALKER_MODEL, grammar=name)


def test_a_lone_phrase_that_might_be_a_path_is_not_taken_silently(caplog):
    with caplog.at_level(logging.WARNING, "lipbus"):
        lipbus.load(TALKER_MODEL, grammar="start fan\n")
        assert not caplog.text
        lipbus.load(TALKER_MODEL, grammar="start fan")
    assert "no file 'start fan'" in caplog.text


def test_the_reason_for_a_rejection_is_shown(recognizer, paths, capsys):
    (final,) = recognizer.recognize(paths[0])
    show(replace(final, type="rejected", slots={}, reason="the lips were still"), as_json=False)
    assert capsys.readouterr().out.endswith(": (rejected: the lips were still)\n")
    show(replace(final, slots={"speed": 5}, intent="run", decided_by="lips"), as_json=True)
    shown = json.loads(capsys.readouterr().out)
    assert (shown["slots"], shown["intent"], shown["decided_by"]) == ({"speed": 5}, "run", "lips")


def test_bad_input_is_a_clear_error(recognizer, tmp_path):
    stream = recognizer.stream()
    for call in (
        lambda: stream.feed_sound(np.zeros(9), 0),
        lambda: stream.feed_sound(np.zeros((2, 900)), 16000),
        lambda: stream.feed_picture(np.zeros((9, 9)), 0),
        lambda: stream.feed_picture(np.zeros((9, 9), np.uint8), float("nan")),
        lambda: stream.switch_grammar("lathe\n"),
        lambda: recognizer.recognize(tmp_path / "missing.mp4"),
        lambda: recognizer.recognize(None),
        lambda: recognizer.recognize(tmp_path),
        lambda: recognizer.recognize("a" * 5000),
        lambda: recognizer.recognize("a\0b"),
        lambda: recognizer.listen(camera=1.5),
        lambda: recognizer.listen(camera="none", microphone="none"),
        lambda: stream.feed_sound(np.zeros(9), "16000"),
        lambda: stream.feed_sound(np.zeros(9), None),
        lambda: stream.feed_sound(np.zeros(9), 16000, "now"),
        lambda: stream.feed_sound([[1], [1, 2]], 16000),
        lambda: stream.feed_sound("a.wav", 16000),
        lambda: stream.feed_picture(None, 0),
        lambda: stream.feed_picture(np.zeros((9, 9), np.uint8), None),
        lambda: stream.feed_picture(np.zeros((9, 8193), np.uint8), 0),
        lambda: stream.switch_grammar(["start fan"]),
        lambda: stream.switch_grammar(tmp_path / "missing"),
        lambda: lipbus.load(None),
        lambda: lipbus.load("a" * 5000),
        lambda: lipbus.load(TALKER_MODEL, grammar=tmp_path),
        lambda: lipbus.load(TALKER_MODEL, modality=["audio"]),
        lambda: lipbus.load(TALKER_MODEL, weight=[1]),
        lambda: lipbus.load("missing"),
        lambda: lipbus.load(TALKER_MODEL, weight=2),
    ):
        with pytest.raises(lipbus.InputError):
            call()


def test_the_slots_example_acts_on_commands(paths, monkeypatch, capsys):
    monkeypatch.setattr(
        sys, "argv", ["", str(TALKER_MODEL), *map(str, (paths[0], paths[1], paths[4]))]
    )
    runpy.run_path(str(ROOT / "examples" / "act_on_slots.py"), run_name="__main__")
    assert capsys.readouterr().out.splitlines() == [
        "running: fan",
        "running: fan, pump",
        "running: pump",
    ]
