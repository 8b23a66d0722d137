"""The log on stderr, which is the same in every process."""

import logging

from lipbus.models.base.errors import fit_to_show


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"lipbus: {fit_to_show(record.getMessage())}"


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log = logging.getLogger("lipbus")
    log.handlers = [handler]
    log.setLevel(logging.INFO)
    log.propagate = False
