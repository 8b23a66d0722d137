"""Pictures from media files, a webcam or a stream URL."""

from collections.abc import Iterator

from lipbus.models.base.ticks import Frame
from lipbus.nodes.capture import Capture
from lipbus.nodes.devices.webcam import identify, watch
from lipbus.nodes.media.files import Media
from lipbus.protocol.messages import Picture

REST_NS = 250_000_000


class Camera(Capture):
    gives = Picture
    modality = "video"

    def from_file(self, media: Media) -> Iterator[tuple[int, Frame | None]]:
        """While no one wants its pictures it decodes none, and then it seeks to where they are."""
        frames, start_ns = media.pictures(), 0
        while frame := next(frames, None):
            time_ns = start_ns + frame.time_ns
            yield time_ns, Frame(time_ns, frame.pixels)
            if self.speed and media.duration_ns and not self.is_wanted():
                while not self.is_wanted():
                    if (time_ns := time_ns + REST_NS) > media.duration_ns:
                        return
                    yield time_ns, None
                frames, start_ns = Media(media.path, time_ns / 1e9).pictures(), time_ns

    def identify(self) -> str:
        return identify(self.device)

    def from_device(self) -> Iterator[Frame | None]:
        return watch(self.device, self.identity, self.is_wanted)
