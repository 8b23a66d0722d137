import random

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lipbus.models.base.text import words_of
from lipbus.models.language.dictionary import MAX_PRONUNCIATIONS, PHONEMES, Dictionary
from lipbus.models.language.numbers import FIGURE, cardinals, read_figure
from lipbus.models.training.pretraining.dictionary import build_dictionary, read_cmudict


@pytest.fixture(scope="module")
def cmudict():
    return read_cmudict()


@pytest.fixture(scope="module")
def dictionary(cmudict):
    built = build_dictionary(cmudict, n_learnt=20_000)
    return msgspec.json.decode(msgspec.json.encode(built), type=Dictionary)


def test_every_listed_word_comes_back_as_listed(dictionary, cmudict):
    assert list(dictionary.words()) == sorted(cmudict)
    for word in [*sorted(cmudict)[::97], *dictionary.first_words, max(cmudict)]:
        assert dictionary.pronounce(word) == cmudict[word]


def test_words_that_it_did_not_learn_from_are_mostly_guessed_right(dictionary, cmudict):
    unseen = random.Random(0).sample(sorted(cmudict)[3::6], 400)
    right = sum(dictionary.letter_to_sound.guess(word)[0] in cmudict[word] for word in unseen)
    assert right > 200


@pytest.mark.parametrize(
    ("word", "origin", "said"),
    [
        ("20", "number", "twenty"),
        ("2.5", "number", "two point five"),
        ("-5", "number", "minus five"),
        ("3rd", "number", "third"),
        ("1,000", "number", "a thousand"),
        ("105", "number", "a hundred and five"),
        ("105", "number", "one oh five"),
        ("mp3", "number", "em pea three"),
        ("a4", "number", "eh four"),
        ("50%", "number", "fifty percent"),
        ("$5", "number", "five dollars"),
        ("7:05", "number", "seven oh five"),
        ("café", "listed", "cafe"),
        ("cnc", "guessed", "see en see"),
        ("c#", "guessed", "see sharp"),
        ("lipbus", "guessed", "lip bus"),
    ],
)
def test_a_word_is_said_as_people_say_it(dictionary, cmudict, word, origin, said):
    sounds = cmudict | {"eh": [("ey",)]}
    assert sum((sounds[part][0] for part in said.split()), ()) in dictionary.pronounce(word)
    assert dictionary.origin(word) == origin


@pytest.mark.parametrize("word", ["привет", "灯", "tv灯", "", "'"])
def test_another_script_has_no_pronunciation(dictionary, word):
    assert (dictionary.pronounce(word), dictionary.origin(word)) == ([], None)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.text(max_size=12) | st.text("abnsxé019.,:-'%$#", max_size=20))
def test_any_word_gets_a_few_distinct_pronunciations_or_none(dictionary, text):
    for word in words_of(text):
        ways = dictionary.pronounce(word)
        assert len(set(ways)) == len(ways) <= MAX_PRONUNCIATIONS
        assert all(way and set(way) <= set(PHONEMES) for way in ways)


@pytest.mark.parametrize(
    ("figure", "said"),
    [
        ("1984", "nineteen eighty four"),
        ("1200", "twelve hundred"),
        ("2005", "two thousand and five"),
        ("007", "oh oh seven"),
        (".5", "point five"),
        ("101st", "a hundred and first"),
        ("9:00", "nine o'clock"),
    ],
)
def test_figures_have_their_natural_readings(figure, said):
    assert tuple(said.split()) in read_figure(FIGURE.fullmatch(figure))


def test_no_two_quantities_share_a_reading():
    readings = [reading for number in range(-20, 2200) for reading in cardinals(number)]
    assert len(readings) == len(set(readings))
