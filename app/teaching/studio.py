"""A camera and a microphone, kept open and read together."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Frame, Modality, Sound
from lipbus.nodes.devices.portaudio import record
from lipbus.nodes.devices.webcam import watch

Piece = Sound | Frame
OPEN_SECONDS = 8

log = logging.getLogger("lipbus")


class Studio:
    """A device that was named must open. One that was not is done without; "none" is not tried."""

    def __init__(self, camera: str | None, microphone: str | None) -> None:
        self._pieces: queue.Queue[Piece | InputError] = queue.Queue(400)
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []
        self._wanted: list[tuple[Modality, str | None, Callable[..., Iterator[Piece | None]]]] = [
            ("video", camera, watch),
            ("audio", microphone, record),
        ]
        self.modalities: list[Modality] = []
        self.problems: dict[Modality, str] = {}

    def __enter__(self) -> "Studio":
        for modality, device, read in self._wanted:
            if device == "none":
                continue
            opened: queue.Queue[InputError | None] = queue.Queue()
            thread = threading.Thread(target=self._read, args=[read(device), opened], daemon=True)
            thread.start()
            self._threads.append(thread)
            try:
                problem = opened.get(timeout=OPEN_SECONDS)
            except queue.Empty:
                problem = InputError(f"the {modality} device opens, but sends nothing")
            if problem:
                self.problems[modality] = str(problem)
            else:
                self.modalities.append(modality)
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join(3)

    def insist(self) -> None:
        for modality, device, _ in self._wanted:
            if modality in self.problems and (device is not None or not self.modalities):
                raise InputError("; ".join(self.problems.values()) + "; try `lipbus doctor`")
            if modality in self.problems:
                log.warning("%s; going on without it", self.problems[modality])
        if not self.modalities:
            raise InputError("that leaves no device to record from")

    def pieces(self) -> Iterator[Piece]:
        """From about now on."""
        since_ns = time.monotonic_ns() - 700_000_000
        while True:
            piece = self._pieces.get()
            if isinstance(piece, InputError):
                raise piece
            if piece.time_ns >= since_ns:
                yield piece

    def _read(
        self, device: Iterator[Piece | None], opened: "queue.Queue[InputError | None]"
    ) -> None:
        is_open = False
        try:
            for piece in device:
                if self._closing.is_set():
                    return
                if piece is not None and not is_open:
                    opened.put(None)
                    is_open = True
                if piece is not None:
                    self._offer(piece)
        except InputError as error:
            self._offer(error) if is_open else opened.put(error)

    def _offer(self, item: Piece | InputError) -> None:
        if self._pieces.qsize() > self._pieces.maxsize - 10:
            self._pieces.get()
        self._pieces.put(item)
