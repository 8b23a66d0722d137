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
SPARED_SHARE = 0.05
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


class Marks(NamedTuple):
    """How a model did on commands that it did not learn from."""

    missed_in_quiet: int
    missed_in_noise: int
    wrong: int
    """Other commands that it gave, in either."""

    def are_as_good_as(self, old: "Marks", n_takes: int) -> bool:
        spared = int(SPARED_SHARE * n_takes)
        return (
            self.missed_in_quiet <= old.missed_in_quiet + spared
            and self.wrong <= old.wrong + spared
            and sum(self) <= sum(old)
        )


def mark(model: Model, search: Search, takes: Sequence[Take]) -> Marks:
    """The same takes meet the same noise, whatever the model."""
    random, speech = np.random.default_rng(0), [take.sound for take in takes]

    def in_crowd(samples: Floats, power: float) -> Floats:
        return samples + noise.at_snr(noise.crowd(random, len(samples), speech), power, NOISE_SNR)

    missed, wrong = [0, 0], 0
    for take in takes:
        scene = Scene.plain(take)
        clip: dict[Modality, Block] = {m: plain(f, scene) for m, f in model.front_ends.items()}
        noisy = clip | {"audio": scene.sound(model.front_ends["audio"], in_crowd)}
        for place, each in enumerate([clip, noisy]):
            heard = finals(verdicts(model, search, each))
            missed[place] += take.words not in heard
            wrong += sum(words != take.words for words in heard)
    return Marks(missed[0], missed[1], wrong)
