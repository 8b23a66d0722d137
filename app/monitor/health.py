"""How each node is doing, with counts that outlast its restarts."""

import math
import re
import time
from typing import Any

from lipbus.launch.running import ListedNode
from lipbus.monitor.journal import Notice
from lipbus.protocol.messages import Status

CAPTURED = {"picture": "pictures are", "sound": "sound is"}
SILENT_SECONDS = 2.5
RESTART = re.compile(r"(?:host .+?: lipbus: )?(.*); restarting it", re.DOTALL)
"""How a supervisor logs one, here or on a host of Ray's. The group starts with the node's name."""


class NodeHealth:
    def __init__(self, node: ListedNode) -> None:
        self.node, self.restarts = node, 0
        self.status: Status | None = None
        self._began, self._heard_at, self._failed_at = time.time(), -math.inf, -math.inf
        self._earlier_faults = 0

    def add_status(self, status: Status) -> None:
        if self.status and _faults(status) < _faults(self.status):  # It has counted anew.
            self._earlier_faults += _faults(self.status)
        self.status, self._heard_at = status, time.time()

    def add_restart(self, notice: Notice) -> None:
        self.restarts += 1
        self._failed_at = notice.time

    @property
    def state(self) -> str:
        now = time.time()
        if self._failed_at > max(self._heard_at, self._began):
            return "restarting"
        if self.status is None and now < self._began + 2 * SILENT_SECONDS:
            return "starting"
        if self.status is None or now > self._heard_at + SILENT_SECONDS:
            return "silent"
        if self.status.shed:
            return "shed" if self.status.shed == "stream" else "sound only"
        if self.status.unread:
            return "unused"
        if self.node.carries in CAPTURED and not self.status.rate:
            return "no signal"
        return "muted" if self.status.muted else "running"

    @property
    def problem(self) -> str:
        state, node = self.state, self.node
        if state == "restarting":
            return f"{node.name} failed, and is being restarted."
        if state == "shed":
            return f"The graph is overloaded, and is not listening to {node.name}."
        if state == "sound only":
            return f"The graph is overloaded, and is not reading lips for {node.name}."
        if state in ("silent", "no signal") and node.carries in CAPTURED:
            return f"No {CAPTURED[node.carries]} coming from {node.name}."
        return f"{node.name} does not answer." if state == "silent" else ""

    def view(self) -> dict[str, Any]:
        state = self.state
        current = self.status if state in ("running", "muted", "sound only") else None
        return {
            "name": self.node.name,
            "state": state,
            "rate": current and current.rate,
            "delay": current and current.delay_ms,
            "faults": self._earlier_faults + (_faults(self.status) if self.status else 0),
            "restarts": self.restarts,
        }


def restarted_node(notice: Notice, names: list[str]) -> str | None:
    """The name of the node whose restart it tells of, if it does."""
    said = match[1] if (match := RESTART.fullmatch(notice.text)) else ""
    return max((name for name in names if said.startswith(f"{name} ")), key=len, default=None)


def _faults(status: Status) -> int:
    return status.malformed + status.lost + status.dropped
