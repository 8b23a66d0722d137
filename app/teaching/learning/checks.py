"""What keeps a model from learning its own mistakes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.arrays import Floats
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.front_end import Block
from lipbus.models.model import Model
from lipbus.models.stages.decoder.search import Search
from lipbus.models.training.augmenting import noise
from lipbus.models.training.augmenting.augmenter import plain
from lipbus.models.training.augmenting.scenes import PADDING, Scene
from lipbus.models.training.calibrating.hearing import finals, verdicts
from lipbus.models.training.data.takes import Take

LEAST_CONFIDENCE = 0.3
LEAST_DECIBELS = 18.0
"""Of the loudest ticks over the quietest."""
LEAST_SEEN = 0.9
NOISE_SNR = 2.0
CHANCE_FAULTS = 1
SPARED_SHARE = 0.1
"""The commands were chosen because the old model heard them, so the new one may miss this many."""


def is_clear(model: Model, search: Search, take: Take) -> bool:
    """Whether its words are sure by the sound alone, in a quiet room, with the mouth in view."""
    if not take.has("audio") or take.seen.sum() < LEAST_SEEN * take.ticks:
        return False
    sound = plain(model.front_ends["audio"], Scene.plain(take))
    quiet, loud = np.percentile(sound.activity[PADDING:-PADDING], [10, 95])
    if first := model.first_hearing:  # No lesson has changed it, so no mistake can feed on itself.
        model = replace(model, audio=replace(model.streams["audio"], machine=first, phonemes=first))
    heard = verdicts(model, search, {"audio": sound})
    is_sure = len(heard) == 1 and heard[0].confidence >= LEAST_CONFIDENCE
    return bool(loud - quiet >= LEAST_DECIBELS) and is_sure and finals(heard) == [take.words]


class Faults(NamedTuple):
    """On commands that a model did not learn from. A miss is one, and a wrong command one more."""

    in_quiet: int
    in_noise: int

    def are_no_worse_than(self, old: "Faults", n_takes: int) -> bool:
        is_safe = self.in_quiet <= old.in_quiet + int(SPARED_SHARE * n_takes)
        return is_safe and sum(self) <= sum(old) + CHANCE_FAULTS


def count_faults(model: Model, search: Search, takes: Sequence[Take]) -> Faults:
    """The same takes meet the same noise, whatever the model."""
    random, speech = np.random.default_rng(0), [take.sound for take in takes]

    def in_crowd(samples: Floats, power: float) -> Floats:
        return samples + noise.at_snr(noise.crowd(random, len(samples), speech), power, NOISE_SNR)

    faults = [0, 0]
    for take in takes:
        scene = Scene.plain(take)
        clip: dict[Modality, Block] = {m: plain(f, scene) for m, f in model.front_ends.items()}
        noisy = dict(clip)
        noisy["audio"] = scene.sound(model.front_ends["audio"], in_crowd)
        for place, each in enumerate([clip, noisy]):
            heard = finals(verdicts(model, search, each))
            faults[place] += (take.words not in heard) + sum(each != take.words for each in heard)
    return Faults(*faults)
