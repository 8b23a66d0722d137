"""From the tags that a sentence passes through to its intent and slots."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Slots
from lipbus.models.language.grammar import rules
from lipbus.models.language.numbers import value_of

Value = str | int
Mark = rules.Tag | Literal["{"]
OPEN: Literal["{"] = "{"
"""Marks the move into a tagged part. The move out carries the tag."""
INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})")
NUMERALS = {"int": re.compile(r"[-+]?[0-9]{1,15}"), "float": re.compile(r"[-+]?[0-9]*\.?[0-9]+")}
FROM_WORDS = "from words"
"""The converter of a range, which no grammar can name."""


def _number(text: str) -> Value:
    """A slot holds text or a whole number, so a fraction stays as it is written."""
    return int(text) if NUMERALS["int"].fullmatch(text) else text


CONVERTERS: dict[str, Callable[[str], Value]] = {
    "int": _number,
    "float": _number,
    "bool": lambda text: int(text.lower() not in ("0", "false")),
    "lower": str.lower,
    "upper": str.upper,
    FROM_WORDS: lambda text: value_of(text.split()),
}


class Meaning(NamedTuple):
    intent: str
    """The public rule's name, or the phrase list's section; "" if there is none."""
    slots: Slots


def meaning_of(marks: Sequence[tuple[Mark, int]], words: Sequence[str]) -> Meaning:
    """`marks` are those on the sentence's path, each with the number of words before it."""
    intent, done = "", 0
    slots: Slots = {}
    parts: list[list[Value]] = [[]]  # What each open tagged part holds so far.
    for mark, position in marks:
        parts[-1] += [word for word in words[done:position] if word != rules.WILDCARD]
        done = position
        if not isinstance(mark, rules.Tag):
            parts.append([])
            continue
        intent, inside = mark.intent or intent, parts.pop()
        value = _joined(inside) if mark.value is None else mark.value
        for name in mark.converters if value != "" else ():
            value = CONVERTERS[name](str(value))
        if not mark.slot:
            parts[-1] += [value] if value != "" else []
            continue
        parts[-1] += inside
        if inside or mark.value is not None:
            slots[mark.slot] = _joined([slots[mark.slot], value]) if mark.slot in slots else value
    return Meaning(intent, slots)


def _joined(values: Sequence[Value]) -> Value:
    return values[0] if len(values) == 1 else " ".join(map(str, values))


def check_tag(tagged: rules.Tagged, named: Mapping[tuple[str, str], rules.Expansion]) -> None:
    """Refuses `!int` or `!float` on a part that can give something else."""
    for kind in NUMERALS.keys() & tagged.tag.converters:
        value, seen = tagged.tag.value, set()
        pending = [tagged.part if value is None else rules.Word(value)]
        while pending:
            match part := pending.pop():
                case rules.Word(text) | rules.Tagged(_, rules.Tag("", str(text))):
                    if text and not NUMERALS[kind].fullmatch(text):
                        raise InputError(
                            f"{tagged.tag.place}: !{kind} cannot convert {text!r}; "
                            "give it a value, as in `ten:10`"
                        )
                case rules.Tagged(_, tag) if FROM_WORDS in tag.converters:
                    pass
                case rules.Tagged(inner) | rules.OneOrMore(inner):
                    pending.append(inner)
                case rules.Sequence(parts):
                    pending += parts
                case rules.Choice(options):
                    pending += [option for option, _ in options]
                case rules.Reference() if part.key not in seen:
                    seen.add(part.key)
                    pending.append(named[part.key])
