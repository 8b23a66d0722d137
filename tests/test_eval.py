import json
from dataclasses import replace

import numpy as np
import pytest
from support import TALKER_MODEL, ffmpeg, lipbus

from lipbus.clips.manifest import Clip, write_manifest
from lipbus.evaluation.noises import Noise, _recorded
from lipbus.evaluation.results import summarise
from lipbus.evaluation.runs import Condition, Heard
from lipbus.models.base.ticks import Event


def evaluate(folder, clips, *options, **keywords):
    write_manifest(folder / "m.csv", clips)
    return lipbus("eval", TALKER_MODEL, folder / "m.csv", *options, **keywords)


def test_slots_and_non_commands_are_scored_for_each_clip_and_speaker(clips, tmp_path):
    def labelled(clip, **changes):
        slots = dict(zip(("action", "machine"), clip.words, strict=True)) | changes
        return Clip(clip.path, speaker="a", slots=slots)

    rows = [labelled(clips[0]), labelled(clips[1], machine="lathe"), Clip(clips[2].path, (), "b")]
    options = "--modality", "audio", "--each-clip", "--each-speaker"
    found = json.loads(evaluate(tmp_path, rows, *options, "--json").stdout)
    [result] = found["results"]
    assert (result["word_error"], result["misunderstood"], result["slot_error"]) == (None, 50, 25)
    assert result["slot_confusions"] == [["machine", "lathe", clips[1].words[1], 1]]
    assert (result["accepted"], result["false_commands"]) == (100, 1)
    assert [each["is_right"] for each in found["clips"]] == [True, False, False]
    assert [(each["speaker"], each["clips"]) for each in found["speakers"]] == [("a", 2), ("b", 1)]
    assert evaluate(tmp_path, rows, *options).stdout.count("WRONG") == 2


def test_a_whole_manifest_may_be_taken_for_non_commands(clips, spoken, tmp_path):
    done = evaluate(tmp_path, clips[:2], "--non-commands", "--modality", "audio", "--json")
    [result] = json.loads(done.stdout)["results"]
    seconds = sum(len(samples) for _, samples, _ in spoken[:2]) / 16000
    assert result["false_commands_per_hour"] == pytest.approx(2 * 3600 / seconds, rel=0.05)


def test_a_missing_stream_is_left_out_and_not_scored_as_wrong(clips, tmp_path):
    ffmpeg("-i", clips[0].path, tmp_path / "sound.wav")
    sound = replace(clips[0], path=tmp_path / "sound.wav")
    results = json.loads(evaluate(tmp_path, [sound, clips[1]], "--json").stdout)["results"]
    assert [(each["modality"], each["clips"], each["word_error"]) for each in results] == [
        ("both", 2, 0),
        ("audio", 2, 0),
        ("video", 1, 0),
    ]
    assert "has video" in evaluate(tmp_path, [sound], "--modality", "video", status=1).stderr


@pytest.mark.parametrize(
    ("finals", "misunderstood", "intent_error"),
    [
        ([("Dim", {"level": 20, "room": "Den"})], 0, 0),
        ([("Dim", {"level": 2})], 100, 0),
        ([("Raise", {"level": 20})], 100, 100),
        ([("Dim", {"level": 20})] * 2, 100, 100),
        ([], 100, 100),
    ],
)
def test_a_command_is_understood_by_one_right_final(tmp_path, finals, misunderstood, intent_error):
    events = [Event("final", "", "x", 0, 1, 1, 1, slots, [], intent) for intent, slots in finals]
    clip = Clip(tmp_path, intent="dim", slots={"level": "20"})
    [result] = summarise([(clip, {Condition("quiet", None, "audio", None): Heard(events, [], 1)})])
    assert (result.misunderstood, result.intent_error) == (misunderstood, intent_error)


@pytest.mark.parametrize("at_peaks", [False, True])
def test_recorded_noise_has_the_snr_asked_for_though_most_of_it_is_silence(at_peaks):
    random = np.random.default_rng(0)
    speech = np.r_[np.zeros(6144), random.normal(size=2048)].astype(np.float32)
    padded = np.r_[random.normal(size=16000), np.zeros(32000)].astype(np.float32)

    def level(samples):
        frames = np.square(samples).reshape(-1, 2048).sum(1)
        return 10 * np.log10(frames.max() if at_peaks else frames.sum())

    for seed in range(10):
        added = Noise("saw", _recorded, [padded]).added_to(speech, 6, seed, at_peaks) - speech
        assert level(speech) - level(added) == pytest.approx(6, abs=0.01)
