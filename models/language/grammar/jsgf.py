"""Files in the JSpeech Grammar Format, version 1.0, and their imports."""

import re

from lipbus.models.base.errors import InputError
from lipbus.models.language.grammar import rules
from lipbus.models.language.grammar.parser import RuleParser, Token, tokens_of
from lipbus.models.language.grammar.rules import Expansion
from lipbus.models.language.grammar.sources import Sources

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
GRAMMAR_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*")
"""No name of this form can lead out of the grammar's folder."""
SUFFIXES = (".jsgf", ".gram")


class _File(RuleParser):
    """One parsed file. `file` is "" for the grammar's own."""

    def __init__(self, text: str, file: str, sources: Sources) -> None:
        super().__init__(text, tokens_of(text, TOKEN, file), file, sources.spellings)
        self.file, self.name = file, ""
        self.imports: list[Token] = []
        self.named: dict[str, Expansion] = {}
        self.public: list[str] = []
        if self._accept("grammar"):
            self.name = self._take("word", "the grammar's name").text
            self._expect(";")
        while self._next.kind != "end":
            if self._accept("import"):
                self.imports.append(self._take("rule", "a name such as <other.*>"))
            else:
                self._definition()
            self._expect(";")
        if not self.public:
            raise self._next.error("no rule is marked public")

    def _definition(self) -> None:
        is_public = self._accept("public")
        name = self._take("rule", "a rule name such as <command>")
        if name.inside in self.named or name.inside in ("NULL", "VOID"):
            raise name.error(f"the rule {name.text} is already defined")
        self._expect("=")
        self.named[name.inside] = self._choice(0)
        if is_public:
            self.public.append(name.inside)


def _is_called(grammar: str, owner: str) -> bool:
    """A rule's name may be qualified by its grammar's full name, or by the last part of it."""
    return owner in (grammar, grammar.rpartition(".")[2])


class _Linker:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._files = [_File(sources.main, "", sources)]

    def link(self) -> rules.Rules:
        named: dict[tuple[str, str], Expansion] = {}
        for file in self._files:  # The list grows as imports are found.
            named |= {(file.file, name): rule for name, rule in file.named.items()}
            imported = [entry for token in file.imports for entry in self._imported(token)]
            for used in file.references:
                if used.key not in named:
                    named[used.key] = self._resolved(used, file, imported)
        public = (
            rules.Tagged(rules.Reference("", name, ""), rules.Tag(intent=name))
            for name in self._files[0].public
        )
        return rules.Rules(rules.any_of(public), named)

    def _imported(self, token: Token) -> list[tuple[str, _File, str]]:
        """The grammar's name, its file and the rule's name, for each rule of an import."""
        owner, _, name = token.inside.rpartition(".")
        file = self._file(owner, f"{token.place}: import {token.text}")
        if name not in ("*", *file.public):
            raise token.error(f"{owner} has no public rule <{name}>")
        return [(owner, file, each) for each in file.public if name in ("*", each)]

    def _resolved(
        self, used: rules.Reference, file: _File, imported: list[tuple[str, _File, str]]
    ) -> Expansion:
        owner, _, name = used.name.rpartition(".")
        is_own = not owner or _is_called(file.name, owner)
        if is_own and name in file.named:
            return rules.Reference(file.file, name, used.place)
        if is_own and name in rules.SPECIAL:
            return rules.SPECIAL[name]
        found = {
            other.file
            for grammar, other, each in imported
            if each == name and (not owner or _is_called(grammar, owner))
        }
        problem = f"{used.place}: the rule <{used.name}> is not defined"
        if not found and not is_own:  # A fully qualified name needs no import.
            other = self._file(owner, problem)
            found = {other.file} if name in other.public else set()
        if len(found) > 1:
            raise InputError(f"{used.place}: <{used.name}> is in {' and '.join(sorted(found))}")
        if not found:
            raise InputError(problem)
        return rules.Reference(found.pop(), name, used.place)

    def _file(self, grammar: str, context: str) -> _File:
        if not GRAMMAR_NAME.fullmatch(grammar):
            raise InputError(f"{context}: name a grammar and a rule, as in <other.*>")
        if grammar == self._files[0].name:
            return self._files[0]
        stems = (grammar.replace(".", "/"), grammar, grammar.rpartition(".")[2])
        try:
            name, text = self._sources.find([stem + end for stem in stems for end in SUFFIXES])
        except InputError as error:
            raise InputError(f"{context}: {error}") from None
        if all(file.file != name for file in self._files):
            self._files.append(_File(text, name, self._sources))
        return next(file for file in self._files if file.file == name)


def is_jsgf(text: str) -> bool:
    """Whether the text has JSGF's header or defines a rule, as no phrase list would."""
    return bool(re.search(r"#JSGF|<[^<>\n]{1,200}>[ \t]*=", text, re.IGNORECASE))


def parse_jsgf(sources: Sources) -> rules.Rules:
    return _Linker(sources).link()
