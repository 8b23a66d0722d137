"""Made-up words that are close to a real one, as "speed" is to "feed"."""

from collections.abc import Sequence

from numpy.random import Generator

from lipbus.models.language.dictionary import Pronunciation


def _consonants(way: Pronunciation) -> tuple[int, int]:
    """How many it has before its first vowel, and after its last."""
    vowels = [place for place, phoneme in enumerate(way) if phoneme[0] in "aeiou"] or [0]
    return vowels[0], len(way) - 1 - vowels[-1]


def close_to(
    ways: Sequence[Pronunciation], donor: Pronunciation, random: Generator
) -> Pronunciation | None:
    """The word with the donor's first consonants, or its last; None if it may be said so too.

    Its vowels stay, since accents change those more than other words do.
    """
    way = ways[0]
    (before, after), (given_before, given_after) = _consonants(way), _consonants(donor)
    if random.random() < 0.5:
        made = (*donor[:given_before], *way[before:])
    else:
        made = (*way[: len(way) - after], *donor[len(donor) - given_after :])
    return None if made in ways else made
