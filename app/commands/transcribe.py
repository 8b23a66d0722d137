import logging
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from lipbus.commands import options
from lipbus.models.base.errors import InputError

if TYPE_CHECKING:
    from lipbus import Event, Recognizer

Subtitles = Annotated[
    Path | None, Option(help="Write subtitles to this file, or into this folder.")
]


def command(
    files: Annotated[list[str], Argument(help="Media files.")],
    model: options.Model,
    modality: options.Modality = "both",
    no_reject: options.NoReject = False,
    as_json: options.Json = False,
    grammar: options.Grammar = None,
    weight: options.Weight = None,
    srt: Subtitles = None,
    vtt: Subtitles = None,
) -> None:
    """Recognize the commands in media files."""
    from lipbus.api.recognizer import checked_weight, load
    from lipbus.console import output
    from lipbus.launch.pool import spread
    from lipbus.models.base.files import written_whole

    recognizer = load(
        model,
        grammar=grammar,
        modality=modality,
        reject=not no_reject,
        weight=checked_weight(weight),
    )
    subtitles = [
        (write, _subtitle_paths(place, files, write.__name__))
        for write, place in ((output.srt, srt), (output.vtt, vtt))
        if place
    ]
    results: Iterable[Iterable[Event | InputError]] = [_events(recognizer, files[0])]
    if len(files) > 1:
        results = spread(partial(_all_events, recognizer, as_json), files)
    has_failed = False
    for index, events in enumerate(results):
        finals = []
        for event in events:
            if isinstance(event, InputError):
                logging.getLogger("lipbus").error("%s", event)
                has_failed = True
                break
            output.show(event, as_json)
            finals += [event] * (event.type == "final" and bool(subtitles))
        else:
            for write, paths in subtitles:
                with written_whole(paths[index]) as file:
                    file.write(write(finals).encode())
    raise Exit(int(has_failed))


def _events(recognizer: "Recognizer", file: str) -> Iterator["Event | InputError"]:
    try:
        yield from recognizer.events(file)
    except InputError as error:
        yield error


def _all_events(
    recognizer: "Recognizer", with_partials: bool, file: str
) -> list["Event | InputError"]:
    events = _events(recognizer, file)
    return [each for each in events if with_partials or getattr(each, "type", "") != "partial"]


def _subtitle_paths(place: Path, files: list[str], suffix: str) -> list[Path]:
    from lipbus.models.base.files import check_output

    paths = [place / f"{Path(file).stem}.{suffix}" if place.is_dir() else place for file in files]
    if len(set(paths)) < len(paths):
        raise InputError(f"--{suffix} needs a folder, and files with different names, for a batch")
    for path, file in zip(paths, files, strict=True):
        check_output(path, [Path(file)])
        if path.exists() and path.suffix.lower() != f".{suffix}":
            raise InputError(f"{path} exists and is not a subtitle file; choose another name")
    return paths
