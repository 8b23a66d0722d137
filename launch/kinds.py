"""The kinds of node that a graph file can name."""

import importlib
import importlib.util
import sys
import zlib
from pathlib import Path
from types import ModuleType

from lipbus.models.base.errors import InputError
from lipbus.models.base.settings import tidy, unknown
from lipbus.nodes.audio_svm import AudioSvm
from lipbus.nodes.camera import Camera
from lipbus.nodes.decoder import Decoder
from lipbus.nodes.features import FeaturesNode
from lipbus.nodes.fusion import Fusion
from lipbus.nodes.microphone import Microphone
from lipbus.nodes.node import Node
from lipbus.nodes.visual_svm import VisualSvm
from lipbus.protocol.messages import Message


class External(Node):
    """A program that lipbus does not start, in any language, that speaks the protocol."""

    takes = (Message,)


STAGES: dict[str, type[Node]] = {
    "camera": Camera,
    "microphone": Microphone,
    "features": FeaturesNode,
    "audio-svm": AudioSvm,
    "visual-svm": VisualSvm,
    "fusion": Fusion,
    "decoder": Decoder,
}
# Named rather than imported, so that a graph that records nothing never loads MCAP.
OTHERS = {
    "exec": "lipbus.nodes.actions.shell:Exec",
    "mqtt": "lipbus.nodes.actions.mqtt:Mqtt",
    "webhook": "lipbus.nodes.actions.webhook:Webhook",
    "recorder": "lipbus.nodes.recorder:Recorder",
    "player": "lipbus.nodes.player:Player",
    "external": f"{__name__}:External",
}


LOADED_FILES: dict[Path, ModuleType] = {}
"""Users' own files of nodes, which no `import` would find."""


def load_file(path: Path) -> ModuleType:
    path = path.resolve()
    if path not in LOADED_FILES:
        name = f"lipbus_node_{zlib.crc32(bytes(path)):08x}"
        specification = importlib.util.spec_from_file_location(name, path)
        assert specification is not None
        assert specification.loader is not None
        module = sys.modules[name] = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(module)
        LOADED_FILES[path] = module
    return LOADED_FILES[path]


def node_class(kind: str, folder: Path) -> type[Node]:
    """A built-in kind, "file.py:Class" beside the graph file, or "package.module:Class"."""
    if tidy(kind) in STAGES:
        return STAGES[tidy(kind)]
    place, _, name = OTHERS.get(tidy(kind), kind.strip()).rpartition(":")
    if not place:
        raise unknown("kind of node", kind, [*STAGES, *OTHERS])
    try:
        is_file = place.endswith(".py")
        module = load_file(folder / place) if is_file else importlib.import_module(place)
    except Exception as error:
        raise InputError(f"cannot load {place}: {type(error).__name__}: {error}") from None
    found = getattr(module, name, None)
    if not (isinstance(found, type) and issubclass(found, Node)):
        raise InputError(f"{place} has no subclass of Node called {name}")
    if not isinstance(found.takes, tuple | list) or not all(
        isinstance(each, type) and issubclass(each, Message)
        for each in (*found.takes, found.gives or Message)
    ):
        raise InputError(f"{name}: `takes` is a tuple of subclasses of Message, and `gives` is one")
    return found
