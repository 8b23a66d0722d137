"""Figures as the English words that people say for them."""

import re
from collections.abc import Sequence
from functools import cache

from unicode_rbnf import FormatPurpose, RbnfEngine

Reading = tuple[str, ...]
MAX_DIGITS = 15
"""A longer figure is read digit by digit."""
FIGURE = re.compile(
    r"(?P<sign>-)?(?P<whole>[1-9][0-9]{0,2}(?:,[0-9]{3})+(?![0-9])|[0-9]+|(?=\.[0-9]))"
    r"(?:(?P<ordinal>st|nd|rd|th)$|\.(?P<decimals>[0-9]+)|:(?P<minutes>[0-5][0-9])(?![0-9]))?"
)
SIZES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES = {*SIZES, *(scale + "th" for scale in SIZES)}
SIGNS = ("minus", "negative")


@cache
def _engine() -> RbnfEngine:
    return RbnfEngine.for_language("en")


def _spelt(number: int, purpose: FormatPurpose = FormatPurpose.CARDINAL) -> Reading:
    return tuple(_engine().format_number(number, purpose).text.replace("-", " ").split())


def _variants(words: Reading) -> list[Reading]:
    """The words as they are, with "and" before the tens, and each of those with "a" for "one"."""
    joined: list[str] = []
    for index, word in enumerate(words):
        after = words[index - 1] if index else ""
        is_last_part = after in SCALES and SCALES.isdisjoint(words[index:])
        if word not in SCALES and (after == "hundred" or is_last_part):
            joined.append("and")
        joined.append(word)
    readings = [words, tuple(joined)]
    if words[0] == "one" and not SCALES.isdisjoint(words[1:2]):
        readings += [("a", *reading[1:]) for reading in readings]
    return list(dict.fromkeys(readings))


def cardinals(number: int) -> list[Reading]:
    """The ways to say a quantity, the plainest first. No two numbers share one."""
    if number < 0:
        return [(sign, *words) for sign in SIGNS for words in cardinals(-number)]
    readings = _variants(_spelt(number))
    hundreds, rest = divmod(number, 100)
    if 10 < hundreds < 100 and hundreds % 10:
        readings += _variants((*_spelt(hundreds), "hundred", *(_spelt(rest) if rest else ())))
    return readings


@cache
def _small_numbers() -> dict[str, int]:
    return {"a": 1} | {_spelt(number)[0]: number for number in (*range(20), *range(20, 100, 10))}


def value_of(words: Sequence[str]) -> int:
    """The quantity that one of its `cardinals` stands for."""
    total = group = 0
    for word in words:
        if word == "hundred":
            group *= 100
        elif word in SIZES:
            total, group = total + group * SIZES[word], 0
        else:
            group += _small_numbers().get(word, 0)
    return -(total + group) if words[0] in SIGNS else total + group


def _digit_by_digit(digits: str) -> list[Reading]:
    words = tuple(_spelt(int(digit))[0] for digit in digits)
    return list(dict.fromkeys([words, tuple("oh" if word == "zero" else word for word in words)]))


def _pair(digits: str) -> Reading:
    """The last two digits of a year, a room or a time: "oh five", "twenty"."""
    return ("oh",) * digits.startswith("0") + _spelt(int(digits))


def _whole(digits: str) -> list[Reading]:
    """A figure on its own, which may be a quantity or a label, such as a room or a year."""
    if digits.startswith("0") or len(digits) > MAX_DIGITS:
        return _digit_by_digit(digits)
    readings = cardinals(int(digits))
    if len(digits) in (3, 4) and not digits.endswith("00"):
        readings.append(_spelt(int(digits[:-2])) + _pair(digits[-2:]))
    if len(digits) > 2 and not digits.endswith("00"):
        readings += _digit_by_digit(digits)
    return list(dict.fromkeys(readings))


def read_figure(figure: re.Match[str]) -> list[Reading]:
    """The ways to say a match of `FIGURE`, the plainest first."""
    digits = figure["whole"].replace(",", "")
    if len(digits) > MAX_DIGITS:
        return _digit_by_digit(digits)
    number = int(digits or 0)
    if figure["ordinal"]:
        readings = _variants(_spelt(number, FormatPurpose.ORDINAL))
    elif figure["decimals"]:
        wholes = cardinals(number) if number else [("zero",), (), ("oh",), ("nought",)]
        ends = _digit_by_digit(figure["decimals"])
        readings = [(*whole, "point", *end) for whole in wholes for end in ends]
    elif figure["minutes"] == "00":
        readings = [(*_spelt(number), "o'clock"), _spelt(number), (*_spelt(number), "hundred")]
    elif figure["minutes"]:
        readings = [_spelt(number) + _pair(figure["minutes"])]
    elif figure["sign"] or "," in figure["whole"]:
        readings = cardinals(number)
    else:
        readings = _whole(digits)
    signs = [(sign,) for sign in SIGNS] if figure["sign"] else [()]
    return [(*sign, *reading) for sign in signs for reading in readings]
