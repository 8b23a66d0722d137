"""Pictures from media files, a webcam or a stream URL."""

from collections.abc import Iterator

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Frame
from lipbus.nodes.capture import Capture
from lipbus.nodes.devices.webcam import identify, watch
from lipbus.nodes.media.files import Media
from lipbus.protocol.messages import Picture

REST_NS = 250_000_000
READ_AHEAD = 6
"""Pictures decoded together, since after each wait the codec finds the processor's cache cold."""


def _read_ahead(media: Media) -> Iterator[Frame]:
    """A fault in the file is raised after the pictures that came before it."""
    ready: list[Frame] = []
    try:
        for frame in media.pictures():
            ready.append(frame)
            if len(ready) == READ_AHEAD:
                yield from ready
                ready = []
    except InputError:
        yield from ready
        raise
    yield from ready


class Camera(Capture):
    gives = Picture
    modality = "video"

    def from_file(self, media: Media) -> Iterator[tuple[int, Frame | None]]:
        """While no one wants its pictures it decodes none, and then it seeks to where they are."""
        frames, start_ns = _read_ahead(media), 0
        while frame := next(frames, None):
            time_ns = start_ns + frame.time_ns
            yield time_ns, Frame(time_ns, frame.pixels)
            if self.speed and media.duration_ns and not self.is_wanted():
                while not self.is_wanted():
                    if (time_ns := time_ns + REST_NS) > media.duration_ns:
                        return
                    yield time_ns, None
                frames, start_ns = _read_ahead(Media(media.path, time_ns / 1e9)), time_ns

    def identify(self) -> str:
        return identify(self.device)

    def from_device(self) -> Iterator[Frame | None]:
        return watch(self.device, self.identity, self.is_wanted)
