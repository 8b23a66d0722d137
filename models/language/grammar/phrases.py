"""Phrase lists: a phrase or a template a line, with sections and rules as in Rhasspy's files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from lipbus.models.base.errors import InputError
from lipbus.models.base.text import check_distinct, words_of
from lipbus.models.language.grammar import rules
from lipbus.models.language.grammar.rules import Expansion
from lipbus.models.language.grammar.sources import Sources
from lipbus.models.language.grammar.templates import Template

SECTION = re.compile(r"\[([^\[\]|]+)\](?:\s+[#;].*)?")
RULE = re.compile(r"([\w-]+)\s*=(.*)")
SYNTAX = re.compile(r"[(\[{|]|<[^<>]+>|\$[^\W\d]|\d\s*\.\.\s*-?\d")
"""What makes a line a template. In any other, signs such as + and : are only punctuation."""
BUILT_IN_LISTS = {
    "$rhasspy/days": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "$rhasspy/months": "January February March April May June July August September October "
    "November December",
}


def _lines(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith(("#", ";")):
            yield number, line


class _PhraseList:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._named: dict[tuple[str, str], Expansion] = {}
        self._references: list[rules.Reference] = []

    def parse(self) -> rules.Rules:
        section = ""
        sentences: dict[str, list[Expansion]] = defaultdict(list)
        fixed: list[tuple[str, tuple[str, ...], str]] = []
        mentioned = set(re.findall(r"<(?:[^<>.\n]*\.)?([\w-]+)>", self._sources.main))
        for number, line in _lines(self._sources.main):
            if header := SECTION.fullmatch(line):
                section = header[1].strip()
            elif (rule := RULE.fullmatch(line)) and (section or rule[1] in mentioned):
                if (section, rule[1]) in self._named:
                    raise InputError(f"line {number}: the rule <{rule[1]}> is already defined")
                self._named[section, rule[1]] = self._template(rule[2], "", number, section)
            else:
                part = self._line(line, "", number, section, bool(section))
                if (words := rules.only_sentence(part)) != ():
                    sentences[section].append(part)
                if words:
                    fixed.append((line, words, section))
        self._link()
        _check_unambiguous(fixed)
        intents = (
            rules.Tagged(rules.any_of(parts), rules.Tag(intent=name))
            for name, parts in sentences.items()
        )
        phrases = tuple(dict.fromkeys(words for _, words, _ in fixed))
        return rules.Rules(rules.any_of(intents), self._named, phrases)

    def _line(self, line: str, file: str, number: int, scope: str, substitutes: bool) -> Expansion:
        if SYNTAX.search(line) or (substitutes and ":" in line):
            # Rhasspy needs a backslash before a bracket that starts a line.
            return self._template(re.sub(r"^\\\[", "[", line), file, number, scope)
        return rules.phrase(words_of(line, self._sources.spellings))

    def _template(self, text: str, file: str, number: int, scope: str) -> Expansion:
        template = Template(text, file, number, scope, self._sources.spellings)
        self._references += template.references
        return template.rule

    def _link(self) -> None:
        defined = set(self._named)
        for used in self._references:  # The list grows as files of values are read.
            if used.key in self._named:
                continue
            section, _, name = used.name.rpartition(".")
            if re.fullmatch(r"\$[\w/-]+", used.name) and "/" not in used.name[:2]:
                self._named[used.key] = self._values(used)
            elif (section, name) in defined:
                self._named[used.key] = rules.Reference(section, name, used.place)
            elif used.name in rules.SPECIAL:
                self._named[used.key] = rules.SPECIAL[used.name]
            else:
                raise InputError(f"{used.place}: the rule <{used.name}> is not defined")

    def _values(self, used: rules.Reference) -> Expansion:
        if used.name in BUILT_IN_LISTS:
            return rules.any_of(
                rules.Tagged(rules.Word(name.lower()), rules.Tag(value=name))
                for name in BUILT_IN_LISTS[used.name].split()
            )
        try:
            file, text = self._sources.find([f"slots/{used.name[1:]}"])
        except InputError as error:
            raise InputError(f"{used.place}: {used.name}: {error}") from None
        lines = list(_lines(text))
        parts = [self._line(line, file, number, "", True) for number, line in lines]
        if not parts:
            raise InputError(f"{used.place}: {file} lists no values")
        said = zip(lines, map(rules.only_sentence, parts), strict=True)
        check_distinct((line, words) for (_, line), words in said if words)
        return rules.any_of(parts)


def _check_unambiguous(fixed: Sequence[tuple[str, tuple[str, ...], str]]) -> None:
    """Takes each line that allows one sentence, with its words and its section."""
    check_distinct((line, words) for line, words, _ in fixed)
    first: dict[tuple[str, ...], tuple[str, str]] = {}
    for line, words, section in fixed:
        other, its_section = first.setdefault(words, (line, section))
        if its_section != section or _tags(other) != _tags(line):
            raise InputError(
                f"{other[:80]!r}{_under(its_section)} and {line[:80]!r}{_under(section)} "
                "are the same words with different meanings"
            )


def _tags(line: str) -> list[str]:
    return re.findall(r"\{[^{}]*\}", line)


def _under(section: str) -> str:
    return f" in [{section}]" if section else ""


def parse_phrases(sources: Sources) -> rules.Rules:
    return _PhraseList(sources).parse()


def write_phrases(phrases: Iterable[Sequence[str]]) -> str:
    """A list that allows just these sentences, whatever signs their words hold."""
    lines = dict.fromkeys(map(" ".join, phrases))
    return "\n".join(f'"{line}"' if re.search(r"[|<$=]|^#", line) else line for line in lines)
