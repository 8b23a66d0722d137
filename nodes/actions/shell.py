"""Runs a shell command for each spoken one."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Event
from lipbus.nodes.actions.action import Action, ActionError, Seconds
from lipbus.nodes.actions.urls import SECRETS
from lipbus.nodes.node import Context
from lipbus.nodes.words import to_json

SLOT = "LIPBUS_SLOT_"


def environment(event: Event) -> dict[str, str]:
    """What was heard reaches the shell only here and on stdin, so it is never parsed as syntax."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith((SLOT, *SECRETS))}
    slots = {SLOT + re.sub(r"\W", "_", name.upper()): str(v) for name, v in event.slots.items()}
    return {
        **inherited,
        **slots,
        "LIPBUS_TEXT": event.text,
        "LIPBUS_INTENT": event.intent,
        "LIPBUS_SOURCE": event.source,
        "LIPBUS_CONFIDENCE": str(event.confidence),
    }


class Exec(Action, kw_only=True):
    command: str
    """For `/bin/sh`."""
    folder: str = "."
    """Where it runs."""
    timeout_seconds: Seconds = 60.0

    def check(self, context: Context) -> None:
        if not self.command.strip():
            raise InputError("the command is empty")
        self._folder = context.folder / self.folder
        if not self._folder.is_dir():
            raise InputError(f"there is no folder {self._folder}")

    def open(self, context: Context) -> None:
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)  # A child would inherit "ignore", but not this.
        self._process: subprocess.Popen[bytes] | None = None
        super().open(context)

    def send(self, event: Event) -> None:
        with subprocess.Popen(
            self.command,
            shell=True,
            stdin=subprocess.PIPE,
            stdout=sys.stderr,  # Ours is for events alone.
            cwd=self._folder,
            env=environment(event),
            start_new_session=True,
        ) as process:
            self._process = process
            try:
                process.communicate(f"{to_json(event)}\n".encode(), self.timeout_seconds)
            except subprocess.TimeoutExpired:
                self._signal(signal.SIGKILL)
                raise ActionError(f"it was killed after {self.timeout_seconds:g} s") from None
        if status := process.returncode:
            how = f"was ended by signal {-status}" if status < 0 else f"exited with {status}"
            raise ActionError(f"the command {how}")

    def close(self) -> None:
        super().close()
        self._signal(signal.SIGTERM)

    def _signal(self, number: int) -> None:
        """To a command that is still running, and to all that it has started."""
        if self._process and self._process.returncode is None:
            with suppress(OSError):
                os.killpg(self._process.pid, number)
