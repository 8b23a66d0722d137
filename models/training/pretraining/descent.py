"""The long run of gradient descent, which can be stopped and taken up again."""

import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lipbus.models.base.files import written_whole
from lipbus.models.training.pretraining.criterion import Criterion
from lipbus.models.training.pretraining.crops import Cropper
from lipbus.models.training.pretraining.network import Encoder

BATCH = 5
MATRIX_RATE, OTHER_RATE = 1.1e-4, 1e-3
"""Whisper's matrices move slowly, since they hold what it learnt of accents and microphones."""
ANCHORING = 2.0
"""They also decay toward where they began, or the noise of small batches would wear that away."""
WARM_UP_STEPS, SAVE_EVERY = 100, 200
STEADY_SHARE = 0.4
"""The rate holds for this much of the run, and then falls evenly to nothing."""


def descend(
    encoder: Encoder,
    criterion: Criterion,
    cropper: Cropper,
    steps: int,
    checkpoint: Path,
    progress: Callable[[str], None],
) -> None:
    """Trains both in place, going on from `checkpoint` if it exists."""
    torch.set_flush_denormal(True)
    both = torch.nn.ModuleDict({"encoder": encoder, "criterion": criterion})
    matrices = [each.weight for each in encoder.modules() if isinstance(each, torch.nn.Linear)]
    others = [each for each in both.parameters() if all(each is not m for m in matrices)]
    groups: list[dict[str, Any]] = [{"params": matrices}, {"params": others}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0, fused=True)
    anchors = [matrix.detach().clone() for matrix in matrices]
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        both.load_state_dict(saved["weights"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["step"]
    sums: Counter[str] = Counter()
    began, reported = time.monotonic(), done
    for step in range(done + 1, steps + 1):
        share = min(step / WARM_UP_STEPS, 1, (1 - (step - 1) / steps) / (1 - STEADY_SHARE))
        optimizer.param_groups[0]["lr"] = MATRIX_RATE * share * min(step / WARM_UP_STEPS, 1)
        optimizer.param_groups[1]["lr"] = OTHER_RATE * max(share, 0.5 * (step < WARM_UP_STEPS))
        cropper.reseed(step)
        crops = [cropper.crop() for _ in range(BATCH)]
        mels = torch.from_numpy(np.array([crop.mels for crop in crops]))
        features = encoder(mels, *encoder.new_state(BATCH))[0]
        losses = criterion(features[:, encoder.delay :, : encoder.shape.width], crops)
        optimizer.zero_grad()
        losses["total"].backward()
        torch.nn.utils.clip_grad_norm_(both.parameters(), 2.0, error_if_nonfinite=True)
        optimizer.step()
        for matrix, anchor in zip(matrices, anchors, strict=True):
            matrix.data.lerp_(anchor, ANCHORING * optimizer.param_groups[0]["lr"])
        sums.update({name: loss.item() for name, loss in losses.items()})
        if step % SAVE_EVERY == 0 or step == steps:
            with written_whole(checkpoint) as file:
                state = {"weights": both.state_dict(), "optimizer": optimizer.state_dict()}
                torch.save(state | {"step": step}, file)
            minutes = (time.monotonic() - began) / (step - done) * (steps - step) / 60
            means = ", ".join(
                f"{name} {total / (step - reported):.3f}" for name, total in sums.items()
            )
            progress(f"Step {step} of {steps}, {minutes:.0f} minutes to go. Losses: {means}")
            sums, reported = Counter(), step
