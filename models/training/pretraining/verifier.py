"""Fitting the network that verifies each word, to claims that are true and that are a word off."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from scipy.linalg import block_diag
from torch import Tensor
from torch.nn import functional

from lipbus.models.base.arrays import Stored
from lipbus.models.stages.decoder.verifier import Claim, log_odds_against
from lipbus.models.training.calibrating.regression import Example

N_HIDDEN, N_POOLED = 24, 8
BATCH, EPOCHS, RATE = 48, 16, 8e-3
DECAY, PHONEME_DECAY = 0.05, 0.5
"""The phonemes' own weights decay faster, or they would learn the corpus's words."""


def fit_verifier(examples: Sequence[Example], random: Generator) -> dict[str, Stored]:
    """Each example's cues are a `Claim`."""
    weights = _new_weights(examples[0].cues, random)
    others = [each for name, each in weights.items() if name != "phonemes"]
    optimizer = torch.optim.AdamW(others, weight_decay=DECAY)
    optimizer.add_param_group({"params": [weights["phonemes"]], "weight_decay": PHONEME_DECAY})
    shuffled = [examples[index] for index in random.permutation(len(examples))]
    batches = [_batch(shuffled[at : at + BATCH]) for at in range(0, len(shuffled), BATCH)]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, RATE, total_steps=EPOCHS * len(batches), pct_start=0.1
    )
    for _ in range(EPOCHS):
        for index in random.permutation(len(batches)):
            claim, of_words, answers, counts = batches[index]
            against = (of_words @ log_odds_against(claim, weights).clip(-20, 20).exp()).log()
            optimizer.zero_grad()
            loss = functional.binary_cross_entropy_with_logits(-against[:, 0], answers, counts)
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
            optimizer.step()
            schedule.step()
    return {name: each.detach().numpy() for name, each in weights.items()}


def _new_weights(claim: Claim, random: Generator) -> dict[str, Tensor]:
    shapes = {
        "fits": (claim.fits.shape[1], N_HIDDEN),
        "phonemes": (claim.phonemes.shape[1], N_HIDDEN),
        "tick_bias": (1, N_HIDDEN),
        "tick_output": (N_HIDDEN, N_POOLED),
        **dict.fromkeys(["word_mean", "word_sum", "sentence_mean"], (N_POOLED, N_HIDDEN)),
        "lengths": (2, N_HIDDEN),
        "word_bias": (1, N_HIDDEN),
        "output": (N_HIDDEN, 1),
        "bias": (1, 1),
    }
    return {
        name: torch.tensor(random.normal(size=shape) / (3 * max(shape)) ** 0.5)
        .float()
        .requires_grad_()
        for name, shape in shapes.items()
    }


def _batch(examples: Sequence[Example]) -> tuple[Claim, Tensor, Tensor, Tensor]:
    """The claims joined, the weights of a mean over each one's words, answers and counts."""
    claims, answers, counts = zip(*examples, strict=True)
    joined = [
        block_diag(*parts) if name.startswith("of_") else np.concatenate(parts)
        for name, parts in zip(Claim._fields, zip(*claims, strict=True), strict=True)
    ]
    of_words = block_diag(*(np.full(len(each.lengths), 1 / len(each.lengths)) for each in claims))
    *parts, means, wanted, weights = (
        torch.tensor(each, dtype=torch.float32) for each in (*joined, of_words, answers, counts)
    )
    return Claim(*parts), means, wanted, weights  # type: ignore[arg-type]
