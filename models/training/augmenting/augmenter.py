"""The varied scenes that make a model robust by default."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from lipbus.models.base.arrays import Floats
from lipbus.models.frontends.front_end import Block, FrontEnd
from lipbus.models.recipe import Recipe
from lipbus.models.training.augmenting import noise
from lipbus.models.training.augmenting.distortions import (
    some_noise,
    through_camera,
    through_channel,
)
from lipbus.models.training.augmenting.scenes import Scene, quiet_room, unchanged
from lipbus.models.training.data.scarcity import Scarcity

PLENTY = Scarcity()
CLEAN_SHARE, SAME_CHANNEL_SHARE = 0.3, 0.25
CLEAN_RANGE, NOISELESS = (25.0, 70.0), 60.0
OWN_SPREAD = 0.05
"""How much one person's tempo and voice vary. A recipe's `voices` beyond it mean other people."""
REVOICING, FACE_CHANGE = 4, 8
"""What each unit of `voices` adds to the share of other pitches, and to the camera's strength."""
CAMERA_RANGE = (0.3, 1.2)
JITTER_TICKS = 0.35
HALF_RATE_SHARE = 0.12
"""Webcams fall to 15 pictures a second in dim light."""
PITCH_RANGE = (85.0, 220.0)
SNR_RANGE = (-5.0, 20.0)
"""Against the speech while it lasts, which is a few decibels more than against a whole clip."""


def plain(front_end: FrontEnd, scene: Scene) -> Block:
    if front_end.modality == "audio":
        return scene.sound(front_end, quiet_room)
    return scene.lips(front_end, unchanged)


class Augmenter:
    def __init__(
        self, recipe: Recipe, random: Generator, bank: Sequence[Floats], scarcity: Scarcity = PLENTY
    ) -> None:
        self.recipe, self.random, self._bank, voices = recipe, random, bank, recipe.training.voices
        self.tempo = OWN_SPREAD + voices + scarcity.extra_tempo
        """The spread of the scenes' log tempo."""
        self._revoiced_share = max(scarcity.revoiced_share, REVOICING * (voices - OWN_SPREAD))
        self._clean_share = CLEAN_SHARE + scarcity.extra_clean_share
        self._face_change = FACE_CHANGE * voices

    def spawn(self, count: int) -> list["Augmenter"]:
        """Each with its own random numbers, so that the order of threads changes nothing."""
        spawned = [copy.copy(self) for _ in range(count)]
        for each, random in zip(spawned, self.random.spawn(count), strict=True):
            each.random = random
        return spawned

    def render(self, front_end: FrontEnd, scene: Scene) -> Block:
        if front_end.modality == "video":
            return self.lips(
                front_end, scene, self.random.uniform(*CAMERA_RANGE) + self._face_change
            )
        if len(scene.take.sound) and self.random.random() < self._revoiced_share:
            sound = noise.revoiced(self.random, scene.take.sound, self.random.uniform(*PITCH_RANGE))
            scene = replace(scene, take=replace(scene.take, sound=sound))
        is_clean = self.random.random() < self._clean_share
        return self.sound(
            front_end, scene, self.random.uniform(*(CLEAN_RANGE if is_clean else SNR_RANGE))
        )

    def sound(
        self, front_end: FrontEnd, scene: Scene, snr: float, other: Floats | None = None
    ) -> Block:
        """With `other` as the noise if it is given. Above `NOISELESS`, none is added."""
        random = self.random

        def change(samples: Floats, power: float) -> Floats:
            if snr < NOISELESS:
                if other is None:
                    added = some_noise(random, self._bank, len(samples))
                else:
                    added = noise.excerpt(random, other, len(samples))
                samples = samples + noise.at_snr(added, power, snr)
            if snr >= NOISELESS or random.random() < SAME_CHANNEL_SHARE:
                return samples
            return through_channel(random, samples * np.float32(min(10 ** (snr / 20), 1)))

        voice = np.exp(np.clip(random.normal(), -2, 2) * self.recipe.training.voices)
        return scene.sound(front_end, change, float(voice))

    def lips(self, front_end: FrontEnd, scene: Scene, strength: float) -> Block:
        random = self.random
        return scene.lips(
            front_end,
            lambda crops: through_camera(random, crops, strength),
            late=random.normal() * JITTER_TICKS,
            hold=2 if random.random() < HALF_RATE_SHARE else 1,
        )
