"""A parser for the right side of a rule, which JSGF files and phrase lists share."""

import math
import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from lipbus.models.base.errors import InputError
from lipbus.models.base.text import check_distinct, words_of
from lipbus.models.language.grammar import rules
from lipbus.models.language.grammar.ranges import MAX_NUMBERS, number_rule
from lipbus.models.language.grammar.rules import Expansion

MAX_NESTING = 50
RANGE = re.compile(r"(-?[0-9]{1,15})\.\.(-?[0-9]{1,15})(?:,([0-9]{1,15}))?[.,?!]?")
LIKE_RANGE = re.compile(r"\d\s*(?<!\.)\.\.(?!\.)\s*-?\d|^\.\.$|\d\.\.$|^\.\.-?\d")


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    place: str
    """Its line, and its file if that is not the grammar's own."""

    @property
    def inside(self) -> str:
        """The text between the delimiters, with escapes undone."""
        return re.sub(r"\\(.)", r"\1", self.text[1:-1]).strip()

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")


def tokens_of(text: str, pattern: re.Pattern[str], file: str, line: int = 1) -> Iterator[Token]:
    """`pattern` has a named group for each kind of token."""
    prefix = f"{file}, line" if file else "line"
    for match in pattern.finditer(text):
        token = Token(match.lastgroup or "", match[0], match.start(), f"{prefix} {line}")
        if token.kind == "stray":
            raise token.error(f"{token.text!r} is not closed, or does not belong here")
        if token.kind != "skip":
            yield token
        line += token.text.count("\n")
    yield Token("end", "the end", len(text), f"{prefix} {line}")


class RuleParser:
    """Reads JSGF's rule syntax. `references` gathers the rules that it mentions."""

    def __init__(
        self, text: str, tokens: Iterator[Token], scope: str, spellings: Container[str]
    ) -> None:
        self.references: list[rules.Reference] = []
        self._text, self._tokens, self._scope, self._spellings = text, tokens, scope, spellings
        self._next = next(tokens)

    def _choice(self, depth: int) -> Expansion:
        options: list[tuple[float, Expansion]] = []
        typed = []
        while not options or self._accept("|"):
            weight, first = self._weight(), self._next
            options.append((weight, self._sequence(depth)))
            typed.append(self._text[first.start : self._next.start])
        if len(options) > 1:
            said = zip(typed, (rules.only_sentence(part) for _, part in options), strict=True)
            try:
                check_distinct((_bare(text), words) for text, words in said if words)
            except InputError as error:
                raise first.error(str(error)) from None
        most = max(weight for weight, _ in options)
        return rules.Choice(
            tuple((part, math.log(weight) - math.log(most)) for weight, part in options if weight)
        )

    def _weight(self) -> float:
        if self._next.kind != "weight":
            return 1.0
        token = self._advance()
        number = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)f?", token.inside, re.IGNORECASE)
        if number is None or not math.isfinite(float(number[1])):
            raise token.error(f"the weight {token.text} is not a number of 0 or more")
        return float(number[1])

    def _sequence(self, depth: int) -> Expansion:
        parts = [self._item(depth)]
        while self._at_item():
            parts.append(self._item(depth))
        return rules.Sequence(tuple(parts))

    def _at_item(self) -> bool:
        kinds = ("word", "quoted", "rule", "list", "unspoken")
        return self._next.kind in kinds or self._next.text in ("(", "[")

    def _item(self, depth: int) -> Expansion:
        part = self._atom(self._advance(), depth)
        while self._next.kind in ("tag", "substitute") or self._next.text in ("*", "+"):
            token, depth = self._advance(), self._deeper(depth)
            if token.kind != "mark":
                part = rules.Tagged(part, self._tag(token))
            else:
                part = rules.OneOrMore(part)
                part = rules.optional(part) if token.text == "*" else part
        return part

    def _tag(self, token: Token) -> rules.Tag:
        name, has_value, value = (text.strip() for text in token.inside.partition("="))
        return rules.Tag(name, value if has_value else None) if name else rules.Tag()

    def _atom(self, token: Token, depth: int) -> Expansion:
        if token.kind == "word" and LIKE_RANGE.search(token.text):
            return range_rule(token, RANGE.fullmatch(token.text))
        if token.kind in ("word", "quoted"):
            return self._words(token)
        if token.kind == "rule":
            self.references.append(rules.Reference(self._scope, token.inside, token.place))
            return self.references[-1]
        if token.text not in ("(", "["):
            raise token.error(f"expected a word, a rule or a group, but found {token.text}")
        inner = self._choice(self._deeper(depth))
        self._expect(")" if token.text == "(" else "]")
        return inner if token.text == "(" else rules.optional(inner)

    def _words(self, token: Token) -> Expansion:
        if not (words := words_of(token.text, self._spellings)):
            raise token.error(f"{token.text} holds no word")
        return rules.phrase(words)

    def _deeper(self, depth: int) -> int:
        if depth >= MAX_NESTING:
            raise self._next.error(f"groups are nested over the limit of {MAX_NESTING} deep")
        return depth + 1

    def _advance(self) -> Token:
        token, self._next = self._next, next(self._tokens, self._next)
        return token

    def _accept(self, text: str) -> bool:
        return self._next.text.lower() == text and bool(self._advance())

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            raise self._next.error(f"expected {text} but found {self._next.text}")

    def _take(self, kind: str, wanted: str) -> Token:
        if self._next.kind != kind:
            raise self._next.error(f"expected {wanted} but found {self._next.text}")
        return self._advance()


def _bare(text: str) -> str:
    """Without its comments and tags."""
    return re.sub(r"//[^\n]*|/\*.*?\*/|\{[^{}]*\}", "", text, flags=re.DOTALL)


def range_rule(token: Token, match: re.Match[str] | None) -> Expansion:
    """`match` holds the first number, the last, and perhaps a step."""
    # "1..10,000" is not a step of 0, and "1..2,500" could be either.
    if match is None or (match[3] or "").startswith("0"):
        raise token.error(
            f"{token.text} is not a range; write whole numbers with no spaces or thousands "
            "separators, as in 1..1000, or 0..100,5 for steps of 5"
        )
    first, last, step = int(match[1]), int(match[2]), int(match[3] or 1)
    if last - first < step and not (first == last and step == 1):
        raise token.error(f"the range {token.text} must rise by at least one step")
    numbers = range(first, last + 1, step)
    if len(numbers) > MAX_NUMBERS:
        raise token.error(f"the range {token.text} is over the limit of {MAX_NUMBERS:,} numbers")
    return number_rule(numbers)
