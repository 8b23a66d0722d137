"""Checks on what a user asks of a decoder, so that no guard on commands is silently left off."""

from lipbus.models.base.errors import InputError
from lipbus.models.base.text import words_of
from lipbus.models.pipeline import Choices


def wake_words(phrase: object) -> list[str]:
    """An empty phrase is no wake phrase."""
    if not isinstance(phrase, str) or (phrase and not words_of(phrase)):
        raise InputError(f"a wake phrase is a string with words in it, not {phrase!r:.60}")
    return list(words_of(phrase))


def checked_choices(choices: Choices) -> Choices:
    if choices.min_confidence is not None and not choices.reject:
        raise InputError("a minimum confidence works by rejecting, and rejection is turned off")
    return choices
