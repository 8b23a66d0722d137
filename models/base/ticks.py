"""What passes from stage to stage. Fields are named as in the protocol's messages."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from lipbus.models.base.arrays import Floats, Picture

TICK_RATE = 30
Modality = Literal["audio", "video"]
EventType = Literal["partial", "final", "rejected"]
DecidedBy = Literal["sound", "lips", "both"]
SILENT_LEVEL = -120.0
"""The level of digital silence, in decibels."""
Slots = dict[str, str | int]
MODALITIES: tuple[Modality, Modality] = ("audio", "video")


def tick_time(tick: int) -> int:
    """In nanoseconds."""
    return tick * 10**9 // TICK_RATE


def nearest_tick(time_ns: int) -> int:
    return (time_ns * TICK_RATE + 500_000_000) // 10**9


class Sound(NamedTuple):
    time_ns: int
    samples: Floats
    rate: int

    @property
    def end_ns(self) -> int:
        return self.time_ns + len(self.samples) * 10**9 // self.rate

    def part(self, start: int, stop: int) -> "Sound":
        return Sound(self.time_ns + start * 10**9 // self.rate, self.samples[start:stop], self.rate)


class Frame(NamedTuple):
    time_ns: int
    pixels: Picture


class Features(NamedTuple):
    time_ns: int
    sound: Floats | None
    lips: Floats | None
    level: float
    motion: float
    face: int = 0


class Posteriors(NamedTuple):
    time_ns: int
    modality: Modality
    log_posteriors: Floats | None
    familiarity: float
    activity: float
    phonemes: Floats | None = None


class Likelihoods(NamedTuple):
    time_ns: int
    scores: Floats | None
    audio_weight: float
    motion: float | None
    level: float | None = None
    phonemes: Floats | None = None
    streams: Floats | None = None


@dataclass(frozen=True)
class Word:
    word: str
    start: float
    """Seconds."""
    end: float
    confidence: float
    """The probability that this word is right, if the utterance was a command."""


@dataclass(frozen=True)
class Event:
    """What has been heard of one utterance."""

    type: EventType
    source: str
    text: str
    """For a rejected utterance, the nearest that it came to the grammar; perhaps nothing."""
    start: float
    """Seconds."""
    end: float
    confidence: float
    """The probability that `text` is a command and is right in every word; 0 for a partial."""
    audio_weight: float
    """The sound's mean share in the decision, from 0 to 1."""
    slots: Slots
    words: list[Word]
    intent: str = ""
    """For a final, the public rule or the phrase list's section that allows `text`."""
    decided_by: DecidedBy = "sound"
    reason: str = ""
    """Why a rejected utterance was not taken for a command."""
