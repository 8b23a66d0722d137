"""Fitting one stream's classifier: its examples, its projection and its SVM."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator
from scipy import sparse

from lipbus.models.base.arrays import Flags, Floats, Ints
from lipbus.models.language.units import SILENCE
from lipbus.models.stages.classifier.front import Front, RunningMean
from lipbus.models.stages.classifier.stage import StreamModel
from lipbus.models.training.augment import Augmenter, plain
from lipbus.models.training.fronts import (
    Table,
    any_past,
    discriminants,
    indicator,
    mouth_check,
    storable,
)
from lipbus.models.training.hinge import fit_hinge
from lipbus.models.training.landmarks import fit_landmarks, pick_evenly, steps_for
from lipbus.models.training.scenes import Rendering, Scene
from lipbus.models.training.takes import Take

MOST_COPIES = 40
MOST_DISCRIMINANTS, DISCRIMINANT_EXAMPLES = 128, 100_000
SHRINKAGE = {"audio": 0.02, "video": 0.1}
NEIGHBOUR_SHARE = 0.2
"""How much of a tick's target goes to the unit on either side, since boundaries are inexact."""
VECTORS_A_UNIT, TICKS_A_VECTOR = 16, 4


def has(take: Take, fronts: Sequence[Front]) -> bool:
    return any(len(take.sound if front.modality == "audio" else take.crops) for front in fronts)


class Examples:
    """Every take in several scenes, as labelled ticks. Long silences are thinned out."""

    def __init__(
        self,
        augmenter: Augmenter,
        fronts: Sequence[Front],
        takes: Sequence[Take],
        labels: Sequence[Ints],
    ) -> None:
        self.recipe, self.random = augmenter.recipe, augmenter.random
        own = [index for index, take in enumerate(takes) if has(take, fronts)]
        self._spoken = np.array([np.count_nonzero(each) for each in labels])
        scenes = [(index, Scene.plain(takes[index])) for index in own]
        if self.recipe.training.augment:
            ticks = self.recipe.training.ticks * (1.5 if fronts[0].modality == "audio" else 1)
            copies = np.clip(ticks / (self._spoken[own] + 21).sum(), 1, MOST_COPIES)
            speakers = [takes[index].speaker for index in own]
            for index in np.repeat(own, _shared_out(self.random, speakers, copies)):
                scene = Scene.varied(self.random, takes[index], labels[index], augmenter.tempo)
                scenes.append((index, scene))
        present = [np.zeros(len(scene.places), bool) for _, scene in scenes]

        def renderings(front: Front) -> Iterator[tuple[Rendering, RunningMean]]:
            for number, (_, scene) in enumerate(scenes):
                if number < len(own):
                    rendering = plain(self.recipe, scene, front.modality)
                    yield rendering, RunningMean(front)
                else:
                    rendering = augmenter.render(scene, front.modality)
                    yield rendering, any_past(self.random, front, rendering)
                present[number] |= rendering.present

        self.tables = [Table(front, renderings(front)) for front in fronts]
        parts = []
        for number, (index, scene) in enumerate(scenes):
            units = scene.labels(labels[index])
            is_near = np.convolve(units != SILENCE, np.ones(7))[3:-3] > 0
            ticks_kept = np.flatnonzero(
                present[number] & (is_near | (self.random.random(len(units)) < 0.4))
            )
            around = units.take(ticks_kept + np.array([[0], [-1], [1]]), mode="clip")
            starts = [table.starts[number] + ticks_kept for table in self.tables]
            parts.append(np.vstack([np.full(len(ticks_kept), index), around, *starts]))
        columns = np.hstack(parts)
        self.takes, self.labels, self._neighbours, self.positions = (
            columns[0],
            columns[1],
            columns[2:4],
            columns[4:],
        )

    def targets(self, chosen: Ints, units: int) -> sparse.csr_array:
        """Examples by units."""
        before, after = (indicator(each[chosen], units) for each in self._neighbours)
        own = indicator(self.labels[chosen], units) * (1 - 2 * NEIGHBOUR_SHARE)
        return (own + (before + after) * NEIGHBOUR_SHARE).T.tocsr()

    def fit(self, symbols: Sequence[str], kept_takes: Flags, effort: float = 1.0) -> StreamModel:
        """`effort` below 1 makes a quicker, slightly worse model."""
        settings, random, units = self.recipe.classifier, self.random, len(symbols)
        chosen: Ints = np.flatnonzero(kept_takes[self.takes])
        chosen = _some(random, chosen, max(int(len(chosen) * effort), 20_000))
        if settings.loss == "hinge":
            chosen = chosen[pick_evenly(random, self.labels[chosen], settings.vectors, 1.0)]
        fronts = [self._project(n, chosen, units, kept_takes) for n in range(len(self.tables))]
        rows = np.hstack(
            [
                t.vectors(f, at[chosen])
                for t, f, at in zip(self.tables, fronts, self.positions, strict=True)
            ]
        )
        labels = self.labels[chosen]
        if settings.loss == "hinge":
            machine = fit_hinge(settings, rows, labels, self.takes[chosen], units)
        else:
            useful = max(VECTORS_A_UNIT * units, int(self._spoken.sum()) // TICKS_A_VECTOR, 1000)
            count = min(int(settings.vectors * effort**0.5), useful)
            landmarks = rows[pick_evenly(random, labels, count, 0.7)]
            targets, steps = (
                self.targets(chosen, units),
                steps_for(settings.steps * effort, len(rows)),
            )
            machine = fit_landmarks(
                random, settings, landmarks, rows, targets, np.array(symbols), steps
            )
        counts = np.bincount(labels, minlength=units)[:, None]
        centres = storable(indicator(labels, units) @ rows / np.maximum(counts, 1))
        check = mouth_check(fronts[0]) if fronts[0].reduction is not None else None
        return StreamModel(fronts, machine, centres, check)

    def _project(self, number: int, chosen: Ints, units: int, kept_takes: Flags) -> Front:
        table = self.tables[number]
        front = table.front
        if not front.memory:  # The papers' features go to the SVM whole, only standardised.
            stacked = table.stacked(self.positions[number][_some(self.random, chosen, 10_000)])
            spread = stacked.std(axis=0)
            return replace(
                front,
                centre=stacked.mean(axis=0),
                projection=1 / (spread + spread.max() * 1e-3 + 1e-9),
            )
        chosen = _some(self.random, chosen, DISCRIMINANT_EXAMPLES)
        # Copies of a take add less than new takes would, so few takes call for more caution.
        scarcity = front.width * len(front.taps) / self._spoken[kept_takes].sum()
        shrinkage = SHRINKAGE[front.modality] * (1 + 4 * scarcity)
        centre, directions, ratios = discriminants(
            table,
            self.positions[number][chosen],
            self.labels[chosen],
            units,
            MOST_DISCRIMINANTS,
            shrinkage,
        )
        return replace(front, centre=centre, projection=storable(directions * ratios**0.35))


def _shared_out(random: Generator, speakers: Sequence[str], copies: float) -> Ints:
    """How many scenes each take gets: `copies` on average, and more if its speaker has few."""
    takes = Counter(speakers)
    shares = np.array([takes[speaker] ** -0.5 for speaker in speakers])
    counts: Ints = (copies * shares / shares.mean() + random.random(len(shares))).astype(int)
    return counts


def _some(random: Generator, indices: Ints, most: int) -> Ints:
    return indices if len(indices) <= most else np.sort(random.choice(indices, most, replace=False))


def decide(model: StreamModel, renderings: Sequence[Rendering]) -> tuple[Floats, Floats]:
    """Decision values and familiarity for every tick of a scene, with a rendering a front."""
    vectors = []
    for front, rendering in zip(model.fronts, renderings, strict=True):
        table = Table(front, [(rendering, RunningMean(front))])
        vectors.append(table.vectors(front, table.starts[0] + np.arange(len(rendering.present))))
    return model.machine.decide(np.hstack(vectors))
