"""Recognizing one clip under many conditions, through the real stages but sharing their work."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lipbus.clips.manifest import Clip
from lipbus.evaluation.noises import Noise
from lipbus.models.base.ticks import (
    SILENT_LEVEL,
    TICK_RATE,
    Event,
    Features,
    Frame,
    Modality,
    Posteriors,
    Sound,
)
from lipbus.models.frontends.timeline.grid import drain
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.model import Model
from lipbus.models.pipeline import (
    Choices,
    Tail,
    new_classifier,
    new_decoder,
    new_extractor,
    new_fuser,
)
from lipbus.models.stages.decoder.forced import IsolatedDecoder
from lipbus.models.stages.decoder.search import Search
from lipbus.models.stages.fusion.stage import Weight
from lipbus.models.training.data.takes import waveform

QUIET = "quiet"


class Condition(NamedTuple):
    noise: str
    snr: float | None
    modality: str
    weight: Weight | None
    """None is the recipe's own."""


class Heard(NamedTuple):
    """What one clip gave."""

    finals: list[Event]
    rejections: list[Event]
    seconds: float

    @property
    def words(self) -> list[str]:
        return [word.word for event in self.finals for word in event.words]

    @property
    def confidence(self) -> float:
        """The product over the finals; 0 without any."""
        return math.prod(event.confidence for event in self.finals) if self.finals else 0.0


Run = tuple[Clip, dict[Condition, Heard]]
"""A clip has no entry for a condition whose streams it lacks."""


@dataclass
class Plan:
    modalities: Sequence[str] = ("both", "audio", "video")
    noises: Sequence[Noise] = ()
    snrs: Sequence[float] = ()
    weights: Sequence[Weight | None] = field(default_factory=lambda: [None])
    reject: bool = True
    isolated: bool = False
    """Whether each clip is known to hold exactly one utterance, as in the papers."""
    seed: int = 0
    snr_at_peaks: bool = False


def _features(
    model: Model, sounds: Iterable[Sound], frames: Iterable[Frame], coming: Modality
) -> list[Features]:
    extractor = new_extractor(model, [coming], 0)
    return list(drain(sounds, frames, extractor.lagging, extractor.push, extractor.end))


def _joined(heard: Sequence[Features], seen: Sequence[Features]) -> list[Features]:
    ticks = {tick.time_ns: tick._replace(level=SILENT_LEVEL) for tick in seen}
    for tick in heard:
        ticks[tick.time_ns] = ticks.get(tick.time_ns, tick)._replace(
            sound=tick.sound, level=tick.level
        )
    return [ticks[time_ns] for time_ns in sorted(ticks)]


def _classify(model: Model, modality: Modality, ticks: Sequence[Features]) -> list[Posteriors]:
    classifier = new_classifier(model, modality)
    return [made for tick in ticks for made in classifier.push(tick)] + classifier.flush()


def run_clip(
    model: Model, search: Search, plan: Plan, numbered: tuple[int, Clip]
) -> dict[Condition, Heard]:
    number, clip = numbered
    sounds, frames = clip.open()
    uses = {
        m: m in model.modalities and bool({m, "both"} & {*plan.modalities})
        for m in ("audio", "video")
    }
    samples = waveform(sounds if uses["audio"] else [])
    seen = _features(model, [], frames if uses["video"] else [], "video")
    seconds = max(len(samples) / RATE, len(seen) / TICK_RATE)
    is_joint = model.recipe.fusion == "feature" and len(model.modalities) == 2

    def decode(streams: list[Posteriors], weight: Weight | None = None) -> Heard:
        kind = IsolatedDecoder if plan.isolated else None
        decoder = new_decoder(model, search, Choices(plan.reject), kind=kind)
        tail = Tail(new_fuser(model, weight), decoder)
        events = tail.push(sorted(streams, key=lambda tick: tick.time_ns)) + tail.flush()
        finals = [event for event in events if event.type == "final"]
        return Heard(finals, [event for event in events if event.type == "rejected"], seconds)

    lips = _classify(model, "audio" if is_joint else "video", seen)
    by_lips = decode(lips) if "video" in plan.modalities and seen else None
    results: dict[Condition, Heard] = {}
    for noise, snr in [(None, None), *((noise, snr) for noise in plan.noises for snr in plan.snrs)]:
        mixed = samples
        if noise and snr is not None and len(samples):
            mixed = noise.added_to(samples, snr, plan.seed * 1_000_003 + number, plan.snr_at_peaks)
        heard = _features(model, [Sound(0, mixed, RATE)] * bool(len(mixed)), [], "audio")
        name, sound = noise.name if noise else QUIET, _classify(model, "audio", heard)
        if "both" in plan.modalities and seconds:
            both = _classify(model, "audio", _joined(heard, seen)) if is_joint else sound + lips
            results |= {Condition(name, snr, "both", w): decode(both, w) for w in plan.weights}
        if "audio" in plan.modalities and len(samples):
            results[Condition(name, snr, "audio", None)] = decode(sound)
        if by_lips:
            results[Condition(name, snr, "video", None)] = by_lips
    return results
