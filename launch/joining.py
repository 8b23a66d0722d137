"""Hosts join only with one model: another's features or scores would give wrong words."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lipbus.models.base.errors import InputError
from lipbus.protocol.errors import OtherModelError
from lipbus.protocol.messages import Reply, TimeQuery
from lipbus.protocol.requests import Asker
from lipbus.protocol.sockets import Endpoint, Sockets

ASK_SECONDS = 1.0


def model_hash(path: Path) -> str:
    """Equal on two hosts if they may join."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def check_running_hosts(clocks: dict[str, Endpoint], own_hash: str) -> None:
    """Refuse to join hosts that run another model, which go on undisturbed.

    A host that does not answer now is checked by the publisher when a link to it is made.
    """

    def ask(clock: Endpoint) -> Reply | None:
        with Sockets() as sockets:
            return Asker(sockets, clock).ask(TimeQuery(), ASK_SECONDS)

    with ThreadPoolExecutor(32) as threads:
        for name, reply in zip(clocks, threads.map(ask, clocks.values()), strict=True):
            if reply and reply.model_hash not in ("", own_hash):
                raise InputError(str(OtherModelError(f"host {name}", reply.model_hash, own_hash)))
