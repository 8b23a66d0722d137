"""What a node's process tells its supervisor. It lies in shared memory, so it outlasts a crash."""

import ctypes


class Vitals(ctypes.Structure):
    pulses: int
    """Goes up at least ten times a second for as long as the node is not hung."""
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

    _fields_ = [
        ("pulses", ctypes.c_int64),
        ("started_ns", ctypes.c_int64),
        ("is_preparing", ctypes.c_bool),
        ("is_ready", ctypes.c_bool),
        ("gave_up", ctypes.c_bool),
        ("may_hold_commands", ctypes.c_bool),
        ("missed_words", ctypes.c_bool),
        ("failed", ctypes.c_int64),
    ]
