"""The `lipbus` command. Each command imports what it needs when it runs, to start quickly."""

import importlib
import logging
import os
import sys
from typing import Annotated

import typer

from lipbus.models.base.errors import GraphError, InputError
from lipbus.protocol.errors import RecordingError

COMMANDS = [
    "demo", "doctor", "enroll", "listen", "adapt", "manifest", "train", "transcribe", "replay",
    "eval", "paper", "run", "keys", "topic", "info",
]  # fmt: skip

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _name in COMMANDS:
    _command = importlib.import_module(f"lipbus.commands.{_name}").command
    if isinstance(_command, typer.Typer):
        app.add_typer(_command, name=_name)
    else:
        app.command(_name)(_command)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(version("lipbus"))
        raise typer.Exit


@app.callback()
def _lipbus(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Hear and lip-read your own commands."""


def main() -> None:
    # Idle BLAS threads spin from the moment NumPy loads. Training turns them back on.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("lipbus: %(message)s"))
    log = logging.getLogger("lipbus")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app(prog_name="lipbus")
    except (InputError, GraphError, RecordingError) as error:
        sys.exit(f"lipbus: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"lipbus: {place}{error.strerror or error}")
    except MemoryError:
        sys.exit("lipbus: out of memory")
