"""When a decoder is muted, in each of its streams' own time."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from lipbus.models.stages.decoder.stage import Decoder
from lipbus.protocol.messages import Message, Mute

MOST_LAG_NS = 3 * 10**9
"""A stream that is further than this behind the clock does not follow it: it is a file, say."""
AHEAD_NS = 10**9
JOURNAL = ".mutes"
Key = tuple[str, int]


def stream_time(now_ns: int, latest_ns: int) -> int:
    """What time it is now in a stream whose latest tick to reach the decoder is at `latest_ns`."""
    return now_ns if 0 <= now_ns - latest_ns <= MOST_LAG_NS else latest_ns


class Journals:
    """Reads the switches that this host's decoders have noted: one `Mute` a line, as JSON."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._read: dict[Path, int] = defaultdict(int)

    def news(self) -> Iterator[tuple[str, Mute]]:
        """Each switch since the last call, with its decoder's name."""
        for path in self._scratch.glob(f"*{JOURNAL}"):
            with path.open("rb") as journal:
                journal.seek(self._read[path])
                for line in journal:
                    if line.endswith(b"\n"):
                        self._read[path] += len(line)
                        yield path.stem, msgspec.json.decode(line, type=Mute)


class Muting:
    """`planned` are the switches of a recording, which are made again as their times come."""

    def __init__(self, scratch: Path, name: str, is_muted: bool, planned: Iterable[Mute]) -> None:
        self._journal, self._kept = scratch / f"{name}{JOURNAL}", scratch / f"{name}.muted"
        self.is_muted = self._kept.read_bytes() != b"0" if self._kept.exists() else is_muted
        self._streams: dict[Key, tuple[Decoder, int]] = {}
        """Each stream's decoder, and the time of its latest tick."""
        self._planned: dict[Key, deque[Mute]] = defaultdict(deque)
        for switch in planned:
            self._planned[switch.stream, switch.take].append(switch)

    def before(self, tick: Message, decoder: Decoder) -> None:
        """Call it before the decoder is given each tick."""
        key = (tick.stream, tick.take)
        is_new = key not in self._streams
        self._streams[key] = decoder, tick.time_ns
        if is_new and (self.is_muted or self._kept.exists()):
            self._apply(key, self.is_muted, tick.time_ns)
        planned = self._planned.get(key)
        while planned and planned[0].time_ns <= tick.time_ns + AHEAD_NS:
            switch = planned.popleft()
            self._apply(key, switch.muted or self.is_muted, switch.time_ns)

    def forget(self, end: Message) -> None:
        self._streams.pop((end.stream, end.take), None)

    def switch(self, is_muted: bool, now_ns: int) -> None:
        """Speech from before `now_ns` that is still on its way down the graph is not affected."""
        if is_muted == self.is_muted:
            return
        self._kept.write_bytes(b"%d" % is_muted)
        self.is_muted = is_muted
        for key, (_, latest_ns) in self._streams.items():
            self._apply(key, is_muted, stream_time(now_ns, latest_ns))

    def _apply(self, key: Key, is_muted: bool, time_ns: int) -> None:
        self._streams[key][0].mute(is_muted, time_ns / 1e9)
        switch = Mute(stream=key[0], take=key[1], time_ns=time_ns, muted=is_muted)
        with self._journal.open("ab") as journal:
            journal.write(msgspec.json.encode(switch) + b"\n")
