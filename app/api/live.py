"""Recognizing from a camera and a microphone, on threads of the caller's process."""

import asyncio
import queue
import tempfile
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator, Mapping
from functools import cached_property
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

    def __init__(self, feed: Feed, devices: Mapping[Modality, Device]) -> None:
        self._feed, self._devices = feed, devices
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._clock = Clock(wall_offset_ns())

    def start(self, deliver: Callable[[Event | Exception], object]) -> None:
        self._deliver, devices = deliver, self._devices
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

    def mute(self, is_muted: bool) -> None:
        now_ns = self._clock.now()
        with self._lock:
            self._feed.mute(is_muted, now_ns)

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


class _Mutable:
    def __init__(self, feed: Feed, devices: Mapping[Modality, Device]) -> None:
        self._listener = Listener(feed, devices)

    def mute(self) -> None:
        """Give no event for what is said from now on. Any thread may call it."""
        self._listener.mute(True)

    def unmute(self) -> None:
        self._listener.mute(False)


class Listening(_Mutable, Iterator[Event]):
    """Events from live devices, which open at the first step and close with this iterator."""

    @cached_property
    def _events(self) -> Generator[Event, None, None]:
        return _events(self._listener)

    def __next__(self) -> Event:
        return next(self._events)

    def close(self) -> None:
        self._events.close()


class AsyncListening(_Mutable, AsyncIterator[Event]):
    """`Listening`, for `async for`."""

    @cached_property
    def _events(self) -> AsyncGenerator[Event, None]:
        return _async_events(self._listener)

    async def __anext__(self) -> Event:
        return await anext(self._events)

    async def aclose(self) -> None:
        await self._events.aclose()


def _events(listener: Listener) -> Generator[Event, None, None]:
    heard: queue.SimpleQueue[Event | Exception] = queue.SimpleQueue()
    listener.start(heard.put)
    try:
        while True:
            yield _raised(heard.get())
    finally:
        listener.close()


async def _async_events(listener: Listener) -> AsyncGenerator[Event, None]:
    heard: asyncio.Queue[Event | Exception] = asyncio.Queue()
    loop = asyncio.get_running_loop()
    listener.start(lambda it: loop.call_soon_threadsafe(heard.put_nowait, it))
    try:
        while True:
            yield _raised(await heard.get())
    finally:
        await asyncio.to_thread(listener.close)


def _raised(item: Event | Exception) -> Event:
    if isinstance(item, Exception):
        raise item
    return item
