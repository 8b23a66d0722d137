"""Writing a file so that nothing else is lost, even in a crash or on a full disk."""

import os
import re
import stat
import uuid
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal

from lipbus.models.base.errors import InputError

Kind = Literal["model", "srt", "vtt", "plot", "recording", "key", "manifest"]


def _is_model(path: Path) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return "model.json" in archive.namelist()
    return False


def _begins(pattern: bytes) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return bool(re.match(pattern, file.read(1024).removeprefix(b"\xef\xbb\xbf"), re.DOTALL))

    return matches


REPLACEABLE: dict[Kind, tuple[str, Callable[[Path], bool]]] = {
    "model": ("a model", _is_model),
    "srt": ("an SRT subtitle file", _begins(rb"\s*\d+\s+[\d:,.]+ --> ")),
    "vtt": ("a WebVTT subtitle file", _begins(rb"WEBVTT")),
    "plot": ("a plot", _begins(rb"\x89PNG|%PDF|%!PS|\xff\xd8\xff|<\?xml.*<svg")),
}
"""What can be made again, each known by its content. No other kind is ever replaced."""


def check_output(path: Path, inputs: Iterable[Path] = (), kind: Kind | None = None) -> None:
    """Refuse, before any long work, a file that cannot be written or must not be replaced.

    An output replaces only an empty file or one of its own `kind`, and never an input. Without a
    `kind`, any of `REPLACEABLE` will do.
    """
    folder = Path(os.path.realpath(path)).parent
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file's name")
    if not os.access(folder, os.W_OK) or not folder.is_dir():
        raise InputError(f"cannot write {path}: its folder is missing or read-only")
    if not path.exists():
        return
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is one of the inputs; choose another name for the output")
    allowed = [entry for name, entry in REPLACEABLE.items() if kind in (name, None)]
    if not allowed or not path.is_file():
        raise InputError(f"{path} exists; choose another name, or remove it")
    if not os.access(path, os.W_OK):
        raise InputError(f"cannot write {path}: it is read-only")
    if path.stat().st_size and not any(is_one(path) for _, is_one in allowed):
        name = allowed[0][0] if kind else "an output of lipbus"
        raise InputError(f"{path} exists and is not {name}; choose another name, or remove it")


def create(path: Path, private: bool = True) -> BinaryIO:
    """A new file. Nobody but its owner can ever have opened a `private` one."""
    mode = 0o600 if private else 0o666
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


@contextmanager
def written_whole(path: Path, durable: bool = True, private: bool = True) -> Iterator[BinaryIO]:
    """The file appears complete or not at all.

    One that is rewritten keeps its mode, its owner and any symbolic link to it. A new one is
    readable by its owner alone, unless it is not `private`.
    """
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    old = target.stat() if target.exists() else None
    try:
        with create(partial, private or old is not None) as file:
            if old:
                for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                    with suppress(OSError):  # Only root may give a file away.
                        os.fchown(file.fileno(), owner, group)
                with suppress(PermissionError):  # FAT has no modes.
                    os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, partial, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
