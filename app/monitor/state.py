"""Everything that the page shows of a running graph. Any thread may use it."""

import ctypes
import math
import secrets
import threading
import time
from collections import defaultdict, deque
from typing import Any

from lipbus.launch.running import ListedNode
from lipbus.monitor.health import SILENT_SECONDS, NodeHealth, restarted_node
from lipbus.monitor.journal import Ending, Entry, Heard, Notice
from lipbus.monitor.streams import Layout, Streams
from lipbus.protocol.messages import Message, Status, Words

KEPT_ENTRIES = 1000
"""Of commands, of rejections and of notices, so that one kind cannot crowd out another."""


def word_sources(nodes: list[ListedNode]) -> list[ListedNode]:
    """The decoders if there are any, since the nodes below them would repeat their words."""
    speakers = [node for node in nodes if node.carries == "words"]
    return [node for node in speakers if node.kind == "decoder"] or speakers


class State:
    def __init__(self, nodes: list[ListedNode], layout: Layout, pulse: ctypes.c_double) -> None:
        self.ending: Ending | None = None
        self._layout, self._pulse, self._lock = layout, pulse, threading.Lock()
        self._health = {node.name: NodeHealth(node) for node in nodes}
        self._word_sources = word_sources(nodes)
        self._streams = Streams(layout.symbols)
        self._entries: dict[str, deque[tuple[int, Entry]]] = defaultdict(
            lambda: deque(maxlen=KEPT_ENTRIES)
        )
        self._n_entries, self._viewed_at = 0, -math.inf
        self._instance = secrets.token_hex(4)

    @property
    def is_watched(self) -> bool:
        return time.monotonic() < self._viewed_at + SILENT_SECONDS

    def add_message(self, node: ListedNode, message: Message) -> None:
        with self._lock:
            if isinstance(message, Status):
                self._health[node.name].add_status(message)
            elif not isinstance(message, Words) or node in self._word_sources:
                self._streams.add(message)

    def add_entries(self, entries: list[Entry]) -> None:
        with self._lock:
            for entry in entries:
                if isinstance(entry, Ending):
                    self.ending = entry
                    continue
                if isinstance(entry, Notice) and (name := restarted_node(entry, [*self._health])):
                    self._health[name].add_restart(entry)
                kind = entry.words.status if isinstance(entry, Heard) else "notice"
                self._entries[kind].append((self._n_entries, entry))
                self._n_entries += 1

    def view(self, source: str, cursor: str) -> dict[str, Any]:
        """With the detail of one source, and the entries since the view that gave `cursor`."""
        instance, _, count = cursor.partition("-")
        first = int(count) if instance == self._instance else 0
        with self._lock:
            self._viewed_at = time.monotonic()
            health = self._health.values()
            decoders = [each for each in health if each.node.kind == "decoder"]
            statuses = [each.status for each in decoders if each.status]
            new = {n: entry for kept in self._entries.values() for n, entry in kept if n >= first}
            return {
                "time": time.time(),
                "ending": self.ending,
                "isSuspended": time.monotonic() > self._pulse.value + SILENT_SECONDS,
                "problems": [each.problem for each in health if each.problem],
                "nodes": [each.view() for each in health],
                "hasDecoder": bool(decoders),
                "isMuted": bool(statuses) and all(status.muted for status in statuses),
                "grammarHash": " ".join(status.grammar_hash for status in statuses),
                "hasLips": self._layout.has_lips,
                "rows": self._streams.rows,
                "playing": self._streams.playing(),
                "stream": self._streams.view(source),
                "entries": [new[number] for number in sorted(new)],
                "areAllEntries": instance != self._instance,
                "keptEntries": KEPT_ENTRIES,
                "cursor": f"{self._instance}-{self._n_entries}",
            }
