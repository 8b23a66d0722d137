"""A grammar as a tree: what both JSGF files and phrase lists are parsed into."""

from dataclasses import dataclass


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
class Tagged:
    part: "Expansion"
    tag: str


@dataclass(frozen=True)
class Reference:
    name: str
    line: int


Expansion = Word | Sequence | Choice | OneOrMore | Tagged | Reference
NOTHING = Sequence(())


@dataclass(frozen=True)
class Rules:
    start: Expansion
    named: dict[str, Expansion]


def phrase(words: tuple[str, ...]) -> Expansion:
    return Sequence(tuple(map(Word, words)))


def optional(part: Expansion) -> Expansion:
    return Choice(((part, 0.0), (NOTHING, 0.0)))
