"""Recognizing from a camera and a microphone, on threads of the caller's process."""

import asyncio
import queue
import tempfile
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from pathlib import Path

from lipbus.api.feed import Feed
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Event, Frame, Modality, Sound
from lipbus.nodes.camera import Camera
from lipbus.nodes.microphone import Microphone
from lipbus.nodes.node import Context
from lipbus.protocol import messages
from lipbus.protocol.clocks import Clock, wall_offset_ns

Device = int | str | None
CLOSE_SECONDS = 5


class Listener:
    """Each device's thread also recognizes, so a caller that is busy loses nothing.

    The devices are the graph's own nodes: they are opened, stamped and reopened as in `listen`.
    """

    def __init__(
        self,
        feed: Feed,
        devices: Mapping[Modality, Device],
        deliver: Callable[[Event | Exception], object],
    ) -> None:
        self._feed, self._deliver = feed, deliver
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._clock = Clock(wall_offset_ns())
        self._threads = [
            threading.Thread(
                target=self._run,
                args=[modality, device, device is None and len(devices) > 1],
                name=f"lipbus-{modality}",
                daemon=True,
            )
            for modality, device in devices.items()
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._closing.set()
        for thread in self._threads:
            thread.join(CLOSE_SECONDS)

    def _run(self, modality: Modality, device: Device, is_optional: bool) -> None:
        node = (Microphone if modality == "audio" else Camera)(device=device, optional=is_optional)
        try:
            with tempfile.TemporaryDirectory(prefix="lipbus-") as scratch:
                context = Context(modality, {}, None, self._clock, True, Path(), Path(scratch))
                for message in node.produce(context):
                    with self._lock:
                        if self._closing.is_set():
                            return
                        for event in self._take(message, modality):
                            self._deliver(event)
        except Exception as error:
            if not self._closing.is_set():
                self._deliver(error)

    def _take(self, message: messages.Message | None, modality: Modality) -> list[Event]:
        if isinstance(message, messages.Sound):
            return self._feed.push(Sound(message.time_ns, message.samples, message.rate))
        if isinstance(message, messages.Picture):
            return self._feed.push(Frame(message.time_ns, message.pixels))
        if not isinstance(message, messages.End):
            return []
        if self._feed.modalities == [modality]:
            raise InputError("neither a camera nor a microphone works; `lipbus doctor` says why")
        return self._feed.end([modality])


def events(feed: Feed, devices: Mapping[Modality, Device]) -> Generator[Event, None, None]:
    heard: queue.SimpleQueue[Event | Exception] = queue.SimpleQueue()
    listener = Listener(feed, devices, heard.put)
    try:
        while True:
            yield _raised(heard.get())
    finally:
        listener.close()


async def async_events(
    feed: Feed, devices: Mapping[Modality, Device]
) -> AsyncGenerator[Event, None]:
    heard: asyncio.Queue[Event | Exception] = asyncio.Queue()
    loop = asyncio.get_running_loop()
    listener = Listener(feed, devices, lambda it: loop.call_soon_threadsafe(heard.put_nowait, it))
    try:
        while True:
            yield _raised(await heard.get())
    finally:
        await asyncio.to_thread(listener.close)


def _raised(item: Event | Exception) -> Event:
    if isinstance(item, Exception):
        raise item
    return item
