"""How a model will pronounce a grammar, and what in it is easily confused."""

from collections.abc import Sequence
from typing import Any

from lipbus.models.language.grammar import Grammar, Sentence
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.language.likeness import VISEME_OF, look_alike, sound_alike
from lipbus.models.model import Model

MOST_PAIRS_SHOWN = 20
ORIGINS = {"listed": "", "number": "a number", "guessed": "guessed", "given": "from the lexicon"}


def grammar_facts(model: Model, grammar: Grammar, lexicon: Lexicon | None) -> dict[str, Any]:
    units = model.search_for(grammar, lexicon).units
    spelling = {
        word: [
            [units.symbols[unit] for unit in way if units.states[unit] <= 1]
            for way in units.spellings[word]
        ]
        for word in grammar.words
    }
    is_english = all(p in VISEME_OF for ways in spelling.values() for way in ways for p in way)
    origins = {
        word: "given"
        if word in (lexicon or {})
        else model.dictionary and model.dictionary.origin(word)
        for word in grammar.words
    }
    return {
        "sentences": grammar.n_sentences,
        "pronunciations": {
            word: [" ".join(way).upper() for way in ways] for word, ways in spelling.items()
        },
        "origins": origins,
        "sound_alike": _texts(sound_alike(grammar, spelling)) if is_english else None,
        "look_alike": _texts(look_alike(grammar, spelling)) if is_english else None,
    }


def _texts(pairs: Sequence[tuple[Sentence, Sentence]]) -> list[list[str]]:
    return [[" ".join(words) for words in pair] for pair in pairs]


def describe_grammar(facts: dict[str, Any]) -> list[str]:
    count, width = facts["sentences"], max(map(len, facts["pronunciations"]))
    lines = [f"sentences: {'too many to count' if count is None else f'{count:,}'}", ""]
    for word, ways in facts["pronunciations"].items():
        note = ORIGINS.get(facts["origins"][word], "")
        lines.append(f"{word:{width}}  {' | '.join(ways)}" + (f"  ({note})" if note else ""))
    if "guessed" in facts["origins"].values():
        lines.append("\nIf a guess is wrong, give the word's phonemes in a file with --lexicon.")
    for title, pairs in (
        ("Sound alike", facts["sound_alike"]),
        ("Look alike", facts["look_alike"]),
    ):
        if pairs is not None:
            lines += ["", f"{title}:{'' if pairs else ' nothing'}"]
            lines += [f"  {one}  ~  {other}" for one, other in pairs[:MOST_PAIRS_SHOWN]]
            if len(pairs) > MOST_PAIRS_SHOWN:
                lines.append(
                    f"  and {len(pairs) - MOST_PAIRS_SHOWN:,} more pairs, which --json lists"
                )
    return lines
