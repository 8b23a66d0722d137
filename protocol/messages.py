"""One class a message. The codec is derived from these fields; docs/protocol.md describes them."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta, Struct

VERSION = 1
MAX_PICTURE_SIDE = 8192

Array = np.ndarray[Any, Any]
Count = Annotated[int, Meta(ge=0, le=2**62)]
Share = Annotated[float, Meta(ge=0, le=1)]


class Message(Struct, kw_only=True, tag_field="type", tag=str.lower):
    """The fields that every frame carries. Subclass it to declare a type of your own."""

    arrays: ClassVar[dict[str, tuple[str, int]]] = {}
    """The element type and number of dimensions of each array field."""

    version: int = VERSION
    stream: str = ""
    """Whose speech this is: a file's path or a room's name."""
    take: Count = 0
    """Counts the files that one source plays in turn. A stream ends once a take."""
    sequence: Count = 0
    """Counts the frames of a topic from 0. The publisher fills it in."""
    time_ns: Annotated[int, Meta(ge=-(2**62), le=2**62)] = 0
    """When the content was captured: from the start of a file, or on the graph's clock."""
    arrival_ns: int = 0
    """When the frame that set this one off reached this host. It measures delay, nothing else."""


class Picture(Message, kw_only=True):
    arrays = {"pixels": ("uint8", 2)}

    pixels: Array
    """Upright grey levels, rows by columns."""


class Sound(Message, kw_only=True):
    arrays = {"samples": ("float32", 1)}

    samples: Array
    """One channel, with full scale at 1. `time_ns` is the time of the first sample."""
    rate: Annotated[int, Meta(ge=4000, le=768_000)]
    """Samples a second."""


class Features(Message, kw_only=True):
    """One tick of the 30 Hz grid."""

    arrays = {"sound": ("float16", 1), "lips": ("float16", 1)}

    sound: Array | None
    """None when the tick has no sound. A speech encoder's describe a tick that came earlier."""
    lips: Array | None
    """None when the tick has no mouth."""
    level: float
    """The sound's level in decibels: 0 at full scale, and negative below it."""
    motion: float
    """How fast the mouth is changing shape; 0 is still."""
    face: Count = 0
    """The number of the face that is read, which changes when another speaks."""


class Posteriors(Message, kw_only=True):
    arrays = {"log_posteriors": ("float32", 1), "phonemes": ("float32", 1)}

    modality: Literal["audio", "video"]
    log_posteriors: Array | None
    """The natural logarithm of each unit's probability, or None when the stream is missing."""
    familiarity: float
    """How like its training data the classifier finds the tick, from 0 to 1."""
    activity: float
    """The tick's `level` for audio, and its `motion` for video."""
    phonemes: Array | None = None
    """The log posteriors of English phoneme states, if the model hears them."""


class Likelihoods(Message, kw_only=True):
    arrays = {"scores": ("float32", 1), "phonemes": ("float32", 1), "streams": ("float16", 2)}

    scores: Array | None
    """Each unit's scaled log likelihood, or None when both streams are missing."""
    audio_weight: Share
    """The sound's share in `scores`."""
    motion: float | None
    """The lips' motion, or None when no mouth is in view."""
    level: float | None = None
    """The sound's level, or None when there is no sound."""
    phonemes: Array | None = None
    """As in the sound's `Posteriors`."""
    streams: Array | None = None
    """The sound's and the lips' log posteriors as two rows, or None when either is missing."""


class Word(Struct):
    word: str
    start: float
    """Seconds, on the same clock as `time_ns`."""
    end: float
    confidence: Share


class Words(Message, kw_only=True):
    """What has been heard of one utterance."""

    status: Literal["partial", "final", "rejected"]
    text: str
    start: float
    end: float
    confidence: Share
    """The probability that `text` is a command and is right in every word."""
    audio_weight: Share
    slots: dict[str, str | int]
    words: list[Word]
    intent: str = ""
    """For a final, the public rule or the phrase list's section that allows `text`."""
    decided_by: Literal["sound", "lips", "both"] = "sound"
    reason: str = ""
    """Why a rejected utterance was not taken for a command."""


class End(Message, kw_only=True):
    """This take of this stream is over."""

    error: str = ""
    """Why it ended early, if it did."""


class Close(Message, kw_only=True):
    """The topic is over: nothing follows, and its publisher is about to exit."""


class Status(Message, kw_only=True):
    """A node's health, sent on its tap once a second. Counts run from the node's start."""

    node: str
    rate: float
    """Frames published a second."""
    delay_ms: float
    """The longest time, in the past second, from `arrival_ns` to the node being done with it."""
    received: Count
    published: Count
    malformed: Count
    lost: Count
    """Frames that gaps in the sequence numbers show to be missing."""
    dropped: Count
    """Frames thrown away because the node had fallen behind."""
    failed: Count = 0
    """Commands that an action failed to carry out."""
    muted: bool = False
    """Whether it is a decoder that is muted."""
    grammar_hash: str = ""
    """From a decoder. It changes when the grammar does."""
    shed: Literal["", "pictures", "stream"] = ""
    """From `features`: what it does without, because the graph is overloaded."""
    unread: bool = False
    """Whether no one reads its topic just now, so that it may be making nothing."""


class SwitchGrammar(Message, kw_only=True):
    """Asks a decoder to listen for other sentences."""

    grammar: str
    """JSGF, or phrases one a line."""


class Mute(Message, kw_only=True):
    """Asks a decoder to give nothing for what is said from now on, or to listen again."""

    muted: bool


class Shed(Message, kw_only=True):
    """Asks `features` to do without its pictures, or without the whole stream, for a while."""

    what: Literal["pictures", "stream"]
    seconds: Annotated[float, Meta(ge=0, le=3600)]


class GrammarQuery(Message, kw_only=True):
    """Asks a decoder what it listens for, which comes back as `grammar` and `wake`."""


class TimeQuery(Message, kw_only=True):
    """Asks a host for its clock, which comes back as the reply's `time_ns`."""


class Reply(Message, kw_only=True):
    error: str = ""
    """Why the request was refused, if it was."""
    model_hash: str = ""
    """From a host's clock: which model the host runs, if any."""
    grammar: str = ""
    """From a decoder: the text of its grammar, with any files that it imports."""
    wake: str = ""
    """From a decoder: its wake phrase, if it has one."""


def type_name(kind: type[Message]) -> str:
    """The `type` of its frames: the class's name in lower case."""
    return str(kind.__struct_config__.tag)


TOPIC_TYPES: dict[str, type[Message]] = {
    type_name(kind): kind for kind in (Picture, Sound, Features, Posteriors, Likelihoods, Words)
}
"""What a topic of lipbus's own can carry, besides `End` and `Close`."""
BUILT_IN_TYPES: dict[str, type[Message]] = {
    type_name(kind): kind for kind in Message.__subclasses__()
}
