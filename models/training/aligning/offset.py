"""The offset between sound and picture, without a model: speech gets louder as the jaw drops."""

from collections.abc import Sequence

import numpy as np

from lipbus.models.base.ticks import TICK_RATE
from lipbus.models.frontends.cepstra import Cepstra
from lipbus.models.frontends.edges_and_flow import EdgesAndFlow
from lipbus.models.frontends.flow import opening
from lipbus.models.frontends.front_end import LipSettings, SoundSettings
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.stages.fusion.offset import MAX_LAG
from lipbus.models.training.augmenting.augmenter import plain
from lipbus.models.training.augmenting.scenes import Scene
from lipbus.models.training.data.takes import Take

NATURAL_TICKS = -0.6
"""Where the two agree best when they are in step."""
LEAST_CORRELATION, LEAST_CERTAINTY = 0.1, 4.0
NOTICEABLE_TICKS = 3
REACH = MAX_LAG + 2


def estimate_offset(takes: Sequence[Take]) -> float | None:
    """How many seconds the picture is behind the sound, or None if the takes do not show it."""
    sound, lips = Cepstra.new(SoundSettings()), EdgesAndFlow.new(LipSettings())
    sums, energies, ticks = np.zeros(2 * REACH + 1), np.zeros(2), 0
    for take in [take for take in takes if len(take.sound) and len(take.crops)][:100]:
        heard, seen = (plain(front_end, Scene.plain(take)) for front_end in (sound, lips))
        levels = np.maximum(heard.activity, heard.activity.max() - 30)
        louder, wider = (
            np.diff(levels, prepend=levels[0]),
            opening(lips.flow.planes(seen.features)) * seen.present,
        )
        sums += np.correlate(np.pad(wider, REACH), louder)
        energies += louder @ louder, wider @ wider
        ticks += int(np.count_nonzero(louder))
    correlations = sums / (np.sqrt(energies.prod()) + 1e-9)
    best = int(correlations[1:-1].argmax()) + 1
    if correlations[best] < max(LEAST_CORRELATION, LEAST_CERTAINTY / np.sqrt(ticks + 1)):
        return None
    before, peak, after = correlations[best - 1 : best + 2]
    fraction = np.clip((after - before) / (2 * (2 * peak - before - after) + 1e-9), -0.5, 0.5)
    return float(best - REACH + fraction - NATURAL_TICKS) / TICK_RATE


def with_offset_removed(takes: Sequence[Take], roi: Roi) -> tuple[list[Take], int]:
    """The takes in step, and by how many ticks the picture had been behind."""
    # Where the jaw lies in a picture of the mouth alone is not known.
    lag = round((estimate_offset(takes) or 0) * TICK_RATE) if roi == "face" else 0
    if abs(lag) < NOTICEABLE_TICKS:
        return list(takes), 0
    lag = int(np.clip(lag, -MAX_LAG, MAX_LAG))
    return [take.with_picture_earlier(lag) for take in takes], lag
