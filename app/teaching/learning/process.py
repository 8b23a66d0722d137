"""The learner's own process, which runs beside a graph at the lowest priority."""

import logging
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import zmq

from lipbus.launch import processes
from lipbus.launch.standard import CAPTURES
from lipbus.models.base.errors import GraphError, InputError
from lipbus.models.base.settings import Table
from lipbus.models.base.threads import one_thread
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.lexicon import Lexicon, read_lexicon
from lipbus.models.model import Model
from lipbus.teaching.learning.collector import Collector
from lipbus.teaching.undoing import check_replaceable

LOWEST_PRIORITY, WAIT_MS, LAST_SECONDS = 19, 300, 2

log = logging.getLogger("lipbus")


def model_to_start_from(model: str, path: Path | None) -> str:
    """What earlier learning left at `path`, if it left anything."""
    if path is None:
        return model
    check_replaceable(path)
    if not (path.exists() and path.stat().st_size):
        return model
    log.info("going on from %s", path)
    return str(path)


@contextmanager
def learning(table: Table, model: Model, path: Path | None) -> Iterator[None]:
    """Add the collector to a standard graph. Once that has run, the last commands are learnt.

    Without a `path` to learn into, it does nothing.
    """
    if path is None:
        yield
        return
    if "audio" not in model.streams or not set(CAPTURES.values()) <= table["nodes"].keys():
        raise InputError("--learn needs both sound and pictures, since the voice teaches the lips")
    decoder = table["nodes"]["decoder"]
    grammar = Grammar.read(decoder["grammar"]) if "grammar" in decoder else model.search.grammar
    lexicon = read_lexicon(Path(decoder["lexicon"])) if "lexicon" in decoder else None
    model.search_for(grammar, lexicon)  # One that the model cannot hear is refused here.
    with tempfile.TemporaryDirectory(prefix="lipbus-learn-", ignore_cleanup_errors=True) as folder:
        table["nodes"]["collector"] = {
            "kind": f"{Collector.__module__}:{Collector.__name__}",
            "inputs": [*CAPTURES.values(), "decoder"],
            "learner": _address(folder),
        }
        ending = processes.PROCESSES.Event()
        process = processes.start(
            _serve, "learner", (model, path, grammar, lexicon), folder, ending
        )
        try:
            yield
            ending.set()
            process.join()
        finally:
            process.terminate()  # It clears away a file that it is in the middle of writing.
            process.join(LAST_SECONDS)
            process.kill()
        if process.exitcode:
            raise GraphError(f"learning failed; {path} is as the last lesson left it")


def _address(folder: str) -> str:
    return f"ipc://{folder}/takes"


def _serve(start: tuple[Model, Path, Grammar, Lexicon | None], folder: str, ending: Any) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    processes.become_child("learner", lambda: shutil.rmtree(folder, ignore_errors=True))
    with zmq.Context() as context, context.socket(zmq.PULL) as socket, one_thread():
        socket.bind(_address(folder))
        os.nice(LOWEST_PRIORITY)
        # Training's libraries are slow to load, and no other process needs them.
        from lipbus.teaching.learning.learner import FEWEST_TAKES, Learner

        learner, is_over = Learner(*start), False
        while not is_over:
            is_over = ending.is_set()
            while socket.poll(WAIT_MS):
                learner.add(socket.recv_pyobj())
                if learner.is_due and not socket.poll(0) and not ending.is_set():
                    learner.learn()
        if learner.has_news:
            log.info("learning from the last commands; Ctrl-C skips that")
            learner.learn()
        elif learner.n_clear < FEWEST_TAKES:
            needed = f"{FEWEST_TAKES} commands said clearly to the camera"
            log.info(
                "nothing was learnt: that takes %s, and there were %d", needed, learner.n_clear
            )
