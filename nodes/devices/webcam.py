"""A camera or a stream URL, through OpenCV."""

import contextlib
import sys
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

import cv2

from lipbus.models.base.errors import InputError, bare_url
from lipbus.models.base.ticks import Frame
from lipbus.nodes.devices.background import WAIT_SECONDS, in_background
from lipbus.nodes.devices.quiet import quietly
from lipbus.nodes.devices.timing import Timestamper
from lipbus.nodes.media.frames import is_too_soon, shrink

KEY_FRAME_SECONDS = 20
"""How long a stream may take over its first picture, which has to wait for a key frame."""
STREAM_SETTINGS = [
    *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, 1000 * KEY_FRAME_SECONDS),
    *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, 1000 * KEY_FRAME_SECONDS),
    *(cv2.CAP_PROP_N_THREADS, 1),  # Each decoding thread would hold a picture back.
]
LASTING_NAMES = Path("/dev/v4l/by-id")
ON_A_MAC = "; allow your terminal to use it in Privacy & Security > Camera, and run this again"
"""OpenCV asks for leave at its first use of the camera, but does not wait for the answer."""


def describe(device: int | str | None) -> str:
    """The camera's name, without the password that a URL may hold."""
    name = str(device or 0)
    return f"camera {bare_url(name) if '://' in name else name.rpartition('@')[2]}"


def identify(device: int | str | None) -> str:
    """A name for the camera that holds if it comes back under another number, or else ""."""
    name = str(device or 0)
    for link in sorted(LASTING_NAMES.glob("*")):
        if link.resolve().name in (f"video{name}", name.removeprefix("/dev/")):
            return link.name
    return ""


def open_camera(device: int | str | None, identity: str = "") -> cv2.VideoCapture:
    name = str(device or 0)
    if identity:
        if not (LASTING_NAMES / identity).exists():
            raise InputError(f"{describe(device)} is not plugged in")
        name = (LASTING_NAMES / identity).resolve().name.removeprefix("video")
    if "://" in name:
        camera = cv2.VideoCapture(name, cv2.CAP_FFMPEG, STREAM_SETTINGS)
    else:
        with quietly():
            camera = cv2.VideoCapture(int(name)) if name.isdecimal() else cv2.VideoCapture(name)
            camera.set(cv2.CAP_PROP_FPS, 30)
    if not camera.isOpened():
        advice = ON_A_MAC if sys.platform == "darwin" and "://" not in name else ""
        raise InputError(f"cannot open {describe(device)}{advice}")
    return camera


def cameras() -> dict[int, str]:
    """The first few numbers that open, with the system's name for each where it has one."""
    found = {}
    for number in range(8):
        with contextlib.suppress(InputError):
            open_camera(number).release()
            name = Path(f"/sys/class/video4linux/video{number}/name")
            found[number] = name.read_text().strip() if name.exists() else "camera"
    return found


def watch(
    device: int | str | None, identity: str = "", is_wanted: Callable[[], bool] = lambda: True
) -> Iterator[Frame | None]:
    """Pictures on the monotonic clock, until the camera fails with an `InputError`.

    One that is not wanted, or that the 30 Hz grid would pass over, is not even converted.
    """
    return in_background(_pictures(device, identity, is_wanted))


def _pictures(
    device: int | str | None, identity: str, is_wanted: Callable[[], bool]
) -> Generator[Frame | None, None, None]:
    while True:
        yield from _connected(device, identity, is_wanted)
        while not is_wanted():
            time.sleep(WAIT_SECONDS)
            yield None


def _connected(
    device: int | str | None, identity: str, is_wanted: Callable[[], bool]
) -> Iterator[Frame | None]:
    """A stream is left when it is not wanted, since merely keeping up with it means decoding it."""
    camera, timestamper, given_ns = open_camera(device, identity), Timestamper(memory=2), None
    try:
        while camera.grab():
            if "://" in str(device) and not is_wanted():
                return
            device_ns = round(camera.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
            time_ns = timestamper.stamp(device_ns, time.monotonic_ns())
            if time_ns is not None and is_too_soon(time_ns, given_ns):
                continue
            is_decoded, pixels = camera.retrieve() if is_wanted() else (False, None)
            if time_ns is None or not is_decoded or pixels is None:
                yield None
            else:
                given_ns = time_ns
                is_colour = pixels.ndim == 3
                pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) if is_colour else pixels
                yield Frame(time_ns, shrink(pixels))
    finally:
        camera.release()
    raise InputError(f"{describe(device)} stopped sending pictures")
