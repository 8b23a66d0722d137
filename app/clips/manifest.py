"""Manifests: CSV files that list clips and what is said in them."""

import csv
import io
import json
import math
import os
import unicodedata
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lipbus.models.base.errors import InputError
from lipbus.models.base.files import written_whole
from lipbus.models.base.text import check_distinct, read_text, spellings_in, words_of
from lipbus.models.base.ticks import Frame, Sound
from lipbus.nodes.media.files import Media

COLUMNS = ("path", "text", "speaker", "start", "end", "audio")
MEANING_COLUMNS = ("intent", "slots")
SEPARATORS = ",;\t|"
HEADER_WITHIN = 50
MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Clip:
    path: Path
    words: tuple[str, ...] = ()
    speaker: str = ""
    start: float | None = None
    end: float | None = None
    audio: Path | None = None
    place: str = ""
    """The manifest and line that it came from."""
    intent: str = ""
    slots: dict[str, str] | None = field(default=None, hash=False)
    """The slots that are labelled, which need not be all that the sentence fills."""

    @property
    def has_meaning(self) -> bool:
        return bool(self.intent) or self.slots is not None

    @property
    def is_command(self) -> bool:
        return bool(self.words) or self.has_meaning

    def absolute(self) -> "Clip":
        """As another machine that shares the files would find it."""
        return replace(self, path=self.path.absolute(), audio=self.audio and self.audio.absolute())

    def open(self) -> tuple[Iterator[Sound], Iterator[Frame]]:
        media = Media(self.path, self.start, self.end)
        heard = Media(self.audio, self.start, self.end) if self.audio else media
        if self.audio and not heard.has_sound:
            raise InputError(f"{self.audio} holds no sound")
        if self.start and 0 < media.duration_ns <= self.start * 1e9:
            raise InputError(f"{self.path} ends at {media.duration_ns / 1e9:.2f} s, before `start`")
        return heard.sound(), media.pictures()


def raise_all(problems: Sequence[str]) -> None:
    if len(problems) > MOST_PROBLEMS:
        problems = [*problems[:MOST_PROBLEMS], f"and {len(problems) - MOST_PROBLEMS} more"]
    if problems:
        raise InputError("\n".join(problems))


def _find_header(lines: Sequence[str], labels: Sequence[str]) -> tuple[int, str, list[str]] | None:
    for number, line in enumerate(lines[:HEADER_WITHIN]):
        for separator in SEPARATORS:
            names = [cell.strip().strip('"').strip().lower() for cell in line.split(separator)]
            if "path" in names and (not labels or set(labels) & set(names)):
                return number, separator, names
    return None


def speaker_name(typed: str) -> str:
    """The same however its letters were cased or composed."""
    return unicodedata.normalize("NFKC", typed).strip().lower()


def read_manifest(path: Path, needs_text: bool = True) -> list[Clip]:
    return _read(path, ("text",) if needs_text else (), needs_text)


def read_test_manifest(path: Path) -> list[Clip]:
    """Rows may give a text, an intent or slots. One that gives none of them is not a command."""
    return _read(path, ("text", *MEANING_COLUMNS), False)


def _read(path: Path, labels: Sequence[str], needs_text: bool) -> list[Clip]:
    """The header must have `path`, and one of the `labels` if there are any."""
    text = read_text(path)
    lines, spellings = text.split("\n"), spellings_in(text)
    header = _find_header(lines, labels)
    if header is None:
        others = " and " * bool(labels) + " or ".join(f"`{name}`" for name in labels)
        raise InputError(f"{path} has no header row with the columns `path`{others}")
    above, separator, names = header
    if twice := [name for name in (*COLUMNS, *labels) if names.count(name) > 1]:
        raise InputError(f"{path}, line {above + 1}: the column `{twice[0]}` is there twice")
    body = (line + "\n" for line in lines[above + 1 :])
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
    clips, typed, problems, line = [], [], [], above + 2
    try:
        for cells in reader:
            place, line = f"{path}, line {line}", above + 2 + reader.line_num
            try:
                if any(cell.strip() for cell in cells):
                    row = _row(names, cells)
                    clip = _clip(row, path.parent, place, needs_text, spellings)
                    clips.append(_with_meaning(clip, row) if "slots" in labels else clip)
                    typed.append((row.get("text", ""), clip.words))
            except InputError as error:
                problems.append(f"{place}: {error}")
        check_distinct(typed if needs_text else [])
    except csv.Error as error:
        problems.append(f"{path}, line {line}: {error}")
    except InputError as error:
        problems.append(f"{path}: {error}")
    raise_all(problems or [f"{path} lists no clips"] * (not clips))
    return clips


def _row(names: list[str], cells: list[str]) -> dict[str, str]:
    if any(cell.strip() for cell in cells[len(names) :]):
        raise InputError("it has more cells than the header; put quotes around a text with a comma")
    if any(cell.count("\n") > 2 or (cell.endswith("\n") and cell.strip()) for cell in cells):
        raise InputError("a quotation mark is not closed")
    return {name: cell.strip() for name, cell in zip(names, cells, strict=False)}


def _clip(
    row: dict[str, str], folder: Path, place: str, needs_text: bool, spellings: Container[str]
) -> Clip:
    words = words_of(row.get("text", ""), spellings)
    if not row.get("path") or (needs_text and not words):
        raise InputError(f"its `{'text' if row.get('path') else 'path'}` is empty")
    start, end = _seconds(row, "start"), _seconds(row, "end")
    if end is not None and end <= (start or 0):
        raise InputError("its `end` is not after its `start`")
    audio = _file(folder, row["audio"]) if row.get("audio") else None
    speaker = speaker_name(row.get("speaker", "").removeprefix("'"))
    return Clip(_file(folder, row["path"]), words, speaker, start, end, audio, place)


def _with_meaning(clip: Clip, row: dict[str, str]) -> Clip:
    clip = replace(clip, intent=row.get("intent", "").removeprefix("'"))
    if not row.get("slots"):
        return clip
    try:
        slots = json.loads(row["slots"], parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        slots = None
    if not isinstance(slots, dict) or not all(isinstance(each, str) for each in slots.values()):
        raise InputError(
            f"its `slots` is {row['slots'][:60]!r}, not a JSON object of texts and numbers "
            'such as {"size": "large"}'
        )
    return replace(clip, slots=slots)


def _file(folder: Path, name: str) -> Path:
    if "\0" in name:
        raise InputError("its path holds a null character")
    return folder / (name if (folder / name).exists() else name.replace("\\", "/"))


def _seconds(row: dict[str, str], column: str) -> float | None:
    if not row.get(column):
        return None
    try:
        seconds = float(row[column].replace(",", "."))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise InputError(f"its `{column}` is {row[column]!r}, not a number of seconds")
    return seconds


def write_manifest(path: Path, clips: Sequence[Clip]) -> None:
    """No cell is left looking like a spreadsheet formula."""
    base = path.parent.resolve()

    def guarded(cell: str, guard: str) -> str:
        return guard + cell if cell.startswith(tuple("=+-@ \t")) else cell

    def relative(file: Path) -> str:
        return guarded(os.path.relpath(file.parent.resolve() / file.name, base), "./")

    rows = [
        {
            "path": relative(clip.path),
            "text": guarded(" ".join(clip.words), "'"),
            "speaker": guarded(clip.speaker, "'"),
            "start": "" if clip.start is None else clip.start,
            "end": "" if clip.end is None else clip.end,
            "audio": relative(clip.audio) if clip.audio else "",
            "intent": guarded(clip.intent, "'"),
            "slots": "" if clip.slots is None else json.dumps(clip.slots, ensure_ascii=False),
        }
        for clip in clips
    ]
    filled = {"path", "text"} | {name for row in rows for name in row if row[name] != ""}
    columns = [name for name in (*COLUMNS, *MEANING_COLUMNS) if name in filled]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    with written_whole(path, private=False) as file:
        file.write(text.getvalue().encode(errors="surrogateescape"))
