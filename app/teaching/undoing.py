"""Keeping the model that learning is about to replace."""

from pathlib import Path

from lipbus.models.base.files import check_output, written_whole


def previous_of(path: Path) -> Path:
    return path.with_name(f"{path.stem}.before{path.suffix}")


def check_replaceable(path: Path) -> None:
    """Refuse, before any long work, a model whose previous version could not be kept."""
    check_output(path, kind="model")
    if path.exists():
        check_output(previous_of(path), kind="model")


def keep_previous(path: Path) -> None:
    """Copy the model there, if there is one, to NAME.before.lipbus."""
    check_replaceable(path)
    if path.exists() and (stored := path.read_bytes()):
        with written_whole(previous_of(path)) as file:
            file.write(stored)
