"""Starting the encoder from Whisper's weights."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from lipbus.models.base.ticks import TICK_RATE
from lipbus.models.training.pretraining.network import Encoder, Layer, Shape

WHISPER_RATE = 50
NAMES = {
    "attention_norm": "self_attn_layer_norm",
    "feed_norm": "final_layer_norm",
    "attended": "self_attn.out_proj",
    "widen": "fc1",
    "narrow": "fc2",
}


@torch.no_grad()
def from_whisper(path: Path, mels: Tensor) -> Encoder:
    """`path` is the tiny model's `.safetensors`. `mels` is a batch of speech, as `Encoder` takes.

    Whisper adds each frame's position, of which an endless stream would run out. Each head gets a
    bias for each offset instead, set so that its mean attention to that offset stays as it was.
    """
    theirs = {name.removeprefix("model.encoder."): each for name, each in load_file(path).items()}
    encoder = Encoder(Shape())
    ours = encoder.state_dict()
    for kind in ("weight", "bias"):
        ours[f"norm.{kind}"] = theirs[f"layer_norm.{kind}"]
        for own, name in (("first", "conv1"), ("second", "conv2")):
            value = theirs[f"{name}.{kind}"]
            ours[f"{own}.{kind}"] = value.transpose(1, 2).flatten(1) if kind == "weight" else value
        for number in range(len(encoder.layers)):
            prefix = f"layers.{number}"
            for own, name in NAMES.items():
                ours[f"{prefix}.{own}.{kind}"] = theirs[f"{prefix}.{name}.{kind}"]
            no_bias = torch.zeros(encoder.shape.width)
            parts = [
                theirs.get(f"{prefix}.self_attn.{part}_proj.{kind}", no_bias) for part in "qkv"
            ]
            ours[f"{prefix}.query_key_value.{kind}"] = torch.cat(parts)
    encoder.load_state_dict(ours)

    frames = torch.arange(mels.shape[1]) * WHISPER_RATE / TICK_RATE
    starts = torch.linspace(0, 400, len(mels))[:, None]
    positions = theirs["embed_positions.weight"][(starts + frames).round().long()].float()
    encoder.shift.copy_(positions.mean((0, 1)))
    placed, unplaced = encoder.stem(mels) + positions, encoder.stem(mels) + encoder.shift
    for layer in encoder.each_layer():
        state = layer.new_state(len(mels))
        wanted = _mean_attention(layer, placed)
        placed = layer(placed, state)[0]
        for _ in range(10):
            layer.offset_bias.add_((wanted / _mean_attention(layer, unplaced)).log())
        unplaced = layer(unplaced, state)[0]
    return encoder


def _mean_attention(layer: Layer, rows: Tensor) -> Tensor:
    """Heads by offsets."""
    queries, keys, _ = layer.project(rows)
    windows = keys.unfold(2, layer.memory + 1, 1)
    queries = queries[:, :, layer.memory - layer.ahead : -layer.ahead, None]
    logits = (queries @ windows)[:, :, :, 0] * keys.shape[-1] ** -0.5
    return functional.softmax(logits + layer.offset_bias[:, None], -1).mean((0, 2)) + 1e-4
