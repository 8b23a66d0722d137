from collections import Counter
from itertools import pairwise

from lipbus.clips.manifest import Clip, write_manifest
from lipbus.models.language.grammar import Grammar
from lipbus.teaching.enrolment import Takes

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
    takes = Takes(tmp_path)
    assert takes.owed(WORKSHOP, 5) == []
    more = [words for words, _ in takes.owed(WORKSHOP, 8)]
    assert len(more) >= 12
    assert len(set(more) - {clip.words for clip in clips}) >= 10


def test_a_plain_phrase_has_its_own_takes_beside_a_template():
    prompts = Grammar("stop fan\nfan stop\nstart (fan | saw)").prompts(3)
    assert prompts.count(("stop", "fan")) == prompts.count(("fan", "stop")) == 3
    assert prompts.count(("start", "saw")) == 3
