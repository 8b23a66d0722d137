"""What an SVM is fitted on."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.random import Generator
from scipy import ndimage, sparse

from lipbus.models.base.arrays import Flags, Floats, Ints
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.context import Context, RunningMean
from lipbus.models.frontends.front_end import Block, FrontEnd
from lipbus.models.language.units import SILENCE
from lipbus.models.training.augmenting.augmenter import Augmenter, plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.data.scarcity import is_crowd
from lipbus.models.training.data.table import Table, indicator
from lipbus.models.training.data.takes import DOUBTFUL, Take
from lipbus.models.training.fitting.tasks import Step

MOST_COPIES = 40
PAUSE_TICKS = 21
"""About how many ticks of silence a scene keeps."""
NEAR_TICKS, FAR_SILENCE_SHARE = 3, 0.4
"""Silence that is further than this from speech is easy, so only that share of it is kept."""
NEIGHBOUR_SHARE = 0.2
"""How much of a tick's target goes to the unit on either side, since boundaries are inexact."""


class Examples:
    """Every take in several scenes, as labelled ticks.

    `blur` shares each label out among units. `clips` are the takes' plain scenes, if already made.
    """

    def __init__(
        self,
        augmenter: Augmenter,
        front_ends: Sequence[FrontEnd],
        takes: Sequence[Take],
        labels: Sequence[Ints],
        step: Step = lambda _: None,
        blur: Floats | None = None,
        clips: Sequence[Mapping[Modality, Block]] = (),
    ) -> None:
        self._blur, self.is_crowd = blur, is_crowd(takes)
        self.recipe, self.random, self.front_ends = augmenter.recipe, augmenter.random, front_ends
        own = [n for n, take in enumerate(takes) if any(take.has(f.modality) for f in front_ends)]
        self.spoken = np.array([np.count_nonzero(each) for each in labels])
        """How many ticks of speech each take has."""
        scenes = [(index, Scene.plain(takes[index])) for index in own]
        if self.recipe.training.augment:
            share = max(front_end.scene_share for front_end in front_ends)
            copies = share * self.recipe.training.ticks / (self.spoken[own] + PAUSE_TICKS).sum()
            copies = np.clip(copies, 1, MOST_COPIES * min(share, 1))
            speakers = [takes[index].speaker for index in own]
            for index in np.repeat(own, _shared_out(self.random, speakers, copies)):
                scene = Scene.varied(self.random, takes[index], labels[index], augmenter.tempo)
                scenes.append((index, scene))
        present = [np.zeros(len(scene.places), bool) for _, scene in scenes]

        def rendered(front_end: FrontEnd) -> Iterator[tuple[Block, RunningMean]]:
            for number, (index, scene) in enumerate(scenes):
                step("varying the takes")
                if number < len(own):
                    clip = clips[index][front_end.modality] if clips else plain(front_end, scene)
                    yield clip, RunningMean(front_end.context)
                else:
                    clip = augmenter.render(front_end, scene)
                    yield clip, _any_past(self.random, front_end.context, clip)
                present[number] |= clip.present

        self.tables = [Table(front_end.context, rendered(front_end)) for front_end in front_ends]
        parts = []
        for number, (index, scene) in enumerate(scenes):
            units = scene.labels(labels[index])
            is_near = ndimage.maximum_filter1d(
                units != SILENCE, 2 * NEAR_TICKS + 1, mode="constant"
            )
            is_kept = is_near | (self.random.random(len(units)) < FAR_SILENCE_SHARE)
            kept = np.flatnonzero(present[number] & is_kept & (units != DOUBTFUL))
            around = units.take(kept + np.array([[0], [-1], [1]]), mode="clip")
            around = np.where(around == DOUBTFUL, around[0], around)
            starts = [table.starts[number] + kept for table in self.tables]
            parts.append(np.vstack([np.full(len(kept), index), around, *starts]))
        columns = np.hstack(parts)
        self.takes, self.labels = columns[:2]
        self._neighbours = columns[2:4]
        self.positions = columns[4:]
        """Tables by examples: where each example stands in each table."""

    def of_takes(self, kept: Flags) -> Ints:
        """The examples of those takes; or all, if that would leave none."""
        is_kept = kept[self.takes]
        return np.flatnonzero(is_kept | ~is_kept.any())

    def targets(self, chosen: Ints, n_units: int) -> sparse.csr_array:
        """Examples by units."""
        before, after = (indicator(each[chosen], n_units) for each in self._neighbours)
        own = indicator(self.labels[chosen], n_units) * (1 - 2 * NEIGHBOUR_SHARE)
        targets = (own + (before + after) * NEIGHBOUR_SHARE).T.tocsr()
        return (
            targets
            if self._blur is None
            else sparse.csr_array(targets @ self._blur, dtype=np.float32)
        )


def _any_past(random: Generator, context: Context, clip: Block) -> RunningMean:
    """A running mean as it stands at a cold start, after a rest or after speech."""
    features, kind = clip.features[clip.present].astype(np.float32), random.random()
    if not context.memory or not len(features) or kind < 0.5:
        return RunningMean(context)
    return RunningMean(context, features[0] if kind < 0.75 else features.mean(axis=0))


def _shared_out(random: Generator, speakers: Sequence[str], copies: float) -> Ints:
    """How many scenes each take gets: `copies` on average, and more if its speaker has few."""
    takes = Counter(speakers)
    shares = np.array([takes[speaker] ** -0.5 for speaker in speakers])
    counts: Ints = (copies * shares / shares.mean() + random.random(len(shares))).astype(int)
    return counts
