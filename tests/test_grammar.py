import contextlib
import itertools
import math
import re

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from lipbus.models.base.errors import InputError
from lipbus.models.base.text import words_of
from lipbus.models.language.grammar import WILDCARD, Grammar
from lipbus.models.language.grammar.format1 import upgraded
from lipbus.models.language.numbers import cardinals

# Each grammar comes with a regular expression for the same language, as the oracle.
expansions = st.recursive(
    st.sampled_from([(word, word) for word in "abc"]),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map(lambda p: (f"{p[0][0]} {p[1][0]}", p[0][1] + p[1][1])),
        st.tuples(inner, inner).map(
            lambda p: (f"(/2/ {p[0][0]} | /1/ {p[1][0]})", f"(?:{p[0][1]}|{p[1][1]})")
        ),
        inner.map(lambda p: (f"[{p[0]}]", f"(?:{p[1]})?")),
        inner.map(lambda p: (f"({p[0]})*", f"(?:{p[1]})*")),
        inner.map(lambda p: (f"({p[0]})+", f"(?:{p[1]})+")),
        inner.map(lambda p: (f"({p[0]}) {{tag}}", p[1])),
    ),
    max_leaves=7,
)


def jsgf(rules):
    return Grammar(f"#JSGF V1.0;\ngrammar test;\n{rules}")


def accepts(network, words):
    nodes = {0}
    for word in words:
        nodes = {arc.target for arc in network.arcs if arc.source in nodes and arc.word == word}
    return 1 in nodes


@given(expansions, st.booleans())
def test_the_network_and_the_slot_filler_accept_the_grammars_language(pair, as_list):
    grammar = Grammar(f"({pair[0]})") if as_list else jsgf(f"public <s> = {pair[0]};")
    for words in (w for length in range(1, 5) for w in itertools.product("abc", repeat=length)):
        expected = bool(re.fullmatch(pair[1], "".join(words)))
        assert accepts(grammar.network, words) == expected
        assert (grammar.slots(words) is not None) == expected


@given(expansions)
def test_the_prompts_are_sentences_that_hold_every_word(pair):
    grammar = jsgf(f"public <s> = {pair[0]};")
    assert all(accepts(grammar.network, words) for words in grammar.prompts())
    assert sorted({word for words in grammar.prompts() for word in words}) == grammar.words


@given(
    st.lists(
        st.sampled_from(
            [
                *'<>()[]{}|*+;=/"\\\n a1.',
                "public",
                "<s>",
                "<s> =",
                "/*",
                "*/",
                "//",
                "<NULL>",
                "<VOID>",
                "/0/",
            ]
        )
    )
)
def test_any_text_is_a_grammar_or_a_clear_error(pieces):
    with contextlib.suppress(InputError):
        assert jsgf("public <s> = " + "".join(pieces) + ";").words


def test_a_file_written_for_pocketsphinx_loads_with_its_slots():
    grammar = Grammar(
        """#JSGF V1.0 UTF-8 en;\r
        /** Doc comment. */ grammar com.acme.robot;\r
        public <move> = [please] <robot.verb> <count>+ {steps}  // note\r
            ("New York" {to=NYC} | home);\r
        public <halt> = STOP {action=halt};\r
        <verb> = (/3/ go | /1/ walk) {action};\r
        <count> = one | two <NULL> | three <VOID>;"""
    )
    assert grammar.slots(["walk", "one", "two", "new", "york"]) == {
        "action": "walk",
        "steps": "one two",
        "to": "NYC",
    }
    assert grammar.slots(["stop"]) == {"action": "halt"}
    assert "three" not in grammar.words
    weights = {arc.word: arc.weight for arc in grammar.network.arcs if arc.source == 0}
    assert weights["go"] - weights["walk"] == pytest.approx(math.log(3))


def test_a_rule_may_end_in_itself():
    assert jsgf("public <s> = a [<s>];").slots(["a", "a", "a"]) == {}


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("import <other.*>;\npublic <s> = a;", "line 3: import <other.*>: .* reads no files"),
        ("public <s> = a\n<t>;", "line 4: the rule <t> is not defined"),
        ("public <s> = <s> a | b;", "line 3: <s> may refer to itself"),
        ("public <s> = (a;", r"line 3: expected \)"),
        ("<s> = a;", "no rule is marked public"),
        ("public <s> = a;\n<s> = b;", "line 4: .* already defined"),
        ("public <s> = /x/ a | b;", "line 3: the weight"),
        ("public <s> = " + "(" * 999 + "a" + ")" * 999 + ";", "limit"),
        (
            "public <r0> = a;" + "".join(f"public <r{n + 1}> = <r{n}> <r{n}>;" for n in range(40)),
            "limit",
        ),
        (
            "public <r0> = a;"
            + "".join(f"<r{n + 1}> = <r{n}>;" for n in range(999))
            + "public <s> = <r999>;",
            "limit",
        ),
    ],
    ids=range(10),
)
def test_what_cannot_be_used_is_refused_with_its_cause(rules, message):
    with pytest.raises(InputError, match=message):
        jsgf(rules)


def test_a_phrase_list_ignores_case_punctuation_blank_lines_and_repeats():
    grammar = Grammar("# mine\r\n  Lights ON!\r\n\r\nlights on\r\nCafe\u0301, please\r\n")
    assert grammar.prompts() == [("lights", "on"), ("caf\u00e9", "please")]


def means(grammar, text):
    return grammar.parse(text.split())


@given(expansions)
def test_examples_are_distinct_sentences_and_all_of_them_are_counted(pair):
    grammar = jsgf(f"public <s> = {pair[0]};")
    examples = grammar.examples(12)
    assert examples == jsgf(f"public <s> = {pair[0]};").examples(12)
    assert all(re.fullmatch(pair[1], "".join(words)) for words in examples)
    assert len(set(examples)) == len(examples) == min(12, grammar.n_sentences or 12)
    if re.search("[*+]", pair[0]):
        assert grammar.n_sentences is None
    else:
        every = (w for length in range(1, 8) for w in itertools.product("abc", repeat=length))
        assert grammar.n_sentences == sum(bool(re.fullmatch(pair[1], "".join(w))) for w in every)


def test_a_few_examples_of_a_large_grammar_vary_in_every_place():
    grammar = Grammar("(a | b | c) (d | e | f) (g | h | i) (1..1000)")
    assert all(len({words[place] for words in grammar.examples(3)}) == 3 for place in range(3))
    assert Grammar("stop\ngo on\nback").examples(5) == [("stop",), ("go", "on"), ("back",)]


SENTENCES_INI = r"""
; as Rhasspy's users write it
[ChangeLight]
light_name = ((living room lamp):lamp_1 | garage light) {name}
turn (on | off){state} [the] <light_name>
\[please] dim <light_name> to (0..100,5){level} [percent]

[Light State]
[tell me] is the <ChangeLight.light_name> on?
what's the time:clock

[Other]
make it (low:0 | half:0.5 | full:1){level!float} (:){domain:light}
wake me on ($rhasspy/days){day} at (7 | 7:30){time}
(the: fan | blower){device!upper} (on:true | off:false){power!bool} (now | )
"""


@pytest.mark.parametrize(
    ("text", "intent", "slots"),
    [
        ("turn off living room lamp", "ChangeLight", {"state": "off", "name": "lamp_1"}),
        ("dim garage light to a hundred", "ChangeLight", {"name": "garage light", "level": 100}),
        ("please dim garage light to zero", "ChangeLight", {"name": "garage light", "level": 0}),
        ("is the garage light on", "Light State", {"name": "garage light"}),
        ("what's the time", "Light State", {}),
        ("make it full", "Other", {"level": 1, "domain": "light"}),
        ("make it half", "Other", {"level": "0.5", "domain": "light"}),
        ("wake me on monday at 7", "Other", {"day": "Monday", "time": 7}),
        ("wake me on friday at 7:30", "Other", {"day": "Friday", "time": "7:30"}),
        ("the fan off", "Other", {"device": "FAN", "power": 0}),
    ],
)
def test_a_list_with_sections_and_templates_gives_intents_and_slots(text, intent, slots):
    assert means(Grammar(SENTENCES_INI), text) == (intent, slots)


def test_a_template_allows_only_its_sentences():
    grammar = Grammar("turn (on|off) [the] lights")
    assert grammar.n_sentences == 4
    assert means(grammar, "turn on lights") == ("", {})
    assert means(grammar, "turn on off the lights") is None


@pytest.mark.parametrize(
    "line",
    [
        "Note: stop, now!",
        "1) lights on/off",
        'say "hello"; wait...',
        "2 + 2 = 4",
        "x = y",
        "open C++ * volume+",
        "pay $5 at 7:30",
        "Timer:start",
    ],
)
def test_ordinary_punctuation_is_not_syntax(line):
    assert Grammar(line).examples(2) == [words_of(line)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("go\nturn (on | off", r"line 2: expected \)"),
        ("turn <state>", "line 1: the rule <state> is not defined"),
        ("[A]\nx = a\n[B]\ngo <x>", "line 4: the rule <x> is not defined"),
        ("go (low | high){n!int}", "!int cannot convert 'high'"),
        ("go (a){n!mine}", "!mine is not one of"),
        ("go (10..1)", "must rise"),
        ("go (1..10,000)", "not a range"),
        ("go (1 .. 10)", "not a range"),
        ("go (0.5..2)", "not a range"),
        ("go (1..999999999)", "limit"),
        ("[please] <WILDCARD>", "nothing but <WILDCARD>"),
        ("play $films", "slots/films.*reads no files"),
        ("[On]\nlights\n[Off]\nLights!", r"'lights' in \[On\] and 'Lights!' in \[Off\]"),
        ("go {a=1}\ngo {a=2}", "different meanings"),
        ("press *\npress", r"'press \*' and 'press' would be the same"),
        ("feed 1/2\nfeed 1 2", "'feed 1/2' and 'feed 1 2'"),
        ("area x²\narea x2", "'area x²' and 'area x2'"),
        ("public <s> = grade (A- | A);", "'A-' and 'A'"),
    ],
)
def test_a_list_that_cannot_mean_what_it_says_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        Grammar(text)


@given(
    st.lists(
        st.sampled_from(
            [*'<>()[]{}|*+;=/"\\\n a1.:!$,-#', "..", "<x>", "x =", "[S]\n", "!int", "<WILDCARD>"]
        )
    )
)
def test_any_list_is_a_grammar_whose_sentences_parse_or_a_clear_error(pieces):
    with contextlib.suppress(InputError):
        grammar = Grammar("".join(pieces))
        assert all(grammar.parse(words) for words in grammar.examples(3))


@given(st.lists(st.text("aI1 |<>$=#+.:()-%").map(words_of).filter(bool), min_size=1, unique=True))
def test_a_grammar_of_phrases_allows_exactly_them(phrases):
    assume(not any(re.search(r"<.+> *=", " ".join(words)) for words in phrases))
    grammar = Grammar.of_phrases(phrases)
    assert grammar.examples(99) == phrases


@pytest.mark.parametrize(
    ("first", "second"),
    [("feed .5", "feed 5"), ("play C#", "play C"), ("up 5%", "up 5"), ("go \u20135", "go 5")],
)
def test_a_sign_that_is_spoken_keeps_two_phrases_apart(first, second):
    assert Grammar(f"{first}\n{second}").n_sentences == 2


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("I\u015f\u0131\u011f\u0131", "\u0131\u015f\u0131\u011f\u0131"),
        ("KAPI", "kap\u0131"),
        ("\u0130leri", "ileri"),
        ("STRASSE", "stra\u00dfe"),
        ("LIGHTS", "lights"),
    ],
)
def test_capitals_do_not_make_a_second_phrase(first, second):
    assert Grammar(f"{first}\n{second}").examples(2) == [(second,)]


@settings(max_examples=25)
@given(st.integers(-1200, 12_000), st.integers(1, 150), st.sampled_from([1, 1, 5, 50, 555]))
def test_a_range_allows_each_reading_of_its_numbers_and_nothing_else(first, steps, step):
    numbers = range(first, first + steps * step + 1, step)
    grammar = jsgf(f"public <s> = ({first}..{numbers[-1]},{step}) {{n}};")
    readings = {words: number for number in numbers for words in cardinals(number)}
    assert grammar.n_sentences == len(readings)
    for words, number in readings.items():
        assert grammar.parse(words) == ("s", {"n": number})


def test_a_wide_range_stays_small():
    grammar = Grammar("speed (1..100000) {speed}")
    assert len(grammar.network.arcs) < 1000
    assert means(grammar, "speed a hundred and five").slots == {"speed": 105}
    assert means(grammar, "speed twelve hundred").slots == {"speed": 1200}
    assert means(grammar, "speed a hundred thousand and one") is None


def test_a_wildcard_is_in_the_network_but_is_no_word_to_learn():
    grammar = Grammar("[Remind]\nremind me <WILDCARD> (today | tomorrow) {day}")
    said = ["remind", "me", WILDCARD, "today"]
    assert accepts(grammar.network, said)
    assert grammar.parse(said) == ("Remind", {"day": "today"})
    assert grammar.words == ["me", "remind", "today", "tomorrow"]
    assert all(WILDCARD not in words for words in grammar.prompts())


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_imports_are_read_from_beside_the_grammar_and_travel_with_its_source(tmp_path):
    write(
        tmp_path,
        {
            "main.jsgf": "grammar main; import <com.acme.polite.*>; import <things.thing>;\n"
            "public <go> = [<ask>] start <things.thing>; public <halt> = stop; // end",
            "com/acme/polite.gram": "grammar com.acme.polite; public <ask> = <x>; <x> = please;",
            "things.jsgf": "import <main.halt>; public <thing> = (<x> | <halt>) {it}; <x> = saw;",
        },
    )
    grammar = Grammar(Grammar.read(tmp_path / "main.jsgf").source)
    assert means(grammar, "please start saw") == ("go", {"it": "saw"})
    assert means(grammar, "stop") == ("halt", {})
    assert means(grammar, "please") is means(grammar, "saw start saw") is None


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("import <a.x>; public <s> = <x>;", "a has no public rule <x>"),
        ("import <a.*>; import <b.*>; public <s> = <y>;", "<y> is in a.jsgf and b.jsgf"),
        ("import <c.*>; public <s> = go;", "c.jsgf, line 2: expected"),
        ("import <d.*>; public <s> = go;", "there is no file d.jsgf"),
        ("import <../above.*>; public <s> = <y>;", "name a grammar and a rule"),
    ],
)
def test_an_import_that_cannot_be_used_names_its_cause(tmp_path, rules, message):
    public = "public <y> = go; <x> = on;"
    files = {"a.jsgf": public, "b.jsgf": public, "c.jsgf": "\n<y> = (;", "../above.jsgf": public}
    write(tmp_path / "in", files | {"main.jsgf": rules})
    with pytest.raises(InputError, match=message):
        Grammar.read(tmp_path / "in" / "main.jsgf")


def test_a_list_of_values_is_read_from_the_slots_folder(tmp_path):
    write(tmp_path, {"s.ini": "go to $rooms{room}", "slots/rooms": "[the:] (den | snug):den\nHall"})
    grammar = Grammar(Grammar.read(tmp_path / "s.ini").source)
    assert means(grammar, "go to the snug").slots == {"room": "den"}
    assert means(grammar, "go to hall").slots == {"room": "hall"}


@pytest.mark.parametrize(
    ("stored", "sentences"),
    [
        (
            "turn (on|off) [the] lights\nplay C#\nplay C\n[music\nfeed .5\nI\u015f\u0131k",
            ["turn on|off the lights", "play c", "music", "feed 5", "i\u015f\u0131k"],
        ),
        (
            'grammar a.b; public <s> = (C# | "C/" | 1..5 | 50%) {x:y};',
            ["c", "1 5", "50"],
        ),
    ],
)
def test_the_grammar_of_a_format_1_model_keeps_the_words_that_the_model_stored(stored, sentences):
    assert {" ".join(words) for words in Grammar(upgraded(stored)).examples(9)} == set(sentences)
