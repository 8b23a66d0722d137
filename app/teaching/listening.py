"""Finding one utterance in live sound or lips, and judging whether it is fit to learn from."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lipbus.models.base.arrays import Floats
from lipbus.models.base.ticks import TICK_RATE, Features, Frame, Modality, Sound
from lipbus.models.frontends.cepstra import Cepstra
from lipbus.models.frontends.edges_and_flow import EdgesAndFlow
from lipbus.models.frontends.front_end import LipSettings, SoundSettings
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.stages.features import FeatureExtractor
from lipbus.models.training.data.takes import waveform

WAIT_TICKS, LONGEST_TICKS = 8 * TICK_RATE, 10 * TICK_RATE
PAUSE_TICKS, SHORTEST_TICKS = 20, 4
MARGIN_NS = 550_000_000
RISE_DECIBELS, RANGE_DECIBELS, QUIETEST_SPEECH = 10.0, 25.0, -65.0
LEAST_MOTION = 0.3
CLIPPED_SHARE = 0.005


@dataclass
class Utterance:
    samples: Floats
    frames: list[Frame]
    seconds: float
    """How long the speech in it lasts."""


class BadTakeError(Exception):
    """The message tells the speaker what to do differently."""


def find_speech(ticks: Sequence[Features], by_sound: bool) -> range:
    """The ticks from the first that stands out to the last; empty if too few do."""
    if by_sound:
        levels = np.array([tick.level for tick in ticks])
        floor = np.percentile(levels, 15)
        active = levels > max(floor + RISE_DECIBELS, levels.max() - RANGE_DECIBELS, QUIETEST_SPEECH)
    else:
        motions = np.array([tick.motion for tick in ticks])
        active = motions > max(3 * np.percentile(motions, 15), LEAST_MOTION)
    found = np.flatnonzero(np.convolve(active, np.ones(3))[1:-1] >= 2)
    return range(found[0], found[-1] + 1) if len(found) >= SHORTEST_TICKS else range(0)


def next_utterance(
    pieces: Iterable[Sound | Frame], modalities: Collection[Modality], roi: Roi
) -> Utterance:
    extractor = FeatureExtractor(
        Cepstra.new(SoundSettings()), EdgesAndFlow.new(LipSettings()), roi, modalities, 500_000_000
    )
    kept: list[Sound | Frame] = []
    ticks: list[Features] = []
    speech = range(0)
    for piece in pieces:
        kept.append(piece)
        if made := extractor.push(piece):
            ticks += made
            speech = find_speech(ticks, "audio" in modalities)
        if speech and len(ticks) - speech.stop >= PAUSE_TICKS:
            break
        if len(speech) > LONGEST_TICKS:
            raise BadTakeError(
                "That went on too long, or there is other noise. Pause after the phrase."
            )
        if not speech and len(ticks) > WAIT_TICKS:
            raise BadTakeError("No speech stood out. Speak up, or come closer.")
    if speech.start < 2:
        raise BadTakeError("The start was cut off. Wait for the prompt.")
    spoken = ticks[speech.start : speech.stop]
    if "video" in modalities and np.mean([tick.lips is None for tick in spoken]) > 0.1:
        raise BadTakeError("No face was in view. Face the camera, or give `--camera none`.")
    start = max(spoken[0].time_ns - MARGIN_NS, ticks[0].time_ns)
    shifted = [
        piece._replace(time_ns=piece.time_ns - start)
        for piece in kept
        if start <= piece.time_ns <= spoken[-1].time_ns + MARGIN_NS
    ]
    samples = waveform(piece for piece in shifted if isinstance(piece, Sound))
    if len(samples) and np.mean(np.abs(samples) > 0.985) > CLIPPED_SHARE:
        raise BadTakeError("That was too loud. Move back, or turn the microphone down.")
    frames = [piece for piece in shifted if isinstance(piece, Frame)]
    return Utterance(samples, frames, len(spoken) / TICK_RATE)
