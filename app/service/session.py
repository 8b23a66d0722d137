"""One client's side of the Wyoming protocol: events in, answers out. It knows no socket."""

from importlib.metadata import version

import numpy as np
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioChunkConverter, AudioStart, AudioStop
from wyoming.event import Event as WyomingEvent
from wyoming.info import AsrModel, AsrProgram, Attribution, Describe, Info
from wyoming.ping import Ping, Pong

from lipbus.api.arguments import MAX_CHANNELS
from lipbus.api.recognizer import Recognizer
from lipbus.api.stream import Stream
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Event


def describe(model_name: str, languages: list[str]) -> Info:
    credit, release = Attribution(name="lipbus", url=""), version("lipbus")
    about = "Hears the commands of a grammar"
    model = AsrModel(model_name, credit, True, about, release, languages)
    return Info(asr=[AsrProgram("lipbus", credit, True, about, release, [model])])


class Session:
    """`verdicts` are the finals and rejections of the latest transcript."""

    def __init__(self, recognizer: Recognizer, info: Info) -> None:
        self._recognizer, self._info = recognizer, info
        self._stream: Stream | None = None
        self.verdicts: list[Event] = []

    def answer(self, event: WyomingEvent) -> WyomingEvent | None:
        """Events of other types are dropped, as the protocol asks."""
        if Describe.is_type(event.type):
            return self._info.event()
        if Ping.is_type(event.type):
            return Pong(Ping.from_event(event).text).event()
        if Transcribe.is_type(event.type) or AudioStart.is_type(event.type):
            self._stream = None
        elif AudioChunk.is_type(event.type):
            self._feed(event)
        elif AudioStop.is_type(event.type):
            self._keep(self._opened().finish())
            self._stream = None
            commands = [each.text for each in self.verdicts if each.type == "final"]
            return Transcript(" ".join(commands)).event()
        return None

    def _opened(self) -> Stream:
        if self._stream is None:
            self._stream, self.verdicts = self._recognizer.stream("wyoming"), []
        return self._stream

    def _feed(self, event: WyomingEvent) -> None:
        rate, width, channels = (event.data.get(key) for key in ("rate", "width", "channels"))
        is_whole = isinstance(rate, int) and isinstance(width, int) and isinstance(channels, int)
        chunk = AudioChunk.from_event(event) if is_whole else None
        if not (chunk and 1 <= chunk.width <= 4 and 1 <= chunk.channels <= MAX_CHANNELS):
            raise InputError(
                f"a chunk needs a rate, a width of 1 to 4 bytes, and 1 to {MAX_CHANNELS} channels"
            )
        if (chunk.width, chunk.channels) == (2, 1):
            return self._keep(self._opened().feed_sound(chunk.audio, chunk.rate))
        if len(chunk.audio) % (chunk.width * chunk.channels):
            raise InputError("a chunk ends in the middle of a sample")
        samples = np.frombuffer(AudioChunkConverter(width=2).convert(chunk).audio, "<i2")
        self._keep(self._opened().feed_sound(samples.reshape(-1, chunk.channels), chunk.rate))

    def _keep(self, events: list[Event]) -> None:
        self.verdicts += [event for event in events if event.type != "partial"]
