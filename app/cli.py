"""The `lipbus` command. Each command imports what it needs when it runs, to start quickly."""

import importlib
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from lipbus.launch.command_line import hide_urls
from lipbus.launch.logs import log_to_stderr
from lipbus.models.base.errors import GraphError, InputError, fit_to_show
from lipbus.protocol.errors import RecordingError

COMMANDS = [
    "demo", "doctor", "enroll", "listen", "adapt", "manifest", "train", "pretrain", "transcribe",
    "replay", "eval", "paper", "run", "serve", "keys", "topic", "info",
]  # fmt: skip


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            # A usage error quotes the arguments. Typer does not export its class.
            if hasattr(error, "format_message") and hasattr(error, "message"):
                error.message = fit_to_show(error.message)
            raise


app = typer.Typer(
    cls=_Commands,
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


def _fill_closed_streams() -> None:
    """Otherwise the next file that we open would take a closed one's number, and get its text."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Python would fail again as it exits.
        raise


def main() -> None:
    hide_urls()
    # Idle BLAS threads spin from the moment NumPy loads. Training turns them back on.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # These logs would show a camera's whole URL.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    _fill_closed_streams()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    log_to_stderr()
    try:
        try:
            app(prog_name="lipbus")
        finally:
            _flush()
    except BrokenPipeError:
        sys.exit(1)  # The reader has had enough, as `head` does.
    except (InputError, GraphError, RecordingError) as error:
        sys.exit(f"lipbus: {fit_to_show(str(error))}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"lipbus: {fit_to_show(f'{place}{error.strerror or error}')}")
    except MemoryError:
        sys.exit("lipbus: out of memory")
