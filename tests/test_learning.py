"""`--learn`, on real processes, and the checks that keep it from learning its own mistakes."""

import os
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from support import lipbus

from lipbus.clips.manifest import read_manifest
from lipbus.clips.takes import load_takes
from lipbus.models.language.grammar import Grammar
from lipbus.models.model_file import BUNDLED, load_model
from lipbus.teaching.learning import learner
from lipbus.teaching.learning.checks import is_clear


@pytest.fixture(scope="module")
def grid(data):
    return Grammar.read(data / "grid/grid.jsgf"), read_manifest(data / "grid/train.csv")[:20]


def test_a_replay_learns_lips_into_the_file_and_keeps_nothing_else(grid, data, tmp_path):
    folder, model = tmp_path / "home", tmp_path / "home" / "me.lipbus"
    folder.mkdir()
    model.write_bytes(first := (BUNDLED / "english.lipbus").read_bytes())
    places = dict.fromkeys(("HOME", "TMPDIR", "XDG_CACHE_HOME"), str(folder))
    options = "--grammar", data / "grid/grid.jsgf", "--speed", 0, "--learn", model
    log = lipbus(
        "replay", *(clip.path for clip in grid[1]), *options, env=os.environ | places
    ).stderr
    print(log)
    assert f"learnt {model}" in log
    learnt = load_model(model)
    assert learnt.video
    assert 6 <= learnt.report.adapted_takes <= 15
    assert (folder / "me.before.lipbus").read_bytes() == first
    kept = {path.name for path in folder.rglob("*") if path.is_file()}
    assert kept == {"me.lipbus", "me.before.lipbus"}


def test_only_what_is_sure_by_clear_sound_is_learnt(grid):
    english = load_model("english")
    search, takes = english.search_for(grid[0]), load_takes(grid[1][:4], "face", english.area)
    take = next(take for take in takes if is_clear(english, search, take))
    hiss = np.random.default_rng(0).normal(0, take.sound.std() / 2, len(take.sound))
    assert not is_clear(english, search, replace(take, sound=(take.sound + hiss).astype("f4")))
    assert not is_clear(english, search, replace(take, words=("set", *take.words[:0:-1])))
    assert not is_clear(english, search, replace(take, seen=~take.seen))


def test_a_model_that_does_worse_on_the_commands_held_back_is_not_kept(grid, tmp_path, monkeypatch):
    english, given = load_model("english"), []

    def deafened(model, takes, **_):
        given.extend(takes)
        machine = msgspec.structs.replace(model.audio.machine, weights=-model.audio.machine.weights)
        return msgspec.structs.replace(
            model, audio=msgspec.structs.replace(model.audio, machine=machine)
        )

    monkeypatch.setattr(learner, "adapt", deafened)
    pupil = learner.Learner(english, tmp_path / "me.lipbus", grid[0], None)
    for take in load_takes(grid[1][2:13], "face", english.area):
        pupil.add(take)
    pupil.learn()
    assert 0 < len(given) < pupil.n_clear
    assert not list(tmp_path.iterdir())


def test_learning_refuses_a_file_that_is_no_model_and_a_missing_stream(tmp_path, paths):
    notes = tmp_path / "notes.txt"
    notes.write_text("mine")
    assert "is not a model" in lipbus("listen", "--learn", notes, status=1).stderr
    assert notes.read_text() == "mine"
    refused = lipbus("replay", paths[0], "--modality", "audio", "--learn", tmp_path / "m", status=1)
    assert "both sound and pictures" in refused.stderr
