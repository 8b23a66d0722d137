"""Sound from media files or a microphone."""

from collections.abc import Iterator

from lipbus.models.base import ticks
from lipbus.nodes.capture import Capture
from lipbus.nodes.devices.portaudio import BLOCKS_A_SECOND, identify, record
from lipbus.nodes.media.files import Media
from lipbus.protocol.messages import Sound


class Microphone(Capture):
    gives = Sound
    modality = "audio"

    def from_file(self, media: Media) -> Iterator[tuple[int, ticks.Sound]]:
        for sound in media.sound():
            # A file's blocks can be long. Paced, they come as a device's do.
            step = sound.rate // BLOCKS_A_SECOND if self.speed else len(sound.samples)
            for start in range(0, len(sound.samples), step):
                piece = sound.part(start, start + step)
                yield piece.end_ns, piece

    def identify(self) -> str:
        return identify(self.device)

    def from_device(self) -> Iterator[ticks.Sound | None]:
        return record(self.device, self.identity)
