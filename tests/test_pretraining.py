import itertools
import signal
import subprocess
from importlib.util import find_spec

import numpy as np
import pytest
from msgspec.structs import replace
from support import LIPBUS, lipbus, need

from lipbus.clips.manifest import read_manifest, write_manifest
from lipbus.models.model_file import load_model
from lipbus.models.training.pretraining.rhymes import close_to


@pytest.fixture(scope="module")
def torch():
    need(find_spec("torch") and find_spec("onnx"), "the `pretrain` extra")
    import torch

    return torch


def test_forward_backward_sums_every_path(torch):
    from lipbus.models.training.pretraining.criterion import forward_backward

    random = np.random.default_rng(0)
    likelihoods, transitions = random.random((4, 1, 3)), random.random((3, 3))
    expected = np.zeros((4, 3))
    for path in itertools.product(range(3), repeat=4):
        weight = likelihoods[range(4), 0, path].prod() * transitions[path[:-1], path[1:]].prod()
        expected[range(4), path] += weight
    occupancies, totals = forward_backward(likelihoods, transitions)
    np.testing.assert_allclose(occupancies[:, 0], expected / expected[0].sum())
    assert totals[0] == pytest.approx(np.log(expected[0].sum()))


def test_the_exported_encoder_streams_what_training_computes_whole(torch):
    from lipbus.models.training.pretraining.export import export
    from lipbus.models.training.pretraining.network import Encoder, Shape

    torch.manual_seed(0)
    encoder = Encoder(Shape(width=48, heads=2, back=6))
    for layer in encoder.each_layer():
        torch.nn.init.normal_(layer.offset_bias)
    front_end = load_model("english").front_ends["audio"]
    windows = np.random.default_rng(0).normal(size=(60, front_end.window)).astype(np.float32)
    windows *= np.random.default_rng(1).random((60, 1), np.float32) ** 4
    mels = torch.from_numpy(front_end.log_mel(windows))[None]
    encoder.standardise_middle(mels)
    front_end = replace(front_end, network=export(encoder, mels))
    front_end = front_end.with_context(typical=np.zeros(2 * 48, np.float32))
    expected = encoder(mels, *encoder.new_state(1))[0][0, encoder.delay :].detach().numpy()
    streamed = front_end.describe_clip(windows, np.ones(60, bool)).features[: len(expected)]
    assert np.abs(streamed - expected).mean() < 0.04 < np.abs(streamed[1:] - expected[:-1]).mean()
    last, middle = np.hsplit(expected, 2)
    np.testing.assert_allclose(middle.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(middle.var(axis=0), last.var(axis=0).mean(), rtol=0.01)


def random_whisper(torch, path):
    from safetensors.torch import save_file

    shapes = {"conv1": (384, 80, 3), "conv2": (384, 384, 3), "layer_norm": (384,)}
    own = {
        "self_attn_layer_norm": (384,),
        "final_layer_norm": (384,),
        "fc1": (1536, 384),
        "fc2": (384, 1536),
    }
    own |= {f"self_attn.{part}_proj": (384, 384) for part in ("q", "k", "v", "out")}
    shapes |= {f"layers.{n}.{name}": shape for n in range(4) for name, shape in own.items()}
    tensors = {f"{name}.weight": torch.randn(shape) / 30 for name, shape in shapes.items()}
    tensors |= {f"{name}.bias": torch.zeros(shape[0]) for name, shape in shapes.items()}
    tensors["embed_positions.weight"] = torch.randn(1500, 384)
    save_file({f"model.encoder.{name}": each for name, each in tensors.items()}, path)


def test_one_command_builds_a_toy_english_and_goes_on_after_ctrl_c(torch, data, tmp_path):
    clips = read_manifest(data / "speech/train.csv")
    own = [
        [clip for clip in clips if clip.speaker == f"an4-{name}"][:3]
        for name in ("fash", "ftal", "fbbh")
    ]
    write_manifest(tmp_path / "speech.csv", [clip for each in own for clip in each])
    random_whisper(torch, tmp_path / "whisper")
    command = [
        "pretrain",
        "speech.csv",
        "--work",
        "work",
        "--whisper",
        "whisper",
        "--steps",
        "3",
        "-o",
        "toy.lipbus",
    ]
    with subprocess.Popen(
        [*LIPBUS, *command], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as first:
        assert any("Step 3 of 3" in line for line in first.stderr)
        first.send_signal(signal.SIGINT)
    assert not (tmp_path / "toy.lipbus").exists()
    kept = {path: path.stat().st_mtime_ns for path in (tmp_path / "work").glob("[ad]*")}
    assert "Step" not in lipbus(*command, cwd=tmp_path).stderr
    assert len(kept) == 2
    assert kept == {path: path.stat().st_mtime_ns for path in kept}
    model = load_model(tmp_path / "toy.lipbus")
    assert (model.report.takes, model.report.held_out_takes) == (6, 3)
    assert lipbus("transcribe", own[0][0].path, "-m", tmp_path / "toy.lipbus", "--no-reject").stdout
    write_manifest(tmp_path / "speech.csv", own[0])
    assert "other clips" in lipbus(*command, cwd=tmp_path, status=1).stderr


def test_a_made_up_word_keeps_the_vowels_and_is_never_the_word_itself():
    random, feed = np.random.default_rng(0), [("f", "iy", "d")]
    made = {close_to(feed, ("s", "p", "aa", "r", "k"), random) for _ in range(20)}
    assert made == {("s", "p", "iy", "d"), ("f", "iy", "r", "k")}
    assert {close_to(feed, ("f", "ow", "d"), random) for _ in range(20)} == {None}
