"""A grammar as a tree: what both JSGF files and phrase lists are parsed into."""

from collections.abc import Iterable
from dataclasses import dataclass

WILDCARD = "..."
"""The word that stands for free speech. No typed word can be it."""


@dataclass(frozen=True)
class Word:
    text: str


@dataclass(frozen=True)
class Sequence:
    parts: tuple["Expansion", ...]


@dataclass(frozen=True)
class Choice:
    options: tuple[tuple["Expansion", float], ...]
    """Each option with its log weight; the likeliest has 0."""


@dataclass(frozen=True)
class OneOrMore:
    part: "Expansion"


@dataclass(frozen=True)
class Tag:
    """What a part means. With no `slot`, it changes what the part gives to the slots around it."""

    slot: str = ""
    value: str | None = None
    """What stands in place of the part's words."""
    converters: tuple[str, ...] = ()
    intent: str = ""
    place: str = ""


@dataclass(frozen=True)
class Tagged:
    part: "Expansion"
    tag: Tag


@dataclass(frozen=True)
class Reference:
    scope: str
    """The file or section in which `name` is looked up."""
    name: str
    place: str

    @property
    def key(self) -> tuple[str, str]:
        return self.scope, self.name


Expansion = Word | Sequence | Choice | OneOrMore | Tagged | Reference
NOTHING = Sequence(())
SPECIAL: dict[str, Expansion] = {"NULL": NOTHING, "VOID": Choice(()), "WILDCARD": Word(WILDCARD)}


@dataclass(frozen=True)
class Rules:
    start: Expansion
    named: dict[tuple[str, str], Expansion]
    """What each reference's key stands for."""
    phrases: tuple[tuple[str, ...], ...] = ()
    """The lines of a phrase list that allow just one sentence."""


def phrase(words: tuple[str, ...]) -> Expansion:
    return Sequence(tuple(map(Word, words)))


def any_of(parts: Iterable[Expansion]) -> Expansion:
    return Choice(tuple((part, 0.0) for part in parts))


def optional(part: Expansion) -> Expansion:
    return any_of([part, NOTHING])


def only_sentence(part: Expansion) -> tuple[str, ...] | None:
    """The words of a part that offers no choice and refers to no rule."""
    match part:
        case Word(text) if text != WILDCARD:
            return (text,)
        case Tagged(inner) | Choice(((inner, _),)):
            return only_sentence(inner)
        case Sequence(parts):
            words: list[str] = []
            for each in map(only_sentence, parts):
                if each is None:
                    return None
                words += each
            return tuple(words)
    return None
