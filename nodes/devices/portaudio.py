"""A microphone, through PyAudio."""

import contextlib
import itertools
import queue
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Sound
from lipbus.nodes.devices.quiet import quietly
from lipbus.nodes.devices.timing import Timestamper
from lipbus.nodes.media.frames import Mixer

BLOCKS_A_SECOND = 25
"""Each block wakes two processes, and the speech encoder takes only ten steps a second."""
SILENT_SECONDS = 1.5
"""A device that hands over nothing for this long is taken to be unplugged."""
INSTALL = (
    "PyAudio is not installed. Install PortAudio's headers (Debian and Ubuntu: `apt install "
    "portaudio19-dev`; macOS: `brew install portaudio`), then `pip install pyaudio`"
)


@contextlib.contextmanager
def _portaudio() -> Iterator[Any]:
    """A fresh one each time, because PortAudio lists devices only when it starts."""
    try:
        import pyaudio
    except ImportError:
        raise InputError(INSTALL) from None
    with quietly():
        portaudio = pyaudio.PyAudio()
    try:
        yield portaudio
    finally:
        with quietly(), contextlib.suppress(OSError):
            portaudio.terminate()


def _inputs(portaudio: Any) -> list[dict[str, Any]]:
    devices = map(portaudio.get_device_info_by_index, range(portaudio.get_device_count()))
    return [device for device in devices if device["maxInputChannels"]]


def microphones() -> dict[int, str]:
    with _portaudio() as portaudio:
        return {device["index"]: device["name"] for device in _inputs(portaudio)}


def _names(device: dict[str, Any]) -> tuple[str, str]:
    """Without and with ALSA's card number, which may change when the device is plugged in again."""
    return re.sub(r" \(hw:\d+,", " (hw:,", device["name"]), device["name"]


def identify(wanted: int | str | None) -> str:
    """A name for the microphone that holds if the numbers change; "" for the system's default."""
    if wanted is None:
        return ""
    with _portaudio() as portaudio:
        lasting, full = _names(_find(portaudio, wanted))
        has_twin = sum(lasting in _names(device) for device in _inputs(portaudio)) > 1
    return full if has_twin else lasting


def _find(portaudio: Any, wanted: int | str | None, identity: str = "") -> dict[str, Any]:
    if identity:
        same = [device for device in _inputs(portaudio) if identity in _names(device)]
        if not same:
            raise InputError(f"the microphone {wanted!r} is not plugged in")
        return max(same, key=lambda device: str(device["index"]) == str(wanted))
    if wanted is None:
        with contextlib.suppress(OSError):
            return dict(portaudio.get_default_input_device_info())
        raise InputError("there is no microphone")
    name = str(wanted).lower()
    for device in _inputs(portaudio):
        if name == str(device["index"]) if name.isdecimal() else name in device["name"].lower():
            return device
    raise InputError(f"there is no microphone {wanted!r}; `lipbus doctor` lists them")


def _open(
    portaudio: Any, device: dict[str, Any], callback: Callable[..., Any]
) -> tuple[Any, int, int]:
    """The stream, its rate and its channels. Stereo is tried first: speech may be on one side."""
    most = device["maxInputChannels"]
    rates = (16000, int(device["defaultSampleRate"]), 48000, 44100)
    for rate, channels in itertools.product(rates, dict.fromkeys((min(most, 2), 1, most))):
        with quietly(), contextlib.suppress(OSError, ValueError):
            stream = portaudio.open(
                rate=rate,
                channels=channels,
                format=portaudio.get_format_from_width(2),
                input=True,
                input_device_index=device["index"],
                frames_per_buffer=rate // BLOCKS_A_SECOND,
                stream_callback=callback,
            )
            return stream, rate, channels
    raise InputError(f"cannot open the microphone {device['name']!r}; is another program using it?")


def record(device: int | str | None, identity: str = "") -> Iterator[Sound | None]:
    """Sound on the monotonic clock, until the microphone fails with an `InputError`."""
    blocks: queue.Queue[tuple[bytes, int, int, bool]] = queue.Queue(10 * BLOCKS_A_SECOND)
    counted = 0

    def keep(data: bytes, frames: int, _: object, overflowed: int) -> tuple[None, int]:
        nonlocal counted
        counted += frames
        with contextlib.suppress(queue.Full):
            blocks.put_nowait((data, counted, time.monotonic_ns(), bool(overflowed)))
        return None, 0

    with _portaudio() as portaudio:
        _, rate, channels = _open(portaudio, _find(portaudio, device, identity), keep)
        timestamper, misses = Timestamper(memory=BLOCKS_A_SECOND // 2), -20
        mixer = Mixer()
        while misses < 10 * SILENT_SECONDS:
            try:
                data, count, arrival_ns, overflowed = blocks.get(timeout=0.1)
            except queue.Empty:
                misses += 1
                yield None
                continue
            misses = 0
            if overflowed:
                timestamper.forget()
            end_ns = timestamper.stamp(count * 10**9 // rate, arrival_ns)
            if end_ns is not None:
                samples = mixer.mix(np.frombuffer(data, np.int16).reshape(-1, channels).T)
                yield Sound(end_ns - len(samples) * 10**9 // rate, samples, rate)
    raise InputError("the microphone stopped sending sound")
