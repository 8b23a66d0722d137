"""What a node's process tells its supervisor. It lies in shared memory, so it outlasts a crash."""

import ctypes

LATE_SECONDS = 0.2
"""A frame is late if it reached the host longer ago than this."""
STANDING_SECONDS = 0.5
"""A hiccup's backlog is soon gone. A node is behind once every frame has been late for so long."""
RESTED_SECONDS = 3.0
"""After so long without a frame, a run of late ones begins afresh."""


class Vitals(ctypes.Structure):
    pulses: int
    """Goes up several times a second for as long as the node is not hung."""
    started_ns: int
    """`time.monotonic_ns()` when the node first had all its subscribers."""
    is_preparing: bool
    """It is starting or answering a request, either of which may compile a large grammar."""
    is_ready: bool
    gave_up: bool
    """It is a source that ended without ever being ready."""
    may_hold_commands: bool
    """It reads words, and has not stopped with every final dealt with."""
    missed_words: bool
    failed: int
    """As in its `Status`."""
    lag: float
    """Of its latest frame, in seconds."""
    late_since: float
    """`time.monotonic()` at the first of an unbroken run of late frames, or else 0."""
    late_until: float

    _fields_ = [
        ("pulses", ctypes.c_int64),
        ("started_ns", ctypes.c_int64),
        ("is_preparing", ctypes.c_bool),
        ("is_ready", ctypes.c_bool),
        ("gave_up", ctypes.c_bool),
        ("may_hold_commands", ctypes.c_bool),
        ("missed_words", ctypes.c_bool),
        ("failed", ctypes.c_int64),
        ("lag", ctypes.c_double),
        ("late_since", ctypes.c_double),
        ("late_until", ctypes.c_double),
    ]

    def note_lag(self, lag: float, now: float) -> None:
        if lag < LATE_SECONDS or now > self.late_until + RESTED_SECONDS:
            self.late_since = 0
        if lag >= LATE_SECONDS:
            self.lag, self.late_since, self.late_until = lag, self.late_since or now, now

    def standing_lag(self, now: float) -> float:
        """0 unless it is behind. One that is hung, or has nothing to do, is not."""
        has_stood = self.late_since and self.late_until - self.late_since > STANDING_SECONDS
        return self.lag if has_stood and now - self.late_until < 2 * STANDING_SECONDS else 0.0
