"""The `features` stage: sound and pictures in, one `Features` a tick out."""

from collections.abc import Collection

import numpy as np

from lipbus.models.base.arrays import Floats, Picture
from lipbus.models.base.ticks import Features, Frame, Modality, Sound
from lipbus.models.frontends import lips, sound
from lipbus.models.frontends.timeline.grid import Grid, Moment
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.recipe import Recipe


class Describer:
    """Consecutive ticks' windows and crops as features, in blocks of any size."""

    def __init__(self, recipe: Recipe) -> None:
        self._lips = recipe.lips
        self._spectrum = sound.mfccs if recipe.sound.features == "mfcc" else sound.spectrum
        self._before: Floats | None = None

    def sound(self, windows: Floats) -> tuple[Floats, Floats]:
        """Features and levels."""
        return self._spectrum(windows).astype(np.float16), sound.levels(windows)

    def lips(self, crops: Floats) -> tuple[Floats, Floats]:
        """Features and motions."""
        now = lips.normalised(crops)
        before = now[:1] if self._before is None else self._before
        before = before if len(now) == 1 else np.concatenate((before, now[:-1]))
        self._before = now[-1:]
        features = lips.edges_and_flow(now, before)
        motion = lips.motion(features)
        if self._lips.features == "pixels":
            features = lips.pixels(now, self._lips.width, self._lips.height)
        return features.astype(np.float16), motion

    def lose_lips(self) -> None:
        self._before = None


class FeatureExtractor:
    """`coming` are the streams to wait for; `Grid` says for how long."""

    def __init__(
        self, recipe: Recipe, roi: Roi, coming: Collection[Modality], patience_ns: int
    ) -> None:
        window = sound.WINDOWS[recipe.sound.features]
        self._grid = Grid(roi, recipe.lips.area, window, coming, patience_ns)
        self._describer = Describer(recipe)
        self.lagging = self._grid.lagging

    @property
    def mouth(self) -> Picture | None:
        """The latest crop."""
        return self._grid.mouth.latest

    def push(self, piece: Sound | Frame) -> list[Features]:
        return [self._describe(moment) for moment in self._grid.push(piece)]

    def end(self, modality: Modality) -> list[Features]:
        return [self._describe(moment) for moment in self._grid.end(modality)]

    def _describe(self, moment: Moment) -> Features:
        heard, level, seen, motion = None, sound.SILENT_LEVEL, None, 0.0
        if moment.window is not None:
            rows, levels = self._describer.sound(moment.window[None])
            heard, level = rows[0], float(levels[0])
        if moment.crop is None:
            self._describer.lose_lips()
        else:
            rows, motions = self._describer.lips(moment.crop[None])
            seen, motion = rows[0], float(motions[0])
        return Features(moment.time_ns, heard, seen, level, motion)
