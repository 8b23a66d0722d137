"""A camera and a microphone, kept open and read together."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Frame, Modality, Sound
from lipbus.nodes.devices.portaudio import record
from lipbus.nodes.devices.webcam import KEY_FRAME_SECONDS, watch

Piece = Sound | Frame
OPEN_SECONDS = 2 * KEY_FRAME_SECONDS + 5
SILENT_SECONDS = 10
KEPT_PIECES = 400

log = logging.getLogger("lipbus")


class Studio:
    """A device that was named must open. One that was not is done without; "none" is not tried."""

    def __init__(self, camera: str | None, microphone: str | None) -> None:
        self._pieces: queue.Queue[Piece] = queue.Queue()
        self._failure: InputError | None = None
        self._heard: dict[Modality, float] = {}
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
            thread = threading.Thread(
                target=self._read, args=[modality, read(device), opened], daemon=True
            )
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
        """From about now on, until a device fails or falls silent, which raises `InputError`."""
        since_ns = time.monotonic_ns() - 700_000_000
        while self._failure is None:
            for modality in self.modalities:
                if time.monotonic() > self._heard[modality] + SILENT_SECONDS:
                    raise InputError(f"the {modality} device sent nothing for {SILENT_SECONDS} s")
            with suppress(queue.Empty):
                piece = self._pieces.get(timeout=0.1)
                if piece.time_ns >= since_ns:
                    yield piece
        raise self._failure

    def _read(
        self,
        modality: Modality,
        device: Iterator[Piece | None],
        opened: "queue.Queue[InputError | None]",
    ) -> None:
        failure = InputError(f"the {modality} device stopped")
        try:
            for piece in device:
                if self._closing.is_set() or modality in self.problems:
                    return
                if piece is not None:
                    is_first = modality not in self._heard
                    self._heard[modality] = time.monotonic()
                    self._keep(piece)
                    if is_first:
                        opened.put(None)
        except InputError as error:
            failure = error
        except Exception as error:
            failure = InputError(f"the {modality} device failed: {type(error).__name__}: {error}")
        if modality in self._heard:
            self._failure = failure
        else:
            opened.put(failure)

    def _keep(self, piece: Piece) -> None:
        if self._pieces.qsize() > KEPT_PIECES:
            with suppress(queue.Empty):
                self._pieces.get_nowait()
        self._pieces.put(piece)
