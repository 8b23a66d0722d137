"""A range of numbers as a rule. Numbers that end alike share a branch, so it stays small."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from lipbus.models.language.grammar import rules
from lipbus.models.language.grammar.meaning import FROM_WORDS
from lipbus.models.language.grammar.rules import Expansion, Word
from lipbus.models.language.numbers import SIGNS, SIZES, cardinals

MAX_NUMBERS = 1_000_001


@lru_cache(maxsize=64)
def number_rule(numbers: range) -> Expansion:
    """Allows the `cardinals` of each number, and gives a slot the number itself."""
    options = [rules.phrase(cardinals(0)[0])] if 0 in numbers else []
    options.append(_quantity([number for number in numbers if number > 0]))
    if negative := [-number for number in reversed(numbers) if number < 0]:
        options.append(rules.Sequence((rules.any_of(map(Word, SIGNS)), _quantity(negative))))
    return rules.Tagged(rules.any_of(options), rules.Tag(converters=(FROM_WORDS,)))


def _quantity(numbers: Sequence[int]) -> Expansion:
    in_hundreds = [number for number in numbers if 1000 < number < 10_000 and number // 100 % 10]
    return rules.any_of([_plain(numbers, True), *_scaled(in_hundreds, "hundred", False)])


def _plain(numbers: Sequence[int], is_first: bool) -> Expansion:
    options = [rules.phrase(cardinals(number)[0]) for number in numbers if number < 100]
    for scale, size in SIZES.items():
        limit = 1000 if scale == "hundred" else 1000 * size
        options += _scaled((n for n in numbers if size <= n < limit), scale, is_first)
    return rules.any_of(options)


def _scaled(numbers: Iterable[int], scale: str, is_first: bool) -> Iterator[Expansion]:
    """The numbers as so many of the scale, and then the rest."""
    rests_of, counts_of = defaultdict(list), defaultdict(list)
    for number in numbers:
        rests_of[number // SIZES[scale]].append(number % SIZES[scale])
    for count, rests in rests_of.items():
        counts_of[tuple(rests)].append(count)
    for shared, counts in counts_of.items():
        starts = [_plain(counts, is_first), *([Word("a")] if is_first and 1 in counts else [])]
        small = _plain([rest for rest in shared if 0 < rest < 100], False)
        ends = [
            rules.Sequence((rules.optional(Word("and")), small)),
            _plain([rest for rest in shared if rest >= 100], False),
            *([rules.NOTHING] if 0 in shared else []),
        ]
        yield rules.Sequence((rules.any_of(starts), Word(scale), rules.any_of(ends)))
