"""Single keys, read without waiting."""

import os
import select
import sys
import termios
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def keys() -> Iterator[Callable[[], str]]:
    """Gives a function that returns what was typed since it was last called, in lower case."""
    if sys.stdin is None or not _is_ours(stdin := sys.stdin.fileno()):
        yield lambda: ""
        return

    def typed() -> str:
        is_ready = select.select([stdin], [], [], 0)[0]
        return os.read(stdin, 1024).decode(errors="ignore").lower() if is_ready else ""

    with ExitStack() as stack:
        if os.isatty(stdin):
            stack.callback(termios.tcsetattr, stdin, termios.TCSAFLUSH, termios.tcgetattr(stdin))
            tty.setcbreak(stdin)
        yield typed


def _is_ours(stdin: int) -> bool:
    """A job in the background would be stopped for touching its terminal."""
    try:
        return os.tcgetpgrp(stdin) == os.getpgrp()
    except OSError:  # A pipe, a file, or another session's terminal.
        return True
