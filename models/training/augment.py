"""The varied scenes that make a model robust by default."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from lipbus.models.base.arrays import Floats
from lipbus.models.base.ticks import Modality
from lipbus.models.recipe import Recipe
from lipbus.models.training import noise
from lipbus.models.training.distortions import some_noise, through_camera, through_channel
from lipbus.models.training.scenes import Rendering, Scene, quiet_room, unchanged

CLEAN_SHARE = 0.3
PITCH_RANGE = (85.0, 220.0)
SNR_RANGE = (-5.0, 20.0)
"""Against the speech while it lasts, which is a few decibels more than against a whole clip."""


def plain(recipe: Recipe, scene: Scene, modality: Modality) -> Rendering:
    return scene.sound(recipe, quiet_room) if modality == "audio" else scene.lips(recipe, unchanged)


class Augmenter:
    """`scarcity`, from 0 to 1, makes up for the variety that a few takes of a word lack."""

    def __init__(
        self, recipe: Recipe, random: Generator, bank: Sequence[Floats], scarcity: float = 0.0
    ) -> None:
        self.recipe, self.random, self._bank, self._scarcity = recipe, random, bank, scarcity
        self.tempo = 0.05 + recipe.training.voices + 0.11 * scarcity
        self._revoiced_share = max(0.35 * scarcity, 4 * (recipe.training.voices - 0.05))

    def render(self, scene: Scene, modality: Modality) -> Rendering:
        if modality == "video":
            return self.lips(scene, self.random.uniform(0.3, 1.2) + 8 * self.recipe.training.voices)
        if len(scene.take.sound) and self.random.random() < self._revoiced_share:
            sound = noise.revoiced(self.random, scene.take.sound, self.random.uniform(*PITCH_RANGE))
            scene = replace(scene, take=replace(scene.take, sound=sound))
        is_clean = self.random.random() < CLEAN_SHARE + 0.2 * self._scarcity
        return self.sound(scene, self.random.uniform(*((25, 70) if is_clean else SNR_RANGE)))

    def sound(self, scene: Scene, snr: float, other: Floats | None = None) -> Rendering:
        """With `other` as the noise if it is given. Above 60 dB, none is added."""
        random = self.random

        def change(samples: Floats, power: float) -> Floats:
            if snr < 60:
                if other is None:
                    added = some_noise(random, self._bank, len(samples))
                else:
                    added = noise.excerpt(random, other, len(samples))
                samples = samples + noise.at_snr(added, power, snr)
            if snr >= 60 or random.random() < 0.25:
                return samples
            return through_channel(random, samples * np.float32(min(10 ** (snr / 20), 1)))

        voice = np.exp(np.clip(random.normal(), -2, 2) * self.recipe.training.voices)
        return scene.sound(self.recipe, change, float(voice))

    def lips(self, scene: Scene, strength: float) -> Rendering:
        random = self.random
        return scene.lips(
            self.recipe,
            lambda crops: through_camera(random, crops, strength),
            late=random.normal() * 0.35,
            hold=2 if random.random() < 0.12 else 1,
        )
