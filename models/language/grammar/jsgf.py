"""A parser for the JSpeech Grammar Format, version 1.0."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from lipbus.models.base.errors import InputError
from lipbus.models.base.text import words_of
from lipbus.models.language.grammar import rules
from lipbus.models.language.grammar.rules import Expansion

MAX_NESTING = 50
TOKEN = re.compile(
    r"""(?P<skip> \s+ | //[^\n]* | /\*.*?\*/ | \#JSGF[^;\n]*; )
      | (?P<rule> <[^<>\n]+> )
      | (?P<tag> \{(?:\\.|[^\\}])*\} )
      | (?P<quoted> "(?:\\.|[^\\"\n])*" )
      | (?P<weight> /[^/*\n]*/ )
      | (?P<mark> [;=|*+()\[\]] )
      | (?P<word> [^\s;=|*+()\[\]<>{}"/]+ )
      | (?P<stray> . )""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
SPECIAL_RULES: dict[str, Expansion] = {"NULL": rules.NOTHING, "VOID": rules.Choice(())}


class Token(NamedTuple):
    kind: str
    text: str
    line: int

    @property
    def inside(self) -> str:
        """The text between the delimiters, with escapes undone."""
        return re.sub(r"\\(.)", r"\1", self.text[1:-1]).strip()

    def error(self, problem: str) -> InputError:
        return InputError(f"line {self.line}: {problem}")


def _tokens(text: str) -> Iterator[Token]:
    line = 1
    for match in TOKEN.finditer(text):
        token = Token(match.lastgroup or "", match[0], line)
        if token.kind == "stray":
            raise token.error(f"{token.text!r} is not closed, or does not belong here")
        if token.kind != "skip":
            yield token
        line += token.text.count("\n")
    yield Token("end", "the end of the file", line)


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens = _tokens(text)
        self._next = next(self._tokens)
        self._grammar_name = ""
        self._references: list[rules.Reference] = []

    def parse(self) -> rules.Rules:
        if self._accept("grammar"):
            self._grammar_name = self._take("word", "the grammar's name").text
            self._expect(";")
        named: dict[str, Expansion] = {}
        public: list[tuple[Expansion, float]] = []
        while self._next.kind != "end":
            if self._next.text.lower() == "import":
                raise self._next.error("import is not supported; copy the rules into this file")
            is_public = self._accept("public")
            name = self._take("rule", "a rule name such as <command>")
            if name.inside in named or name.inside in SPECIAL_RULES:
                raise name.error(f"the rule {name.text} is already defined")
            self._expect("=")
            named[name.inside] = self._choice(0)
            self._expect(";")
            if is_public:
                public.append((rules.Reference(name.inside, name.line), 0.0))
        for used in self._references:
            if used.name not in named:
                raise InputError(f"line {used.line}: the rule <{used.name}> is not defined")
        if not public:
            raise self._next.error("no rule is marked public")
        return rules.Rules(rules.Choice(tuple(public)), named)

    def _choice(self, depth: int) -> Expansion:
        options = [(self._weight(), self._sequence(depth))]
        while self._accept("|"):
            options.append((self._weight(), self._sequence(depth)))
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
        while self._next.kind in ("word", "quoted", "rule") or self._next.text in ("(", "["):
            parts.append(self._item(depth))
        return rules.Sequence(tuple(parts))

    def _item(self, depth: int) -> Expansion:
        part = self._atom(depth)
        while self._next.kind == "tag" or self._next.text in ("*", "+"):
            token, depth = self._advance(), self._deeper(depth)
            if token.kind == "tag":
                part = rules.Tagged(part, token.inside)
            else:
                part = rules.OneOrMore(part)
                part = rules.optional(part) if token.text == "*" else part
        return part

    def _atom(self, depth: int) -> Expansion:
        token = self._advance()
        if token.kind in ("word", "quoted"):
            words = words_of(token.text)
            if not words:
                raise token.error(f"{token.text} holds no word")
            return rules.phrase(words)
        if token.kind == "rule":
            owner, _, name = token.inside.rpartition(".")
            if owner not in (self._grammar_name, self._grammar_name.rpartition(".")[2]):
                name = token.inside
            if name in SPECIAL_RULES:
                return SPECIAL_RULES[name]
            self._references.append(rules.Reference(name, token.line))
            return self._references[-1]
        if token.text not in ("(", "["):
            raise token.error(f"expected a word, a rule or a group, but found {token.text}")
        inner = self._choice(self._deeper(depth))
        self._expect(")" if token.text == "(" else "]")
        return inner if token.text == "(" else rules.optional(inner)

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


def is_jsgf(text: str) -> bool:
    """Whether the text has JSGF's header or defines a rule, as no phrase list would."""
    return bool(re.search(r"#JSGF|<[^<>\n]{1,200}>[ \t]*=", text, re.IGNORECASE))


def parse_jsgf(text: str) -> rules.Rules:
    return _Parser(text).parse()
