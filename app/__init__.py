"""Streaming audio-visual speech recognition for your own commands. See docs/python-api.md."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lipbus.api.recognizer import Recognizer, load
    from lipbus.api.stream import Stream
    from lipbus.models.base.errors import InputError
    from lipbus.models.base.ticks import Event, Word

__all__ = ["Event", "InputError", "Recognizer", "Stream", "Word", "load"]


def __getattr__(name: str) -> object:
    """Imports on first use, so that `lipbus --help` need not wait for NumPy and OpenCV."""
    if name not in __all__:
        raise AttributeError(f"module 'lipbus' has no attribute {name!r}")
    homes = {
        "InputError": "models.base.errors",
        "Stream": "api.stream",
        "Event": "models.base.ticks",
        "Word": "models.base.ticks",
    }
    return getattr(importlib.import_module(f"lipbus.{homes.get(name, 'api.recognizer')}"), name)
