"""Notices that a model file has been replaced, and picks the moment to take it up."""

import logging
import math
from pathlib import Path

from lipbus.models.base.errors import InputError
from lipbus.models.model import Model
from lipbus.models.model_file import load_model

LULL_SECONDS = 2.0
"""Stages hear nothing while they restart, so nobody should have spoken for this long."""
LONGEST_WAIT_SECONDS = 60.0

log = logging.getLogger("lipbus")


class Follower:
    """Whoever writes `path` must replace it in one step. Times are `time.monotonic()`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._taken = self._version()
        self._spoken, self._changed = -math.inf, math.inf

    def note_words(self, now: float) -> None:
        self._spoken = now

    def new_model(self, now: float) -> Model | None:
        if (version := self._version()) in (self._taken, None):
            return None
        self._changed = min(self._changed, now)
        if now < min(self._spoken + LULL_SECONDS, self._changed + LONGEST_WAIT_SECONDS):
            return None
        self._taken, self._changed = version, math.inf
        try:
            return load_model(self._path)
        except (InputError, OSError) as error:
            log.warning("%s; going on with the model as it was", error)
            return None

    def _version(self) -> tuple[int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns
