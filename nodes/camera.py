"""Pictures from media files, a webcam or a stream URL."""

from collections.abc import Iterator

from lipbus.models.base.ticks import Frame
from lipbus.nodes.capture import Capture
from lipbus.nodes.devices.webcam import identify, watch
from lipbus.nodes.media.files import Media
from lipbus.protocol.messages import Picture


class Camera(Capture):
    gives = Picture
    modality = "video"

    def from_file(self, media: Media) -> Iterator[tuple[int, Frame]]:
        return ((frame.time_ns, frame) for frame in media.pictures())

    def identify(self) -> str:
        return identify(self.device)

    def from_device(self) -> Iterator[Frame | None]:
        return watch(self.device, self.identity, self.is_wanted)
