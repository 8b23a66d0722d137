"""The bundled `english`, on a synthetic voice and on real people that it never heard."""

import json
import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from support import ROOT, events, lipbus

import lipbus as api
from lipbus.clips.manifest import Clip, read_manifest
from lipbus.evaluation.noises import find_noise
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.model_file import load_model
from lipbus.models.stages.decoder.rejector import NO_VOICE, SPEECH_AFTER, SPEECH_BEFORE
from lipbus.models.training.data.takes import waveform

WORKSHOP, SPEECH = ROOT / "app/demo/workshop.txt", ROOT / "app/demo/workshop.opus"
KEYWORDS = "yes | no | up | down | left | right | on | off | stop | go"
MEANINGS = [
    ("machine", {"state": "on", "machine": "dust extractor"}),
    ("speed", {"speed": 25}),
    ("gate", {"action": "open"}),
]


def sound_of(path):
    return waveform(Clip(path).open()[0])


def verdicts(recognizer, samples, size=10**9):
    stream = recognizer.stream()
    made = [
        e
        for at in range(0, len(samples), size)
        for e in stream.feed_sound(samples[at : at + size], 16000)
    ]
    return [event for event in made + stream.finish() if event.type != "partial"]


def commands(recognizer, samples):
    return [event.text for event in verdicts(recognizer, samples) if event.type == "final"]


@pytest.fixture(scope="module")
def workshop():
    return api.load("english", grammar=WORKSHOP)


@pytest.fixture(scope="module")
def grid(data):
    """Ten sentences by the talker that stands for a new user."""
    clips = read_manifest(data / "grid/dev.csv")[:10]
    return [(clip.words, sound_of(clip.path)) for clip in clips]


def test_typed_commands_are_taken_and_the_rest_is_rejected_with_a_reason(workshop):
    heard = [event for event in workshop.events(SPEECH) if event.type != "partial"]
    assert [(event.intent, event.slots) for event in heard if event.type == "final"] == MEANINGS
    assert all(bool(event.reason) == (event.type == "rejected") for event in heard)
    assert ("open the blast gate", SPEECH_BEFORE) in [(event.text, event.reason) for event in heard]


def test_every_door_and_chunk_size_gives_the_same_events(workshop):
    samples = sound_of(SPEECH)
    assert (
        verdicts(workshop, samples, 157)
        == verdicts(workshop, samples, 9001)
        == verdicts(workshop, samples)
    )
    replayed = events("replay", SPEECH, "--grammar", WORKSHOP, "--speed", 0)
    assert replayed == events("transcribe", SPEECH, "--grammar", WORKSHOP)
    assert [(e["intent"], e["slots"]) for e in replayed if e["type"] == "final"] == MEANINGS


def test_the_encoder_looks_ahead_under_250_ms_and_forgets_all_but_a_few_seconds():
    encoder, random = load_model("english").front_ends["audio"], np.random.default_rng(0)
    windows = random.normal(size=(600, encoder.window)).astype(np.float32) / 20
    windows *= random.uniform(0.2, 1, (600, 1)).astype(np.float32)  # Or it would sleep.
    changed, present = windows.copy(), np.ones(600, bool)
    changed[300] *= 10
    one, other = (encoder.describe_clip(each, present).features for each in (windows, changed))
    touched = np.flatnonzero(np.abs(one - other).max(axis=1) > 0.3)
    assert 300 in touched
    assert (300 - touched[0]) / 30 + encoder.window / 2 / 16000 < 0.25
    assert touched[-1] < 300 + 5 * 30


def test_the_middle_features_describe_the_same_tick_as_the_last_layer_s():
    encoder, random = load_model("english").front_ends["audio"], np.random.default_rng(0)
    windows = random.normal(size=(90, encoder.window)) * random.uniform(0.01, 0.05, (90, 1))
    changed, present = windows.copy(), np.ones(90, bool)
    changed[60] = np.sin(np.arange(encoder.window) / 5)
    one, other = (
        encoder.describe_clip(each.astype(np.float32), present).features
        for each in (windows, changed)
    )
    assert [half.mean(axis=1).argmax() for half in np.hsplit(np.abs(one - other), 2)] == [60, 60]


def test_running_it_needs_no_pytorch():
    code = "import lipbus, sys; assert lipbus.load(grammar=sys.argv[1]).recognize(sys.argv[2])"
    command = [sys.executable, "-c", f"{code}; sys.exit('torch' in sys.modules)", WORKSHOP, SPEECH]
    assert subprocess.run(command).returncode == 0


def test_the_runtime_keeps_no_telemetry_to_send(tmp_path):
    """Left on, it makes a device identifier and a queue of events in the user's cache."""
    own = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    assert lipbus("transcribe", SPEECH, "--grammar", WORKSHOP, env=own).stdout
    assert list(tmp_path.rglob("*")) == []


@pytest.mark.parametrize("gain", [0.01, 1.0])
def test_a_new_user_is_heard_at_any_level(data, grid, gain):
    recognizer = api.load("english", grammar=data / "grid/grid.jsgf", reject=False)
    pairs = [
        pair_up(said, " ".join(commands(recognizer, samples * gain)).split())
        for said, samples in grid
    ]
    assert sum(map(count_errors, pairs)) <= 9


@pytest.mark.parametrize(
    ("kept", "reason"), [(slice(2, None), SPEECH_BEFORE), (slice(-2), SPEECH_AFTER)]
)
def test_part_of_a_sentence_is_not_a_command(grid, kept, reason):
    heard = [
        e
        for said, samples in grid
        for e in verdicts(api.load(grammar=" ".join(said[kept]) + "\n"), samples)
    ]
    assert {event.type for event in heard} == {"rejected"}
    assert sum(event.reason == reason for event in heard) >= 7


def test_a_short_command_that_is_a_consonant_or_two_off_is_rejected(data):
    """The first three words of 18 real sentences, cut at the corpus's own times."""
    words = [c for c in read_manifest(data / "grid/word-times.csv") if c.speaker == "s4"]
    taken = Counter()
    for said, near in {"blue": "clue", "green": "screen", "red": "bread"}.items():
        starts = [n for n in range(len(words) - 2) if words[n + 1].words == (said,)]
        for first, _, last in (words[n : n + 3] for n in starts[:6]):
            samples = sound_of(first.path)[: int(last.end * 16000)]
            for middle in (said, near):
                text = f"{first.words[0]} {middle} {last.words[0]}\n"
                taken[middle == said] += len(commands(api.load(grammar=text), samples))
    assert taken[False] <= 3 < 16 <= taken[True]


def test_commands_said_back_to_back_both_count(workshop):
    samples = sound_of(SPEECH)
    first, _, last = workshop.recognize(SPEECH)
    joined = np.concatenate(
        [samples[: int(first.end * 16000) + 800], samples[int(last.start * 16000) - 800 :]]
    )
    assert commands(workshop, joined) == [first.text, last.text]


def test_a_clear_command_counts_soon_after_other_talk_and_after_the_wake_phrase():
    woken = api.load(grammar="open the blast gate\n", wake="never").recognize(SPEECH)
    assert [(event.text, round(event.start)) for event in woken] == [("open the blast gate", 7)]
    skipping = api.load(grammar="set the <WILDCARD> to (1..100) {n}\n").recognize(SPEECH)
    assert [event.slots for event in skipping] == [{"n": 25}, {"n": 20}]


def test_read_books_hold_no_workshop_command(data, workshop):
    clips = read_manifest(data / "speech/talk.csv")[::25]
    assert [event for clip in clips for event in workshop.recognize(clip.path)] == []


def test_the_stressed_word_of_running_talk_is_no_command(data):
    """Each has a word like a digit, some decibels louder than all the words around it."""
    openings = ("you are now in the only", "ill and troubled", "of mark wylder", "however that was")
    clips = read_manifest(data / "speech/talk.csv")
    clips = [clip for clip in clips if " ".join(clip.words).startswith(openings)]
    assert len(clips) == 4
    assert [event for clip in clips for event in api.load().recognize(clip.path)] == []


def test_saws_dogs_and_rain_say_no_word(data):
    recognizer = api.load(grammar=f"{KEYWORDS}\none | two | six | eight | nine\n")
    heard = [
        event
        for path in sorted((data / "noise/everyday-test").iterdir())
        for event in verdicts(recognizer, sound_of(path))
    ]
    assert [event for event in heard if event.type == "final"] == []
    assert sum(event.reason == NO_VOICE for event in heard) >= 3


def test_one_word_counts_over_a_television(data):
    clips = read_manifest(data / "keywords/dev.csv")[::50]
    recognizer = api.load(grammar=f"{KEYWORDS}\n")
    reader, right = find_noise(str(read_manifest(data / "speech/talk.csv")[0].path), []), 0
    for seed, clip in enumerate(clips):
        mixed = reader.added_to(np.pad(sound_of(clip.path), 32000), 20, seed, at_peaks=True)
        right += commands(recognizer, mixed).count(clip.words[0])
    assert right >= 0.7 * len(clips)


def test_info_shows_pronunciations_and_what_is_alike_and_a_lexicon_overrides(tmp_path):
    (tmp_path / "c.txt").write_text("call zorblax\nset to 20\nbig pat\nbig bat\nbig mad\n")
    (tmp_path / "words.dict").write_text("ZORBLAX  Z AO1 B L AH0\n")
    facts = json.loads(lipbus("info", tmp_path / "c.txt", "--json").stdout)
    assert "T W EH N T IY" in facts["pronunciations"]["20"]
    assert (facts["origins"]["zorblax"], facts["origins"]["call"]) == ("guessed", "listed")
    assert facts["sound_alike"] == [["bat", "pat"]]
    assert facts["look_alike"] == [["bat", "mad"], ["bat", "pat"], ["mad", "pat"]]
    shown = lipbus(
        "info", "english", "--grammar", tmp_path / "c.txt", "--lexicon", tmp_path / "words.dict"
    ).stdout
    assert "Z AO B L AH  (from the lexicon)" in shown


def test_a_word_in_another_script_is_named():
    with pytest.raises(api.InputError, match="does not know: свет"):
        api.load(grammar="свет on\n")


@pytest.mark.parametrize("modality", ["audio", "both"])
def test_a_taught_model_rejects_a_sentence_that_is_a_word_off(data, modality):
    accepted, colours = 0, {"red": "blue", "blue": "white", "white": "green", "green": "red"}
    for clip in read_manifest(data / "grid/dev.csv")[:6]:
        said = clip.words
        for words in (said[1:], said[:-1], (said[0], colours[said[1]], *said[2:])):
            recognizer = api.load("grid", grammar=" ".join(words) + "\n", modality=modality)
            accepted += len(recognizer.recognize(clip.path))
    assert accepted <= 2


def test_the_encoder_sleeps_through_steady_noise_and_wakes_for_each_command(workshop):
    random, speech = np.random.default_rng(0), sound_of(SPEECH)
    samples = np.concatenate([np.zeros(16000 * 6), speech]).astype(np.float32)
    samples += random.normal(size=len(samples)).astype(np.float32) * speech.std() / 10
    events = verdicts(workshop, samples)
    assert verdicts(workshop, samples, 800) == events
    heard = [event for event in events if event.type == "final"]
    assert [(event.intent, event.slots) for event in heard] == MEANINGS

    encoder = load_model("english").front_ends["audio"]
    windows = np.lib.stride_tricks.sliding_window_view(samples, encoder.window)[::533]
    features = encoder.describe_clip(windows, np.ones(len(windows), bool)).features
    is_repeated = (features[1:] == features[:-1]).all(axis=1)
    assert is_repeated[30:170].mean() > 0.9
    assert not any(is_repeated[int(e.start * 30) : int(e.end * 30)].any() for e in heard)
