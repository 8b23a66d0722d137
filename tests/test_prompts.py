from collections import Counter
from itertools import pairwise

from lipbus.clips.manifest import Clip, write_manifest
from lipbus.models.language.grammar import Grammar
from lipbus.models.model_file import load_model
from lipbus.teaching.enrolment import Enrolment
from lipbus.teaching.prompts import Coverage
from lipbus.teaching.takes import Takes

WORKSHOP = Grammar(
    "public <s> = turn (on | off) [the] (dust extractor | lights | compressor | air filter);"
)


def pairs(sentences):
    return {pair for words in sentences for pair in pairwise(words)}


def test_takes_spread_over_the_combinations():
    prompts = WORKSHOP.prompts(5)
    assert len(prompts) <= 24
    assert min(Counter(word for words in prompts for word in words).values()) >= 5
    assert pairs(prompts) == pairs(WORKSHOP.examples(16))
    for machine in ("extractor", "lights", "compressor", "filter"):
        states = Counter(words[1] for words in prompts if machine in words)
        assert min(states["on"], states["off"]) >= 2


def test_stopping_after_any_take_loses_nothing():
    recorded = []
    while owed := WORKSHOP.prompts(5, recorded):
        recorded.append(owed[0])
    assert len(recorded) <= 24
    assert pairs(recorded) == pairs(WORKSHOP.examples(16))


def test_takes_of_a_few_repeated_sentences_count_and_more_go_to_the_other_combinations(tmp_path):
    texts = ["on air filter", "off the lights", "on compressor", "off dust extractor"]
    clips = [Clip(tmp_path / f"{n}.mkv", ("turn", *t.split())) for n, t in enumerate(texts * 5)]
    for clip in clips:
        clip.path.touch()
    write_manifest(tmp_path / "manifest.csv", clips)
    assert Enrolment(WORKSHOP, Takes(tmp_path), each=5).owed() == []
    more = [words for words, _ in Enrolment(WORKSHOP, Takes(tmp_path), each=8).owed()]
    assert len(more) >= 12
    assert len(set(more) - {clip.words for clip in clips}) >= 10


def test_a_plain_phrase_has_its_own_takes_beside_a_template():
    prompts = Grammar("stop fan\nfan stop\nstart (fan | saw)").prompts(3)
    assert prompts.count(("stop", "fan")) == prompts.count(("fan", "stop")) == 3
    assert prompts.count(("start", "saw")) == 3


def test_english_asks_for_25_at_most_which_hold_every_phoneme_and_stopping_changes_nothing():
    dictionary = load_model("english").dictionary
    grammar = Grammar(
        "set [the] (kitchen | garage | porch | bathroom | shed) (heater | blind) to (1..999)\n"
        "play (jazz | choral music | the usual) in [the] (lounge | toy room)"
    )

    def phonemes(words):
        return {phoneme for word in words for phoneme in dictionary.pronounce(word)[0]}

    coverage = Coverage(grammar, dictionary)
    prompts = coverage.prompts([])
    assert len(prompts) == 25
    assert all(map(grammar.parse, prompts))
    assert phonemes(word for words in prompts for word in words) == phonemes(grammar.words)
    assert coverage.prompts(prompts[:7]) == prompts[7:]


def test_a_phrase_has_two_takes_in_any_language(tmp_path):
    for text, is_english in (("lights on\nstop", True), ("\u0627\u0641\u062a\u062d\nstopp", False)):
        enrolment = Enrolment(Grammar(text), Takes(tmp_path))
        assert enrolment.is_english == is_english
        asked = Counter(" ".join(words) for words, _ in enrolment.owed())
        assert asked == dict.fromkeys(text.splitlines(), 2)
