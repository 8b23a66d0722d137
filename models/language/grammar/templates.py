"""One line of a phrase list: JSGF's rule syntax, with the additions of Rhasspy's templates."""

import re
from collections.abc import Container

from lipbus.models.base.text import words_of
from lipbus.models.language.grammar import rules
from lipbus.models.language.grammar.meaning import CONVERTERS, INTEGER
from lipbus.models.language.grammar.parser import RuleParser, Token, range_rule, tokens_of
from lipbus.models.language.grammar.rules import Expansion

VALUE = r"""(?: \([^()]*\) | "[^"]*" | [^\s()\[\]{}|<>!]* ) (?:![a-z]\w*)*"""
TOKEN = re.compile(
    rf"""(?P<skip> \s+ )
      | (?P<rule> <[^<>]+> )
      | (?P<list> \$[^\W\d][\w-]*(?:/[\w-]+)*(?:,[\w-]+)* )
      | (?P<tag> \{{(?:\\.|[^\\}}])*\}} )
      | (?P<quoted> "[^"]*" )
      | (?P<weight> /\s*[\d.]+\s*/ )
      | (?P<unspoken> (?<![^\s(\[|]) :{VALUE} )
      | (?P<substitute> :{VALUE} | (?:![a-z]\w*)+ )
      | (?P<mark> [|*+()\[\]] )
      | (?P<word> (?: [^\s|*+()\[\]<>{{}}:!] | !(?![a-z]) | \+\+ | \+(?=\w)
                    | (?<=\d):(?=[0-5]\d(?!\d)) )+ )
      | (?P<stray> . )""",
    re.VERBOSE,
)
NUMBER_LIST = re.compile(r"\$rhasspy/number,(-?[0-9]{1,15}),(-?[0-9]{1,15})(?:,([0-9]{1,15}))?")


class Template(RuleParser):
    """`rule` is the parsed line. A list such as `$colours` is among the `references`."""

    def __init__(
        self, text: str, file: str, line: int, scope: str, spellings: Container[str]
    ) -> None:
        super().__init__(text, tokens_of(text, TOKEN, file, line), scope, spellings)
        self.rule = self._choice(0)
        self._take("end", "the end of the line")

    def _sequence(self, depth: int) -> Expansion:
        is_empty = self._next.text in ("|", ")", "]") and depth > 0
        return rules.NOTHING if is_empty else super()._sequence(depth)

    def _atom(self, token: Token, depth: int) -> Expansion:
        if token.kind == "unspoken":
            return rules.Tagged(rules.NOTHING, self._tag(token))
        if token.kind != "list":
            return super()._atom(token, depth)
        if token.text.startswith("$rhasspy/number"):
            return range_rule(token, NUMBER_LIST.fullmatch(token.text))
        if "," in token.text:
            raise token.error(f"{token.text} is a slot program; list its values in a file instead")
        self.references.append(rules.Reference("", token.text, token.place))
        return self.references[-1]

    def _words(self, token: Token) -> Expansion:
        """Punctuation on its own is ignored, and a whole number in figures is a number."""
        words = words_of(token.text, self._spellings)
        if token.kind == "word" and INTEGER.fullmatch(" ".join(words)):
            return rules.Tagged(rules.phrase(words), rules.Tag(converters=("int",)))
        return rules.phrase(words)

    def _tag(self, token: Token) -> rules.Tag:
        """`{slot=value}` as in JSGF, `{slot:value!converter}`, or `:value!converter`."""
        text = token.inside if token.kind == "tag" else token.text
        if token.kind == "tag" and re.match(r"[^:!]*=", text):
            return super()._tag(token)
        text, *converters = (part.strip() for part in re.split(r"!(?=[a-z])", text))
        for name in converters:
            if name not in CONVERTERS or " " in name:
                raise token.error(f"!{name} is not one of !int, !float, !bool, !lower and !upper")
        slot, has_value, value = (part.strip() for part in text.partition(":"))
        if value[:1] + value[-1:] in ("()", '""'):
            value = value[1:-1].strip()
        return rules.Tag(slot, value if has_value else None, tuple(converters), place=token.place)
