"""The steps that build `english`, in order. Each keeps its result in a folder, to be resumed."""

import pickle
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from lipbus.models.base.arrays import Floats
from lipbus.models.base.errors import InputError
from lipbus.models.base.files import written_whole
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.language.dictionary import Dictionary
from lipbus.models.model import Model, Report
from lipbus.models.training.pretraining.assembly import assemble
from lipbus.models.training.pretraining.corpus import (
    HELD_OUT_EVERY,
    Recording,
    Utterance,
    align_recordings,
)
from lipbus.models.training.pretraining.criterion import Criterion, count_transitions
from lipbus.models.training.pretraining.crops import Cropper
from lipbus.models.training.pretraining.descent import descend
from lipbus.models.training.pretraining.dictionary import build_dictionary
from lipbus.models.training.pretraining.lessons import gather_lessons
from lipbus.models.training.pretraining.rejection import with_rejector
from lipbus.models.training.pretraining.whisper import from_whisper

T = TypeVar("T")
SHARD = 200
TRANSITION_CROPS, SAMPLE_CROPS = 1500, 12


class Plan(NamedTuple):
    whisper: Path
    """Whisper tiny's weights, as `.safetensors`."""
    folder: Path
    steps: int
    seed: int = 0


def build_english(
    recordings: Sequence[Callable[[], Recording]],
    noises: Sequence[Floats],
    plan: Plan,
    progress: Callable[[str], None],
) -> Model:
    """`recordings` are each read when they are needed. `noises` are at 16 kHz."""
    progress("Learning to pronounce")
    dictionary = _kept(plan.folder / "dictionary", build_dictionary)
    utterances: list[Utterance] = []
    for start in range(0, len(recordings), SHARD):
        progress(f"Aligning: {start} of {len(recordings)} clips done")
        shard = (read() for read in recordings[start : start + SHARD])
        utterances += _kept(
            plan.folder / f"aligned-{start}", partial(align_recordings, shard, dictionary)
        )
    return train_english(utterances, noises, dictionary, plan, progress)


def train_english(
    utterances: Sequence[Utterance],
    noises: Sequence[Floats],
    dictionary: Dictionary,
    plan: Plan,
    progress: Callable[[str], None],
) -> Model:
    heard = [each for each in utterances if not each.is_held_out]
    held_out = [each for each in utterances if each.is_held_out]
    if not heard or not held_out:
        raise InputError(
            f"pretraining needs more speakers, since about one in {HELD_OUT_EVERY} is held out"
        )
    progress("Training the encoder")
    torch.manual_seed(plan.seed)
    cropper = Cropper(heard, noises, np.random.default_rng(plan.seed))
    some = [cropper.crop() for _ in range(min(TRANSITION_CROPS, SAMPLE_CROPS * plan.steps))]
    mels = torch.from_numpy(np.array([crop.mels for crop in some[:SAMPLE_CROPS]]))
    encoder = from_whisper(plan.whisper, mels)
    criterion = Criterion(encoder.shape.width, count_transitions(some))
    descend(encoder, criterion, cropper, plan.steps, plan.folder / "checkpoint", progress)

    progress("Learning when to reject")
    seconds = round(sum(len(each.samples) for each in heard) / RATE, 1)
    model = assemble(
        encoder, criterion, mels, dictionary, Report(len(heard), seconds, plan.seed, len(held_out))
    )
    cropper.reseed(plan.steps + 1)
    random = np.random.default_rng(plan.seed)
    return with_rejector(model, gather_lessons(model, utterances, cropper, random), random)


def _kept(path: Path, make: Callable[[], T]) -> T:
    """The folder is the user's own, and holds only what this wrote."""
    if not path.exists():
        made = make()
        with written_whole(path) as file:
            pickle.dump(made, file)
    kept: T = pickle.loads(path.read_bytes())
    return kept
