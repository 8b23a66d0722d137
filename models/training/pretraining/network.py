"""The speech encoder in PyTorch: Whisper's, made causal, free of positions, and run once a tick.

Look-ahead is written as delay. Each layer answers for a tick that lies `ahead` ticks back, so the
whole network is a causal function of its input and its state, and one `forward` serves both for
training and, exported, for streaming.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lipbus.models.frontends.mel import triangles
from lipbus.models.frontends.speech_encoder import LogMel

BANDS, FRAMES = 80, 5
WINDOW = 400 + (FRAMES - 1) * 160
"""Samples a tick: the five frames that Whisper's two convolutions reach."""


def whisper_log_mel() -> LogMel:
    """80 bands on Slaney's mel scale, which is linear up to 1 kHz, over frames of 25 ms.

    Whisper's floor follows the loudest frame of a clip, which a stream lacks, so ours is fixed.
    """
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(8) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))
    filters = triangles(edges, 400) * (2 / (edges[2:] - edges[:-2])).astype(np.float32)
    taper = np.hanning(401)[:-1].astype(np.float32)
    return LogMel(filters, taper, hop=160, n_frames=FRAMES, floor=1e-9, gain=0.25, offset=1.0)


class Shape(NamedTuple):
    width: int = 384
    heads: int = 6
    back: int = 30
    """How many ticks each layer's attention sees behind the tick that it answers for."""
    aheads: tuple[int, ...] = (1, 1, 1, 2)
    """And how many ahead, for each layer."""
    middle: int = 2
    """The rows after so many layers are features too. The last layer keeps little but English
    phonemes, and these keep more of what sets apart other languages' words and one voice's."""


class Layer(nn.Module):
    def __init__(self, shape: Shape, ahead: int) -> None:
        super().__init__()
        width, self.heads, self.head_width = shape.width, shape.heads, shape.width // shape.heads
        self.ahead, self.memory = ahead, shape.back + ahead
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width)
        self.attended = nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.offset_bias = nn.Parameter(torch.zeros(self.heads, self.memory + 1))
        """For each head, the preference for each key in reach, oldest first."""

    def new_state(self, batch: int) -> list[Tensor]:
        """The rows that wait for their look-ahead, their queries, and past keys and values."""
        width = self.attended.in_features
        by_head = [
            (batch, self.heads, ticks, self.head_width)
            for ticks in (self.ahead, self.memory, self.memory)
        ]
        return [torch.zeros(size) for size in [(batch, self.ahead, width), *by_head]]

    def project(self, rows: Tensor) -> list[Tensor]:
        """Queries, keys and values, each batch by heads by ticks by features."""
        projected = self.query_key_value(self.attention_norm(rows))
        by_head = projected.reshape(len(rows), -1, 3 * self.heads, self.head_width).transpose(1, 2)
        return list(by_head.split(self.heads, dim=1))

    def forward(
        self, rows: Tensor, state: Sequence[Tensor], block: int | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """`rows` is batch by ticks by width.

        With `block`, attention takes so many ticks at a time, and then rounds alike for any number.
        """
        joined = [
            torch.cat(pair, -2) for pair in zip(state, [rows, *self.project(rows)], strict=True)
        ]
        rows, queries, keys, values = joined
        kept = [
            each[..., -int(old.shape[-2]) :, :] for each, old in zip(joined, state, strict=True)
        ]
        rows, queries = rows[:, : -self.ahead], queries[:, :, : -self.ahead]
        if block:
            reached = torch.arange(0, rows.shape[1], block)[:, None]
            reached = reached + torch.arange(self.memory + block)
            queries = queries.reshape(1, self.heads, -1, block, self.head_width)
            attended = self._attend(queries, keys[:, :, reached], values[:, :, reached], block)
            attended = attended.reshape(1, self.heads, -1, self.head_width)
        else:
            queries, keys, values = (each[:, :, None] for each in (queries, keys, values))
            attended = self._attend(queries, keys, values, rows.shape[1])[:, :, 0]
        rows = rows + self.attended(attended.transpose(1, 2).flatten(2))
        return rows + self.narrow(functional.gelu(self.widen(self.feed_norm(rows)))), kept

    def _attend(self, queries: Tensor, keys: Tensor, values: Tensor, ticks: int) -> Tensor:
        """Each is batch by heads by blocks by ticks by features. Keys reach `memory` ticks more."""
        offsets = torch.arange(self.memory + ticks) - torch.arange(ticks)[:, None]
        bias = self.offset_bias[:, None, offsets.clamp(0, self.memory)]
        bias = bias.masked_fill((offsets < 0) | (offsets > self.memory), -1e4)
        logits: Tensor = queries @ keys.transpose(-1, -2) * self.head_width**-0.5 + bias
        return logits.softmax(-1) @ values


class Encoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, self.delay = shape, sum(shape.aheads)
        self.first = nn.Linear(3 * BANDS, shape.width)
        self.second = nn.Linear(3 * shape.width, shape.width)
        self.shift = nn.Parameter(torch.zeros(shape.width))
        """Stands where Whisper added each frame's position."""
        self.layers = nn.ModuleList(Layer(shape, ahead) for ahead in shape.aheads)
        self.norm = nn.LayerNorm(shape.width)
        self.middle_scale = nn.Buffer(torch.ones(shape.width))
        self.middle_centre = nn.Buffer(torch.zeros(shape.width))
        self.block: int | None = None
        """Set for export; see `Layer.forward`."""

    def each_layer(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def new_state(self, batch: int) -> list[Tensor]:
        """Each layer's, and then the middle rows that wait for the last layer's."""
        own = [part for layer in self.each_layer() for part in layer.new_state(batch)]
        wait = sum(self.shape.aheads[self.shape.middle :])
        return [*own, torch.zeros(batch, wait, self.shape.width)]

    def stem(self, mels: Tensor) -> Tensor:
        """Whisper's convolutions, at the middle frame of each tick alone."""
        triples = torch.cat([mels[:, :, at : at + 3] for at in range(3)], -1)
        return functional.gelu(self.second(functional.gelu(self.first(triples)).flatten(2)))

    def forward(self, mels: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """Batch by ticks by frames by bands, as features `delay` ticks late and the new state.

        The features are the last layer's, and then as many from the middle.
        """
        rows, kept = [self.stem(mels) + self.shift], []
        for number, layer in enumerate(self.layers):
            made, own = layer(rows[-1], state[4 * number : 4 * number + 4], self.block)
            rows.append(made)
            kept += own
        middle, wait = torch.cat([state[-1], rows[self.shape.middle]], 1), int(state[-1].shape[1])
        scaled = (middle[:, :-wait] - self.middle_centre) * self.middle_scale
        return torch.cat([self.norm(rows[-1]), scaled], -1), *kept, middle[:, -wait:]

    @torch.no_grad()
    def standardise_middle(self, mels: Tensor) -> None:
        """Once: centres them on that sound, and spreads each as widely as the last layer's."""
        features = self(mels, *self.new_state(len(mels)))[0][:, self.delay :]
        last, middle = features.flatten(0, 1).chunk(2, dim=1)
        self.middle_centre.copy_(middle.mean(0))
        self.middle_scale.copy_((last.var(0).mean() / (middle.var(0) + 1e-6)).sqrt())
