import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import events, lipbus, texts

import lipbus as package
from lipbus.clips.manifest import read_manifest
from lipbus.models.base.ticks import MODALITIES, Frame, Sound, tick_time
from lipbus.models.frontends.timeline.grid import drain
from lipbus.models.model_file import load_model
from lipbus.models.pipeline import new_classifier, new_extractor
from lipbus.models.stages.classifier.decider import decide_clip
from lipbus.models.training.augmenting.scenes import Scene, unchanged
from lipbus.models.training.data.takes import make_take

TOY = """
import numpy as np

from lipbus.models.frontends.context import Context
from lipbus.models.frontends.front_end import SoundFrontEnd


class Bins(SoundFrontEnd, kw_only=True, frozen=True, tag="bins"):
    shrinkage = 0.05

    n_bins: int

    @classmethod
    def new(cls, settings):
        return cls(context=Context([-2, 0, 2], memory=45), window=512, n_bins=32)

    def describe(self, windows):
        power = np.abs(np.fft.rfft(windows * np.hanning(self.window))[:, 1:]) ** 2
        return np.log(power.reshape(len(windows), self.n_bins, -1).sum(axis=2) + 1e-6)
"""


def test_a_new_front_end_is_one_file(clips, paths, said, tmp_path):
    shutil.copytree(Path(package.__file__).parent, tmp_path / "lipbus", symlinks=True)
    (tmp_path / "lipbus/models/frontends/bins.py").write_text(TOY)
    (tmp_path / "toy.toml").write_text(
        '[sound]\nfeatures = "bins"\n[lips]\nfeatures = "none"\n[training]\nticks = 3000\n'
    )
    rows = [f"{clip.path},{' '.join(clip.words)}" for clip in clips]
    (tmp_path / "all.csv").write_text("\n".join(["path,text", *rows]))
    there = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    lipbus("train", "all.csv", "--recipe", "toy.toml", "-o", "toy.lipbus", **there)
    heard = events("replay", *paths, "-m", "toy.lipbus", "--speed", 0, "--no-reject", **there)
    assert texts(heard) == said
    assert "bins" in lipbus("info", tmp_path / "toy.lipbus", status=1).stderr


@pytest.mark.parametrize("modality", MODALITIES)
def test_streaming_gives_the_posteriors_that_training_saw(data, modality):
    """With a gap in each stream, and a stretch in which the mouth check finds no mouth."""
    model, clip = load_model("grid"), read_manifest(data / "grid" / "dev.csv")[0]
    take, stream = make_take(*clip.open(), "face", model.area), model.streams[modality]
    take.sound[20_000:24_000], take.seen[30:42] = 0, False
    take.crops[55:60] = np.arange(48) % 8 * 30
    (front_end,), scene = stream.front_ends, Scene(take, np.arange(take.ticks, dtype=float))
    if modality == "audio":
        block = scene.sound(front_end, lambda samples, _: samples)
    else:
        block = scene.lips(front_end, unchanged)
    trained = decide_clip(stream, {modality: block})

    model.roi = "mouth"  # The crops are given as they are, less their margin.
    extractor, classifier = new_extractor(model, [modality], 0), new_classifier(model, modality)
    frames = [Frame(tick_time(n), take.crops[n, 3:-3, 3:-3]) for n in np.flatnonzero(take.seen)]
    pieces = [Sound(0, take.sound, 16000)], frames
    ticks = drain(*pieces, extractor.lagging, extractor.push, extractor.end)
    made = [each for tick in ticks for each in classifier.push(tick)] + classifier.flush()
    # Ticks beside the gap in the pictures are held by the grid, so only those before it must agree.
    alike = 26 if modality == "video" else take.ticks - 10
    assert [each.log_posteriors is not None for each in made[:alike]] == trained.present[
        :alike
    ].tolist()
    streamed = [each.log_posteriors for each in made[:alike] if each.log_posteriors is not None]
    expected = stream.machine.log_posteriors(trained.decisions)[: len(streamed)]
    np.testing.assert_allclose(np.exp(streamed), np.exp(expected), atol=0.02)
    if modality == "video":
        assert not trained.present[55:60].any()
        assert all(each.log_posteriors is None for each in made[55:60])
