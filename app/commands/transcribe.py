import logging
import signal
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from lipbus.api.defaults import DEFAULT_MODEL
from lipbus.commands import options
from lipbus.models.base.errors import InputError

if TYPE_CHECKING:
    from lipbus import Event, Recognizer

BLOCK_BYTES = 1 << 16
Read = Callable[[str], Iterator["Event"]]
Subtitles = Annotated[
    Path | None, Option(help="Write subtitles to this file, or into this folder.")
]


def command(
    files: Annotated[list[str], Argument(help="Media files or pipes; - is the standard input.")],
    model: options.Model = DEFAULT_MODEL,
    modality: options.Modality = "both",
    no_reject: options.NoReject = False,
    as_json: options.Json = False,
    grammar: options.Grammar = None,
    lexicon: options.Lexicon = None,
    wake: options.Wake = None,
    min_confidence: options.MinConfidence = None,
    pause: options.Pause = None,
    weight: options.Weight = None,
    srt: Subtitles = None,
    vtt: Subtitles = None,
    rate: Annotated[
        int | None,
        Option(help="The input is raw 16-bit little-endian mono, at this many samples a second."),
    ] = None,
) -> None:
    """Recognize the commands in media files."""
    from lipbus.api.recognizer import checked_weight, is_read_once, load
    from lipbus.console import output
    from lipbus.launch.pool import spread
    from lipbus.models.base.files import written_whole
    from lipbus.nodes.media.frames import check_rate

    if rate is not None:
        check_rate(rate, "--rate")
        if modality == "video":
            raise InputError("--rate is for raw sound, which holds no video")
    recognizer = load(
        model,
        grammar=grammar,
        modality=modality if rate is None else "audio",
        reject=not no_reject,
        weight=checked_weight(weight),
        lexicon=lexicon,
        wake=wake or "",
        min_confidence=min_confidence,
        pause=pause,
    )
    subtitles = [
        *([(output.srt, _subtitle_paths(srt, files, "srt"))] if srt else []),
        *([(output.vtt, _subtitle_paths(vtt, files, "vtt"))] if vtt else []),
    ]
    written = [path.resolve() for _, paths in subtitles for path in paths]
    if len(set(written)) < len(written):
        raise InputError("--srt and --vtt name the same file; give each its own")
    read = recognizer.events if rate is None else partial(_raw_events, recognizer, rate)
    results: Iterable[Iterable[Event | InputError]] = (_events(read, file) for file in files)
    if any(map(is_read_once, files)):
        # FFmpeg waits on a quiet pipe without letting Python hear of Ctrl-C.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    elif len(files) > 1:
        results = spread(partial(_all_events, read, as_json), files)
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
                with written_whole(paths[index], private=False) as file:
                    file.write(write(finals).encode())
    raise Exit(int(has_failed))


def _raw_events(recognizer: "Recognizer", rate: int, file: str) -> Iterator["Event"]:
    from lipbus.api.arguments import reading
    from lipbus.api.recognizer import STANDARD_INPUT

    stream, is_named = recognizer.stream(file), file != STANDARD_INPUT
    with reading(), open(file if is_named else 0, "rb", closefd=is_named) as samples:
        while block := samples.read1(BLOCK_BYTES):
            yield from stream.feed_sound(block, rate)
    yield from stream.finish()


def _events(read: Read, file: str) -> Iterator["Event | InputError"]:
    try:
        yield from read(file)
    except InputError as error:
        yield error


def _all_events(read: Read, with_partials: bool, file: str) -> list["Event | InputError"]:
    events = _events(read, file)
    return [each for each in events if with_partials or getattr(each, "type", "") != "partial"]


def _subtitle_paths(place: Path, files: list[str], kind: Literal["srt", "vtt"]) -> list[Path]:
    from lipbus.models.base.files import check_output

    paths = [place / f"{Path(file).stem}.{kind}" if place.is_dir() else place for file in files]
    if len(set(paths)) < len(paths):
        raise InputError(f"--{kind} needs a folder, and files with different names, for a batch")
    for path, file in zip(paths, files, strict=True):
        check_output(path, [Path(file)], kind)
    return paths
