"""Folders of clips whose names say what is spoken."""

import logging
import re
from pathlib import Path

from lipbus.clips.manifest import Clip
from lipbus.models.base.errors import InputError
from lipbus.models.base.text import check_distinct, read_text, spellings_in, words_of

VIDEO = {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm"}
SOUND = {".aac", ".aif", ".aiff", ".au", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".wav"}
# A GRID file's name has a character for each of its six words.
GRID_SLOTS = [
    {word[0]: word for word in ("bin", "lay", "place", "set")},
    {word[0]: word for word in ("blue", "green", "red", "white")},
    {word[0]: word for word in ("at", "by", "in", "with")},
    {letter: letter for letter in "abcdefghijklmnopqrstuvxyz"},
    dict(
        zip(
            "z123456789",
            ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"],
            strict=True,
        )
    ),
    {word[0]: word for word in ("again", "now", "please", "soon")},
]


def _grid_words(path: Path) -> tuple[str, ...]:
    words = tuple(
        slot.get(code, "") for slot, code in zip(GRID_SLOTS, path.stem.lower(), strict=False)
    )
    return words if len(path.stem) == len(GRID_SLOTS) and all(words) else ()


def _grid_speaker(path: Path) -> str:
    found = (re.match(r"s\d+", part.lower()) for part in reversed(path.absolute().parent.parts))
    return next((match[0] for match in found if match), "")


def _grid(files: list[Path], media: list[Path]) -> list[Clip]:
    """An `.align` file outranks the name, and a video the sound file of the same sentence."""
    aligns = {(_grid_speaker(f), f.stem): f for f in files if f.suffix.lower() == ".align"}
    clips = {}
    for path in sorted(media, key=lambda path: path.suffix.lower() in VIDEO):
        key, words = (_grid_speaker(path), path.stem), _grid_words(path)
        if key in aligns:
            last_fields = (
                line.split()[-1] for line in read_text(aligns[key]).splitlines() if line.strip()
            )
            words = words_of(" ".join(word for word in last_fields if word not in ("sil", "sp")))
        clips[key] = Clip(path, words, key[0])
    return [clips[key] for key in sorted(clips)]


def visible_files(folder: Path) -> list[Path]:
    """Those in the folder and below it, without the hidden ones that systems leave."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and path.is_file()
    ]


def is_media(path: Path) -> bool:
    return path.suffix.lower() in VIDEO | SOUND


def find_clips(folder: Path) -> list[Clip]:
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}")
    files = visible_files(folder)
    media = list(filter(is_media, files))
    if media and all(map(_grid_words, media)):
        return _grid(files, media)
    clips, spellings = [], spellings_in(" ".join(path.parent.name for path in media))
    for path in media:
        *above, phrase = path.relative_to(folder).parts[:-1] or [""]
        if words := words_of(phrase, spellings):
            clips.append(Clip(path, words, "/".join(above)))
        else:
            logging.getLogger("lipbus").warning("%s is left out: it is in no phrase's folder", path)
    if not clips:
        raise InputError(
            f"{folder} holds neither GRID's files nor a folder of clips for each phrase"
        )
    check_distinct((clip.path.parent.name, clip.words) for clip in clips)
    return clips
