"""Clips as training takes: checked first, then read in parallel and cached."""

import contextlib
import hashlib
import os
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from lipbus.clips.manifest import Clip, raise_all
from lipbus.console.progress import counted
from lipbus.launch.pool import spread
from lipbus.models.base.errors import InputError
from lipbus.models.base.files import written_whole
from lipbus.models.frontends.timeline.mouth_track import Area, Roi
from lipbus.models.training.data.takes import Take, make_take

CACHE_VERSION = 3
"""Raise this when a change to reading or tracking makes cached takes differ from fresh ones."""


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lipbus"


def _cache_file(clip: Clip, roi: Roi, area: Area) -> Path | None:
    try:
        stats = [(path.resolve(), path.stat()) for path in (clip.path, clip.audio) if path]
    except OSError:
        return None  # An image sequence, or a file that the check will report.
    files = [(str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
    key = repr((CACHE_VERSION, files, clip.start, clip.end, roi, area))
    return cache_folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.npz"


def _cached(path: Path | None) -> Take | None:
    damage = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
    if path is not None:
        with contextlib.suppress(*damage), np.load(path) as arrays:
            return Take(arrays["sound"], arrays["crops"], arrays["seen"])
    return None


def _keep(path: Path, take: Take) -> None:
    with contextlib.suppress(OSError):  # Training works without a cache.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with written_whole(path, durable=False) as file:
            np.savez(file, sound=take.sound, crops=take.crops, seen=take.seen)


def _named(clip: Clip, error: InputError) -> str:
    return f"{clip.place}: {error}" if clip.place else str(error)


def _problem(clip: Clip) -> str:
    try:
        clip.open()
    except InputError as error:
        return _named(clip, error)
    return ""


def check_clips(clips: Sequence[Clip]) -> None:
    raise_all([problem for problem in spread(_problem, clips) if problem])


def _read(roi: Roi, area: Area, clip: Clip) -> Take:
    try:
        return make_take(*clip.open(), roi, area)
    except InputError as error:
        raise InputError(_named(clip, error)) from None


def load_takes(clips: Sequence[Clip], roi: Roi, area: Area, ray: str | None = None) -> list[Take]:
    files = [_cache_file(clip, roi, area) for clip in clips]
    takes = {index: take for index, file in enumerate(files) if (take := _cached(file))}
    fresh = [index for index in range(len(clips)) if index not in takes]
    check_clips([clips[index] for index in fresh])
    made = spread(
        partial(_read, roi, area), [clips[i].absolute() if ray else clips[i] for i in fresh], ray
    )
    for take, index in zip(counted(made, len(fresh), "Reading clips"), fresh, strict=True):
        takes[index] = take
        if file := files[index]:
            _keep(file, take)
    return [
        replace(
            takes[index], words=clip.words, name=clip.place or str(clip.path), speaker=clip.speaker
        )
        for index, clip in enumerate(clips)
    ]
