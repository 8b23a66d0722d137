"""What every action shares: each command in turn, at most once, and never late."""

import logging
import queue
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from lipbus.models.base.ticks import Event
from lipbus.nodes.node import Context, Node
from lipbus.nodes.words import event_of
from lipbus.protocol.messages import Message, Status, Words

Seconds = Annotated[float, Meta(gt=0, le=1e6)]
RETRY_SECONDS = 0.25
LAST_SECONDS = 0.8
"""How long work may go on once the graph is stopped. The supervisor waits only a little longer."""

log = logging.getLogger("lipbus")


class ActionError(Exception):
    """Trying again would not help, or might act twice. The message is fit to show."""


def cause_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__


class Action(Node):
    """Acts on a thread of its own, so that the graph neither waits nor takes it for hung."""

    takes = (Words,)

    stale_seconds: Seconds = 10.0
    """A command that has waited this long is reported and dropped."""
    timeout_seconds: Seconds = 10.0
    """How long the other side may take over one command."""

    def connect(self) -> None:
        """Get ready to send one command. After an `OSError` it is called again."""

    def send(self, event: Event) -> None:
        """Called at most once a command."""
        raise NotImplementedError

    def disconnect(self) -> None:
        """Called after each `connect`, whether or not that worked."""

    def open(self, context: Context) -> None:
        self._is_live, self._closing = context.live, threading.Event()
        self._waiting: queue.Queue[tuple[Event, float]] = queue.Queue()
        self._failures, self._free_since = 0, 0.0
        threading.Thread(target=self._work, daemon=True).start()

    def handle(self, message: Message, topic: str) -> Iterable[Message]:
        if isinstance(message, Words) and message.status == "final":
            heard = message.arrival_ns / 1e9 if self._is_live else time.monotonic()
            self._waiting.put((event_of(message), heard))
        return ()

    def has_work_left(self) -> bool:
        return self._waiting.unfinished_tasks > 0

    def amend_status(self, status: Status) -> None:
        status.failed = self._failures

    def close(self) -> None:
        deadline = time.monotonic() + LAST_SECONDS
        while self.has_work_left() and time.monotonic() < deadline:
            time.sleep(0.01)
        self._closing.set()
        if left := self._waiting.unfinished_tasks:
            self._failures += left
            log.error("stopped with %d of its commands unfinished", left)

    def _work(self) -> None:
        while not self._closing.is_set():
            event, heard = self._waiting.get()
            # Files may be played faster than actions run, so there only failures age a command.
            since = heard if self._is_live else max(heard, self._free_since)
            try:
                self._carry_out(event, since + self.stale_seconds)
                self._free_since = time.monotonic()
            except Exception as error:
                if self._closing.is_set():
                    return
                self._failures += 1
                log.error("%r failed: %s", event.text, cause_of(error))
            self._waiting.task_done()

    def _carry_out(self, event: Event, deadline: float) -> None:
        why = ""
        while time.monotonic() < deadline and not self._closing.is_set():
            try:
                self.connect()
            except OSError as error:
                if not why:
                    log.warning("cannot connect: %s; trying again", cause_of(error))
                why = f" ({cause_of(error)})"
                time.sleep(RETRY_SECONDS)
            else:
                if time.monotonic() < deadline:
                    return self.send(event)
            finally:
                with suppress(OSError):
                    self.disconnect()
        raise ActionError(f"it was dropped as stale after {self.stale_seconds:g} s{why}")
