"""Teaching from two takes, and the sitting that records them."""

import itertools
import os
import pty
import shutil
import termios
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from support import FIXTURES, lipbus, wait_until

from lipbus.clips.manifest import Clip, read_manifest, write_manifest
from lipbus.demo import talker
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Sound
from lipbus.models.language.grammar import Grammar
from lipbus.models.model_file import load_model
from lipbus.models.pipeline import Pipeline
from lipbus.models.recipe import read_recipe
from lipbus.models.training.data.takes import make_take, waveform
from lipbus.models.training.enrolling.enrol import enrol
from lipbus.models.training.enrolling.likeness import likeness
from lipbus.models.training.train import train
from lipbus.teaching.enrolment import Enrolment
from lipbus.teaching.keyboard import keys
from lipbus.teaching.sitting import Sitting
from lipbus.teaching.takes import Takes

WORDS = ("five", "right", "open", "stop", "left", "four")


@pytest.fixture(scope="module")
def arabic(data):
    """Each speaker's takes of each word."""
    takes = {}
    for clip in read_manifest(data / "arabic/all.csv"):
        takes.setdefault((clip.speaker, *clip.words), []).append(clip)
    return takes


def commands(model, clip):
    events = Pipeline(model, ["audio"]).run(clip.open()[0], [])
    return [event.text for event in events if event.type == "final"]


def test_two_takes_teach_arabic_to_a_model_that_ignores_english(arabic, data, tmp_path):
    people = ("a3", "a17")
    taught = [clip for who in people for word in WORDS for clip in arabic[who, word][:2]]
    write_manifest(tmp_path / "two.csv", taught)
    assert "Expected word" in lipbus("train", tmp_path / "two.csv", "-o", tmp_path / "m").stdout
    model = load_model(tmp_path / "m")

    def n_right(people, takes):
        tried = [clip for who in people for word in WORDS for clip in arabic[who, word][takes]]
        return sum(commands(model, clip) == list(clip.words) for clip in tried)

    assert n_right(people, slice(2, 4)) >= 23
    assert n_right(("a11", "a24"), slice(2, 4)) >= 19
    keywords = read_manifest(data / "keywords/dev.csv")[:30]
    assert sum(bool(commands(model, clip)) for clip in keywords) <= 3


def test_likeness_is_that_of_the_best_of_all_warps():
    random = np.random.default_rng(0)
    one, other = random.normal(size=(4, 3)), random.normal(size=(5, 3))

    def best(row, column):
        if min(row, column) < 0:
            return 0 if row == column else -np.inf
        cosine = one[row] @ other[column]
        straight = max(best(row - 1, column), best(row, column - 1))
        return max(best(row - 1, column - 1) + 2 * cosine, straight + cosine)

    assert likeness(one, other) == pytest.approx(best(3, 4) / 9)


class Script:
    """A studio in which each prompt is answered by the next clip, or by the next key."""

    modalities = ("audio",)

    def __init__(self, *answers):
        self.answers, self._key = list(answers), ""

    def pieces(self):
        answer, samples = self.answers.pop(0), np.zeros(0)
        if isinstance(answer, str):
            self._key = answer
        else:
            samples = waveform(answer.open()[0])
        samples = np.pad(samples / max(2 * np.abs(samples).max(initial=0), 1e-3), (8000, 32_000))
        samples = (samples + np.random.default_rng(0).normal(0, 1e-4, len(samples))).astype("f4")
        for start in range(0, len(samples), 1600):
            yield Sound(start * 62_500, samples[start : start + 1600], 16_000)

    def typed(self):
        key, self._key = self._key, ""
        return key


def sit(folder, text, *answers, **settings):
    script, enrolment = Script(*answers), Enrolment(Grammar(text), Takes(folder), **settings)
    Sitting(script, "face", enrolment, script.typed).run()
    assert not script.answers
    kept = read_manifest(folder / "manifest.csv")
    assert {clip.path for clip in kept} == set(folder.glob("*.mkv"))
    return enrolment, Counter((clip.speaker, *clip.words) for clip in kept)


def digit(data, number, take):
    return Clip(data / f"fsdd/jackson/{number}_jackson_{take}.wav")


def test_english_asks_again_for_other_speech_and_a_key_redoes_a_take(data, tmp_path, capsys):
    one, seven = ([digit(data, number, take) for take in range(3)] for number in (1, 7))
    order = Clip(data / "other-speech/000.opus")
    answers = order, one[0], seven[0], "r", seven[1], one[1], seven[2], one[2]
    enrolment, kept = sit(tmp_path, "one\nseven", *answers)
    assert kept == {("", "one"): 2, ("", "seven"): 2}
    said = capsys.readouterr().out
    assert 'did not sound like "seven"' in said
    assert 'That sounded like "one"' in said
    assert 'Once more. Say: "seven"' in said
    enrolment.teach(tmp_path / "me.lipbus", "face", 0)
    model = load_model(tmp_path / "me.lipbus")
    assert (model.report.adapted_takes, commands(model, digit(data, 7, 5))) == (4, ["seven"])
    assert model.search_for(Grammar("any other words"))


def test_speech_that_is_never_the_prompt_is_never_kept(data, tmp_path):
    with pytest.raises(InputError, match="--language other"):
        sit(tmp_path, "lights off", *[digit(data, 7, 0)] * 5)
    assert not list(tmp_path.iterdir())


def test_another_language_is_checked_against_its_takes_and_a_person_is_added(
    arabic, tmp_path, capsys
):
    five, right, stop = (arabic["a3", word] for word in ("five", "right", "stop"))
    # The words are spelt as English ones, so the first take has to be insisted on.
    answers = five[0], "k", five[2], right[0], right[1], stop[0], five[3], right[2]
    enrolment, kept = sit(tmp_path, "five\nright", *answers)
    assert not enrolment.is_english
    problems = [line for line in capsys.readouterr().out.splitlines() if line.startswith(" ")]
    expected = ["in English", 'like "five"', 'like "right"', "unlike how you said it before"]
    assert all(itertools.starmap(str.__contains__, zip(problems, expected, strict=True)))

    answers = [arabic["a17", word][take] for take in (0, 1) for word in ("five", "right")]
    _, more = sit(tmp_path, "five\nright", *answers, speaker="Rana")
    assert more - kept == {("rana", "five"): 2, ("rana", "right"): 2}
    assert not Enrolment(enrolment.grammar, Takes(tmp_path), " rana").owed()


def test_a_key_needs_no_enter_and_the_terminal_is_left_as_it_was(monkeypatch):
    keyboard, terminal = pty.openpty()
    with open(terminal) as stdin, open(keyboard, "wb"):
        monkeypatch.setattr("sys.stdin", stdin)
        before = termios.tcgetattr(terminal)
        with keys() as typed:
            assert typed() == ""
            os.write(keyboard, b"R")
            assert wait_until(typed) == "r"
        assert termios.tcgetattr(terminal) == before


def test_two_takes_with_a_camera_teach_the_lips_too_which_do_no_harm(spoken):
    random, recipe = np.random.default_rng(1), read_recipe("default")
    said = [each for each in spoken if each[0][1] in ("fan", "drill")]
    takes = []
    for words, *_ in said * 2:
        samples, frames = talker.say(random, words)
        take = make_take([Sound(0, samples, 16_000)], frames, "mouth", recipe.area)
        takes.append(replace(take, words=words))
    model = train(takes, recipe, "mouth")
    assert "other speech" in model.units.symbols
    for coming in (["audio", "video"], ["video"]):
        for words, samples, frames in said:
            sounds = [Sound(0, samples, 16_000)] if "audio" in coming else []
            events = Pipeline(model, coming).run(sounds, frames)
            assert [e.text for e in events if e.type == "final"] == [" ".join(words)]


def test_takes_of_format_1_teach_a_model_with_nothing_asked_again(tmp_path, clips):
    shutil.copytree(FIXTURES / "talker-v1.takes", tmp_path / "old.takes")
    before = {path.name: path.read_bytes() for path in (tmp_path / "old.takes").iterdir()}
    (tmp_path / "old.txt").write_text("start fan\nstop drill\n")
    lipbus("enroll", tmp_path / "old.txt", "--roi", "mouth", "--language", "other")
    model = load_model(tmp_path / "old.lipbus")
    assert (model.report.takes, model.modalities) == (4, {"audio", "video"})
    assert commands(model, next(c for c in clips if c.words == ("stop", "drill"))) == ["stop drill"]
    assert before == {path.name: path.read_bytes() for path in (tmp_path / "old.takes").iterdir()}


def test_words_taught_in_two_sentences_are_taken_among_new_neighbours(data):
    counts, taught, recipe = Counter(), [], read_recipe("default")
    clips = [c for c in read_manifest(data / "grid/train.csv") if c.words[3] in "aouxy"]
    for clip in clips[:-10]:
        if any(counts[word] < 2 for word in clip.words):
            taught.append(clip)
            counts.update(clip.words)
    takes = [
        replace(make_take(c.open()[0], [], "face", recipe.area), words=c.words) for c in taught
    ]
    grammar = Grammar.of_phrases(dict.fromkeys(clip.words for clip in clips))
    model = enrol(takes, recipe, "face", grammar)
    assert sum(commands(model, clip) == [" ".join(clip.words)] for clip in clips[-10:]) >= 8
