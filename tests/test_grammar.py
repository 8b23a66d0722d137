import contextlib
import itertools
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lipbus.models.base.errors import InputError
from lipbus.models.language.grammar import Grammar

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


@given(expansions)
def test_the_network_and_the_slot_filler_accept_the_grammars_language(pair):
    grammar = jsgf(f"public <s> = {pair[0]};")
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
        ("import <other.*>;\npublic <s> = a;", "line 3: import"),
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
