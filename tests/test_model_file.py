import contextlib
import io
import json
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TALKER_MODEL

from lipbus.models.base.errors import InputError
from lipbus.models.base.files import written_whole
from lipbus.models.model_file import BUNDLED, load_model, save_model


def rewritten(path, change):
    with zipfile.ZipFile(TALKER_MODEL) as old, zipfile.ZipFile(path, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        for name, data in (members | change(members)).items():
            new.writestr(name, data)
    return path


def array_bytes(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_a_stored_model_is_saved_again_with_nothing_lost(model, tmp_path):
    save_model(model, tmp_path / "again.lipbus")
    with zipfile.ZipFile(TALKER_MODEL) as old, zipfile.ZipFile(tmp_path / "again.lipbus") as new:
        assert {n: old.read(n) for n in old.namelist()} == {n: new.read(n) for n in new.namelist()}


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
    with pytest.raises(InputError, match=r"format 2.*upgrade"):
        load_model(rewritten(tmp_path / "m", lambda _: {"model.json": json.dumps({"version": 2})}))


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


@pytest.mark.parametrize("name", ["digits", "grid"])
def test_a_bundled_model_is_small_and_has_a_card(name):
    assert load_model(name).modalities == {"audio", "video"}
    assert (BUNDLED / f"{name}.lipbus").stat().st_size < 5_000_000
    assert "rebuild" in (BUNDLED / f"{name}.md").read_text().lower()
