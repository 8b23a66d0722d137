"""Serves Wyoming sessions on a TCP port or a Unix socket, until it is stopped."""

import asyncio
import ipaddress
import logging
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from wyoming.asr import Transcript
from wyoming.error import Error
from wyoming.event import Event as WyomingEvent
from wyoming.event import async_read_event, async_write_event

from lipbus.launch.processes import on_ending_signals
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Event
from lipbus.service.session import Session

LOOPBACK, USUAL_PORT = "127.0.0.1", 10300
MAX_EVENT_BYTES = 16 << 20

log = logging.getLogger("lipbus")


@contextmanager
def listening(uri: str) -> Iterator[tuple[socket.socket, str]]:
    """A listening socket, and its address in words."""
    try:
        url = urlsplit(uri.strip())
        host, port = url.hostname or LOOPBACK, USUAL_PORT if url.port is None else url.port
        if url.scheme != "tcp" and not (url.scheme == "unix" and url.path):
            raise ValueError
    except ValueError:
        raise InputError(
            "--wyoming takes a tcp URI with a host and a port, or a unix one"
        ) from None
    if url.scheme == "unix":
        path = Path(url.netloc + url.path)
        with _bound(str(path), socket.AF_UNIX, str(path)) as listener:
            try:
                yield listener, str(path)
            finally:
                path.unlink(missing_ok=True)
        return
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with _bound((host, port), family, f"{host}:{port}") as listener:
        address, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(address).is_loopback:
            log.warning("Wyoming has no password or encryption: whoever reaches it can use it")
        yield listener, f"{address}:{port}"


def _bound(address: str | tuple[str, int], family: int, name: str) -> socket.socket:
    try:
        return socket.create_server(address, family=family)
    except OSError as error:
        why = (
            os.strerror(error.errno)
            if error.errno and error.errno > 0
            else "there is no such address"
        )
        raise InputError(f"cannot listen at {name}: {why}") from None


class _Reader(asyncio.StreamReader):
    async def readexactly(self, n: int) -> bytes:
        if n > MAX_EVENT_BYTES:
            raise OverflowError
        return await super().readexactly(n)


async def _next_event(reader: asyncio.StreamReader) -> WyomingEvent | None:
    try:
        event = await async_read_event(reader)
    except OverflowError:
        raise InputError(f"an event is over the limit of {MAX_EVENT_BYTES >> 20} MB") from None
    except (AttributeError, KeyError, TypeError, RecursionError):
        raise InputError("that is not a Wyoming event") from None
    if not (isinstance(event.data, dict) if event else reader.at_eof()):
        raise InputError("that is not a Wyoming event")
    return event


async def serve(
    listener: socket.socket,
    new_session: Callable[[], Session],
    on_ready: Callable[[], None],
    on_verdict: Callable[[Event], None],
) -> None:
    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        session = new_session()
        with closing(writer), suppress(ConnectionError, EOFError, asyncio.CancelledError):
            try:
                while event := await _next_event(reader):
                    if answer := await asyncio.to_thread(session.answer, event):
                        await async_write_event(answer, writer)
                        for verdict in session.verdicts if Transcript.is_type(answer.type) else ():
                            on_verdict(verdict)
            except InputError as error:
                log.warning("dropped a client: %s", error)
                await async_write_event(Error(str(error), "bad-input").event(), writer)

    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    server = await loop.create_server(
        lambda: asyncio.StreamReaderProtocol(_Reader(), converse), sock=listener
    )
    with closing(server), on_ending_signals(lambda _: loop.call_soon_threadsafe(stop.set)):
        on_ready()
        await stop.wait()
