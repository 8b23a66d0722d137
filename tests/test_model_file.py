import contextlib
import hashlib
import io
import json
import pickle
import zipfile
from functools import reduce
from operator import getitem
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support import FIXTURES, TALKER_MODEL

from lipbus.models import format1
from lipbus.models.base.errors import InputError
from lipbus.models.base.files import written_whole
from lipbus.models.frontends.face import networks
from lipbus.models.model import fingerprint
from lipbus.models.model_file import BUNDLED, load_model, save_model
from lipbus.models.stages.decoder.cues import SentenceCues


def rewritten(path, change, source=TALKER_MODEL):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(path, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        for name, data in (members | change(members)).items():
            new.writestr(name, data)
    return path


def array_bytes(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_a_stored_model_is_saved_again_with_nothing_lost(model, tmp_path):
    save_model(model, tmp_path / "again.lipbus")
    assert fingerprint(load_model(tmp_path / "again.lipbus")) == fingerprint(model)


def test_format_1_keeps_every_array_and_gives_the_confidences_that_it_gave(model):
    with zipfile.ZipFile(TALKER_MODEL) as archive:
        old = json.loads(archive.read("model.json"))["model"]
        stored = {n: np.load(io.BytesIO(archive.read(n))) for n in archive.namelist()[:-1]}
    kept = []
    msgspec.to_builtins(model, enc_hook=lambda array: kept.append(array))
    judged = {old["judge"]["command"], old["judge"]["word"]}
    for name in stored.keys() - judged:
        assert any(np.array_equal(stored[name], array) for array in kept), name
    cues, weights = np.array([-1, -2, 1, 3, -0.5, 0.4]), stored[old["judge"]["command"]][1]
    named = SentenceCues(*cues[:-1], apartness=-cues[-1])
    expected = 1 / (1 + np.exp(-(cues @ weights[:-1] + weights[-1])))
    assert model.decoder.rejector.with_lips(named) == pytest.approx(expected)


def test_the_fingerprint_and_the_features_follow_a_stored_parameter(model, tmp_path):
    (first,) = model.audio.inputs
    changed = replace(first, front_end=replace(first.front_end, compression=0.2))
    save_model(replace(model, audio=replace(model.audio, inputs=[changed])), tmp_path / "m")
    other, windows = load_model(tmp_path / "m"), np.ones((1, first.front_end.window), np.float32)
    assert other.features_fingerprint() != model.features_fingerprint()
    assert format1.features_fingerprint(model)
    assert format1.features_fingerprint(other) is None
    assert not np.allclose(*(each.front_ends["audio"].describe(windows) for each in (model, other)))


def test_a_fault_in_a_stage_is_not_blamed_on_the_model(monkeypatch):
    monkeypatch.setattr("lipbus.models.stages.fusion.stage.Fuser.push", None)
    with pytest.raises(TypeError):
        load_model(TALKER_MODEL)


@settings(max_examples=30)
@given(st.floats(0, 0.999))
def test_a_model_cut_short_gets_a_clear_message(tmp_path, share):
    whole = TALKER_MODEL.read_bytes()
    (tmp_path / "m").write_bytes(whole[: int(len(whole) * share)])
    with pytest.raises(InputError, match="damaged, cut short"):
        load_model(tmp_path / "m")


@settings(max_examples=40)
@given(st.floats(0, 0.999))
def test_a_changed_byte_is_noticed_or_harmless(model, tmp_path, share):
    data = bytearray(TALKER_MODEL.read_bytes())
    data[int(len(data) * share)] ^= 0x55
    (tmp_path / "m").write_bytes(data)
    with contextlib.suppress(InputError):
        np.testing.assert_equal(
            load_model(tmp_path / "m").video.machine.weights, model.video.machine.weights
        )


def test_a_newer_model_asks_for_an_upgrade(tmp_path):
    with pytest.raises(InputError, match=r"format 3.*upgrade"):
        load_model(rewritten(tmp_path / "m", lambda _: {"model.json": json.dumps({"version": 3})}))


def test_arrays_that_do_not_fit_together_are_refused(model, tmp_path):
    def shrink(members):
        name = json.loads(members["model.json"])["model"]["video"]["machine"]["weights"]
        return {name: array_bytes(model.video.machine.weights[:5])}

    with pytest.raises(InputError, match="damaged"):
        load_model(rewritten(tmp_path / "m", shrink))


def test_loading_never_unpickles(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    for payload in (pickle.dumps(Trap()), array_bytes(np.array([Trap()]))):
        with pytest.raises(InputError):
            load_model(rewritten(tmp_path / "m", lambda _, payload=payload: {"0.npy": payload}))
    assert not (tmp_path / "sprung").exists()


def test_a_failed_write_leaves_the_old_file_whole(tmp_path):
    (tmp_path / "m").write_text("old")
    with contextlib.suppress(OSError), written_whole(tmp_path / "m") as file:
        file.write(b"half")
        raise OSError("disk full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["english", "digits", "grid"])
def test_a_bundled_model_is_small_and_has_a_card(name):
    assert load_model(name).modalities == ({"audio"} if name == "english" else {"audio", "video"})
    assert (BUNDLED / f"{name}.lipbus").stat().st_size < 12_000_000
    assert "rebuild" in (BUNDLED / f"{name}.md").read_text().lower()


def test_a_model_stored_in_format_2_opens_whole(model):
    assert fingerprint(load_model(FIXTURES / "talker-v2.lipbus")) == fingerprint(model)


def settings_of(value, path=""):
    """Each number and name in a model, by its place."""
    if isinstance(value, dict):
        return {k: v for key in value for k, v in settings_of(value[key], f"{path}/{key}").items()}
    if isinstance(value, list | tuple) and any(isinstance(part, dict) for part in value):
        return settings_of(dict(enumerate(value)), path)
    return {path: json.loads(json.dumps(value))}


def test_a_parameter_that_an_old_file_lacks_keeps_its_value(model):
    """If this fails, a default has changed: give its old value in `format1.py`."""
    plain = msgspec.to_builtins(model, enc_hook=lambda _: "array")
    pinned = json.loads((FIXTURES / "talker-settings.json").read_text())
    assert len(pinned) > 100
    assert settings_of(plain).items() >= pinned.items()


@pytest.mark.parametrize(
    "part", ["crowd/tracker/key/lost", "crowd/lookout/part_span", "speaker/takeover"]
)
def test_the_fingerprint_follows_the_face_tracker(model, tmp_path, part):
    def halve(members):
        whole = json.loads(members["model.json"])
        *outer, name = f"front_end/area/{part}".split("/")
        reduce(getitem, outer, whole["model"]["video"]["inputs"][0])[name] /= 2
        return {"model.json": json.dumps(whole)}

    save_model(model, tmp_path / "whole")
    other = load_model(rewritten(tmp_path / "m", halve, tmp_path / "whole"))
    assert other.features_fingerprint() != model.features_fingerprint()


def test_the_face_networks_that_models_name_never_change():
    folder = Path(networks.__file__).parent
    digests = {
        p.stem: hashlib.sha256(p.read_bytes()).hexdigest()[:12] for p in folder.glob("*.onnx")
    }
    assert digests == {
        "face_detection_short_range": "b5b64c9189eb",
        "face_landmark": "34ff1e7f01ee",
    }
