"""Events as lines for people, as JSON, and as subtitles."""

import html
import sys
from collections.abc import Iterable, Sequence

from lipbus.models.base.errors import printable
from lipbus.models.base.ticks import Event
from lipbus.models.language.grammar import Grammar
from lipbus.nodes.words import to_json

EXAMPLES = 5


def listening_for(grammar: Grammar, wake: Sequence[str]) -> str:
    """A few lines that tell a user what to say."""
    count = grammar.n_sentences
    examples = grammar.examples(count if count and count <= 2 * EXAMPLES else EXAMPLES)
    amount = "many sentences" if count is None else f"{count:,} sentence{'s' * (count != 1)}"
    after = f" after {' '.join(wake)!r}" if wake else ""
    heading = f"listening for {amount}{after}{'' if len(examples) == count else ', such as'}:"
    return "\n  ".join([heading, *map(" ".join, examples)])


def show(event: Event, as_json: bool) -> None:
    if as_json:
        print(to_json(event), flush=True)
        return
    clear = "\r\x1b[K" if sys.stdout.isatty() else ""
    if event.type == "partial":
        if clear:
            print(f"{clear}{printable(event.text)[-70:]} ...", end="", flush=True)
        return
    # A device's times are Unix times, which tell a reader nothing.
    when = f" {event.start:.2f}-{event.end:.2f}" if event.start < 1e8 else ""
    said = f"{event.text}  ({event.confidence:.2f})"
    if event.type == "rejected":
        said = f"(rejected: {event.reason})" if event.reason else "(rejected)"
    slots = "".join(f"  {name}={value}" for name, value in event.slots.items())
    print(clear + printable(f"{event.source}{when}: {said}{slots}"), flush=True)


def _stamp(seconds: float, point: str) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    whole, fraction = divmod(milliseconds, 1000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{whole:02}{point}{fraction:03}"


def srt(finals: Iterable[Event]) -> str:
    # SRT has no escapes, so angle brackets become look-alikes that no player takes for a tag.
    plain = str.maketrans("<>", "\uff1c\uff1e")
    return "".join(
        f"{number}\n{_stamp(e.start, ',')} --> {_stamp(e.end, ',')}\n{e.text.translate(plain)}\n\n"
        for number, e in enumerate(finals, 1)
    )


def vtt(finals: Iterable[Event]) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_stamp(e.start, '.')} --> {_stamp(e.end, '.')}\n{html.escape(e.text, quote=False)}\n\n"
        for e in finals
    )
