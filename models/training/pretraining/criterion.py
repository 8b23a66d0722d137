"""The linear SVM over phoneme states, and the losses that train it together with the encoder.

Both losses are Crammer and Singer's hinge with its maximum softened. One sets each tick's unit
against its rivals. The other sets the spoken sequence against all other sequences (boosted MMI),
which is the comparison that the decoder makes, and so teaches how much a tick is worth.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.stages.decoder.verifier import phonemes_of_units
from lipbus.models.training.pretraining.crops import Crop

N_PHONEMES = 39
N_UNITS = 1 + 2 * N_PHONEMES
"""Silence, and then the first and the second half of each phoneme."""
PHONEME_OF = phonemes_of_units(N_UNITS)
TICK_MARGIN, SEQUENCE_MARGIN = 1.0, 0.15
TICK_WEIGHT, NEIGHBOUR_WEIGHT = 0.5, 0.1
TOLERANCE = 2
"""How many ticks a phoneme may stray from where the aligner put it."""


def units_of(crop: Crop) -> Ints:
    """Each tick's unit. A phoneme of one tick has no second half."""
    phonemes, lengths = crop.phonemes.repeat(crop.lengths), crop.lengths.repeat(crop.lengths)
    elapsed = np.arange(len(phonemes)) - (crop.lengths.cumsum() - crop.lengths).repeat(crop.lengths)
    units: Ints = np.maximum(2 * phonemes - (2 * elapsed < lengths), 0)
    return units


def count_transitions(crops: Sequence[Crop]) -> Floats:
    """Units by units: how often each follows each, smoothed over what the topology allows."""
    units = np.arange(N_UNITS)
    may_start = (units % 2 == 1) | (units == 0)
    counts: Floats = 0.3 * (
        may_start | np.eye(N_UNITS, dtype=bool) | np.eye(N_UNITS, k=1, dtype=bool)
    )
    for labels in map(units_of, crops):
        np.add.at(counts, (labels[:-1], labels[1:]), 1)
    return counts


def forward_backward(likelihoods: Floats, transitions: Floats) -> tuple[Floats, Floats]:
    """Each state's occupancy at each tick, and each sequence's log likelihood.

    `likelihoods` is ticks by batch by states, and `transitions` is [batch by] states by states.
    """
    forward, scales = np.empty_like(likelihoods), np.empty((*likelihoods.shape[:2], 1))
    belief = np.ones_like(likelihoods[0])
    for tick, now in enumerate(likelihoods):
        belief = belief * now
        scales[tick] = belief.sum(axis=1, keepdims=True)
        forward[tick] = belief / scales[tick]
        belief = (forward[tick][:, None] @ transitions)[:, 0]
    belief = np.ones_like(belief)
    for tick in reversed(range(len(likelihoods))):
        forward[tick] *= belief
        belief = (transitions @ (belief * likelihoods[tick] / scales[tick])[..., None])[..., 0]
    return forward, np.log(scales).sum(axis=(0, 2))


def spoken_occupancies(
    crops: Sequence[Crop], likelihoods: Floats, bigram: Floats
) -> tuple[Floats, Floats]:
    """`forward_backward` through each crop's own phonemes, summed by unit."""
    ticks, size = (
        np.arange(len(likelihoods))[:, None],
        2 * max(len(crop.phonemes) for crop in crops),
    )
    units = np.zeros((len(crops), size), int)
    allowed = np.zeros((len(ticks), len(crops), size))
    transitions = np.zeros((len(crops), size, size))
    for number, crop in enumerate(crops):
        own = np.maximum(2 * crop.phonemes[:, None] - [1, 0], 0).ravel()
        stops = crop.lengths.cumsum().repeat(2)
        starts, states = stops - crop.lengths.repeat(2), np.arange(len(own))
        is_near = (ticks >= starts - TOLERANCE) & (ticks < stops + TOLERANCE)
        units[number, states] = own
        allowed[:, number, states] = is_near & ((own > 0) | (states % 2 == 0))
        steps = states - states[:, None]
        is_way = (steps == 0) | (steps == 1) | ((steps == 2) & (states % 2 == 0))
        transitions[number, : len(own), : len(own)] = is_way * bigram[np.ix_(own, own)]
    by_state = np.take_along_axis(likelihoods, units[None], axis=2) * allowed
    occupancies, totals = forward_backward(by_state, transitions)
    by_unit = occupancies.swapaxes(0, 1) @ np.eye(N_UNITS)[units]
    return by_unit.swapaxes(0, 1), totals


class Criterion(nn.Module):
    counts: Tensor

    def __init__(self, width: int, counts: Floats) -> None:
        super().__init__()
        self.register_buffer("counts", torch.tensor(counts))
        self.svm = nn.Linear(width, N_UNITS)
        self.neighbours = nn.Linear(width, 2 * (N_PHONEMES + 1))
        """Names the phonemes before and after, which keeps context in the features."""
        for linear in (self.svm, self.neighbours):
            nn.init.zeros_(linear.weight)
        priors = counts.sum(axis=1) / counts.sum()
        self.svm.bias.data = torch.tensor(np.log(priors), dtype=torch.float32)
        self.log_priors = nn.Parameter(self.svm.bias.data.clone())
        self.scale = nn.Parameter(torch.tensor(0.6))
        """What a tick's scaled log likelihood is worth against the transitions."""

    def forward(self, features: Tensor, crops: Sequence[Crop]) -> dict[str, Tensor]:
        """`features` is batch by ticks by width, from each crop's start. Losses are a tick's."""
        ticks = features.shape[1]
        labels = torch.tensor(np.array([units_of(crop)[:ticks] for crop in crops]))
        known = torch.tensor(np.array([crop.is_known[:ticks] for crop in crops])).float()
        is_rival = torch.tensor(PHONEME_OF[labels][..., None] != PHONEME_OF)
        decisions = self.svm(features)
        scores = self.scale * (decisions.log_softmax(-1) - self.log_priors) * known[..., None]

        boosted = (scores.detach() + SEQUENCE_MARGIN * is_rival).double()
        likelihoods = (boosted - boosted.amax(-1, keepdim=True)).clamp(min=-25).exp()
        by_tick = likelihoods.transpose(0, 1).contiguous().numpy()
        bigram = (self.counts / self.counts.sum(1, keepdim=True)).numpy()
        spoken, right = spoken_occupancies(crops, by_tick, bigram)
        rivals, everything = forward_backward(by_tick, bigram)
        wanted, found = (torch.tensor(each).float().transpose(0, 1) for each in (spoken, rivals))
        pull = ((found - wanted) * scores).sum() / labels.numel()
        sequence = pull - pull.detach() + float((everything - right).sum()) / labels.numel()

        targets = (wanted + functional.one_hot(labels, N_UNITS)) / 2
        hinge = -(targets * (decisions + TICK_MARGIN * is_rival).log_softmax(-1)).sum(-1)
        around = torch.tensor(np.array([_neighbours(crop)[:ticks] for crop in crops]))
        guesses = self.neighbours(features).unflatten(-1, (2, -1)).log_softmax(-1)
        context = -guesses.gather(-1, around[..., None]).sum((2, 3))
        tick, context = (hinge * known).mean(), (context * known * (labels > 0)).mean()
        total = sequence + TICK_WEIGHT * tick + NEIGHBOUR_WEIGHT * context
        return {"total": total, "sequence": sequence, "tick": tick}


def _neighbours(crop: Crop) -> Ints:
    """Ticks by 2: the phoneme before each tick's, and the one after."""
    padded = np.pad(crop.phonemes, 1)
    return np.stack([padded[:-2], padded[2:]], axis=1).repeat(crop.lengths, axis=0)
