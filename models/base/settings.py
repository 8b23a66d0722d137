"""Reading TOML settings as people type them, with errors that name the setting."""

import difflib
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from lipbus.models.base.errors import InputError
from lipbus.models.base.text import read_text

Table = dict[str, Any]
Positive = Annotated[float, msgspec.Meta(gt=0)]
T = TypeVar("T", bound=msgspec.Struct)
TITLE = re.compile(r"\A(?:[^\n=\[]*\n)+")
MISTYPED_SETTING = re.compile(
    r"""\W* (?: [\w.-]+ ["']? \s* :                             # weight: 0.7
              | [a-z][\w.-]* \s+ \S+ \s* (?:\#.*)? $           # model digits
              | \w+ \s+ (?: true | false | -?\d*\.\d+ | ".*" ) \s* $ )""",
    re.VERBOSE,
)


def read_table(path: Path) -> Table:
    """A TOML file, less any title above its first setting."""
    text = read_text(path)
    title = match[0] if (match := TITLE.match(text)) else ""
    rest = text[len(title) :]
    for number, line in enumerate(title.split("\n"), 1):
        is_comment = line.lstrip()[:1] in ("", "#")
        if not is_comment and (MISTYPED_SETTING.match(line) or not rest.strip()):
            raise InputError(
                f"{path}, line {number}: {line.strip()[:60]!r} is not TOML; "
                "write a setting as `name = value`, and start a title with #"
            )
    try:
        return tomllib.loads("\n" * title.count("\n") + rest)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def tidy(name: str) -> str:
    return name.strip().lower()


def tidy_keys(table: Any) -> Table:
    if not isinstance(table, dict):
        raise InputError(f"expected a table of settings, but found {table!r:.40}")
    tidied = {tidy(name): value for name, value in table.items()}
    if len(tidied) < len(table):
        raise InputError(f"two of these names differ only in letter case: {', '.join(table)}")
    return tidied


def unknown(what: str, name: str, known: Iterable[str]) -> InputError:
    known = sorted(known)
    close = difflib.get_close_matches(name, known, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"there are: {', '.join(known) or 'none'}"
    return InputError(f"unknown {what} {name!r}; {hint}")


def convert(table: Any, kind: type[T], others: Iterable[str] = ()) -> T:
    """The table as a `msgspec.Struct`. `others` are further names to suggest for a misspelt one."""
    fields = {field.name.lower(): field.name for field in msgspec.structs.fields(kind)}
    table = tidy_keys(table)
    for name in table.keys() - fields.keys():
        raise unknown("setting", name, [*fields, *others])
    try:
        return msgspec.convert({fields[name]: value for name, value in table.items()}, kind)
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("`$.", "`")) from None
