"""Teaching from two takes a phrase: errors, false commands, time, and the rejector's constants.

Each clip is encoded once, and then goes through the rest of the pipeline for every model.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from common import DATA, GRAMMAR, Row, grid, lipbus, main, manifest, sound_of, work
from msgspec.structs import replace
from teaching import split

from lipbus.clips.manifest import Clip, read_manifest
from lipbus.clips.takes import load_takes
from lipbus.models.base.ticks import TICK_RATE, Features, Sound
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.model import Model
from lipbus.models.model_file import load_model
from lipbus.models.pipeline import Pipeline, new_classifier, new_extractor
from lipbus.models.recipe import read_recipe
from lipbus.models.training.calibrating.regression import Example, regress, regress_words
from lipbus.models.training.calibrating.witness import witness
from lipbus.models.training.enrolling.enrol import enrol
from lipbus.models.training.train import train

ENGLISH, RECIPE = load_model("english"), read_recipe("default")
FALSE_ODDS = 0.36
"""Of other speech against a command, as `english` expects."""


class Fit(NamedTuple):
    """The one cue that is weighed. Others did not carry over from one set of words to another."""

    fit: float


@cache
def encoded(clip: Clip, direction: int = 1) -> list[Features]:
    extractor = new_extractor(ENGLISH, ["audio"], 0)
    return extractor.push(Sound(0, sound_of(clip)[::direction], RATE)) + extractor.end("audio")


def commands(model: Model, clip: Clip) -> list[tuple[str, ...]]:
    pipeline = Pipeline(model, ["audio"])
    events = pipeline.classify(encoded(clip)) + pipeline.flush()
    return [tuple(event.text.split()) for event in events if event.type == "final"]


def taught(clips: Sequence[Clip], direction: int = 1) -> Model:
    takes = load_takes(clips, "face", RECIPE.area)
    return train([take if direction > 0 else take.backwards() for take in takes], RECIPE)


def by_speaker(clips: Sequence[Clip]) -> Iterator[tuple[str, list[Clip], list[Clip], list[Clip]]]:
    """Each one's name, first two takes and other takes, and some of everyone else's."""
    for name in sorted({clip.speaker for clip in clips}):
        first, rest = split([clip for clip in clips if clip.speaker == name], 2)
        yield name, first, rest, [clip for clip in clips[::5] if clip.speaker != name]


@cache
def arabic_model(speakers: tuple[str, ...]) -> Model:
    people = by_speaker(read_manifest(DATA / "arabic" / "all.csv"))
    return taught([clip for name, first, _, _ in people if name in speakers for clip in first])


def percent(flags: Sequence[bool]) -> float:
    return round(100 * sum(flags) / len(flags), 1)


def arabic() -> list[Row]:
    """A rejected command is an error. Of the English keywords, any that is accepted is."""
    keywords, totals = read_manifest(DATA / "keywords" / "dev.csv")[::10], [[], [], [], []]
    rows: list[Row] = [["Arabic, errors in %", "own", "others", "of them wrong", "keywords"]]
    for name, _, own, others in by_speaker(read_manifest(DATA / "arabic" / "all.csv")):
        model = arabic_model((name,))
        strangers = [(commands(model, clip), [clip.words]) for clip in others]
        flags = [
            [commands(model, clip) != [clip.words] for clip in own],
            [heard != said for heard, said in strangers],
            [heard not in ([], said) for heard, said in strangers],
            [bool(commands(model, clip)) for clip in keywords],
        ]
        totals = [total + each for total, each in zip(totals, flags, strict=True)]
        rows.append([name, *map(percent, flags)])
    return [*rows, ["all", *map(percent, totals)]]


def several_people() -> list[Row]:
    """One model for three of the Arabic speakers."""
    people = list(by_speaker(read_manifest(DATA / "arabic" / "all.csv")))
    model = arabic_model(tuple(name for name, *_ in people[:3]))
    rows = [
        [name, number < 3, percent([commands(model, clip) != [clip.words] for clip in own])]
        for number, (name, _, own, _) in enumerate(people)
    ]
    return [["speaker", "enrolled", "errors, %"], *rows]


def sentences() -> list[Row]:
    """GRID's words, taught by the sound of sentences in which each has about two takes."""
    counts, first = Counter[str](), []
    for clip in grid("train"):
        if any(counts[word] < 2 for word in clip.words):
            first.append(clip)
            counts.update(clip.words)
    blind = replace(RECIPE, lips=replace(RECIPE.lips, features="none"))
    model = enrol(load_takes(first, "face", RECIPE.area), blind, "face", Grammar.read(GRAMMAR))
    heard = [(commands(model, clip), clip.words) for clip in grid("dev")[:60]]
    wrong = sum(count_errors(pair_up(said, sum(found, ()))) for found, said in heard)
    rates = round(100 * wrong / 6 / len(heard), 1), percent([not found for found, _ in heard])
    return [["takes", "word error, %", "rejected, %"], [len(first), *rates]]


def false_commands() -> list[Row]:
    talk, model = read_manifest(DATA / "speech" / "talk.csv"), arabic_model(("a3",))
    count = sum(len(commands(model, clip)) for clip in talk)
    hours = sum(len(encoded(clip)) for clip in talk) / TICK_RATE / 3600
    return [["model", "false commands", "an hour"], ["a3", count, round(count / hours, 1)]]


def training_time() -> list[Row]:
    """The whole command, on 20 phrases of two takes."""
    words = sorted({word for clip in grid("train") for word in (*clip.words[:2], *clip.words[4:])})
    dev = {clip.path for clip in grid("dev")}
    cut = [c for c in grid("word-times") if c.speaker == "s1" and c.words[0] in words[-20:]]
    sets = {
        "sound": next(by_speaker(read_manifest(DATA / "arabic" / "all.csv")))[1],
        "sound and lips": split([clip for clip in cut if clip.path not in dev], 2)[0],
    }
    rows = []
    for name, clips in sets.items():
        run = lipbus("train", manifest("two", clips), "-o", work("models") / f"{name}.lipbus")
        rows.append([name, round(run.seconds, 1), round(run.cpu_seconds, 1)])
    return [["20 phrases", "seconds", "of CPU"], *rows]


def rejector() -> list[Row]:
    """The constants of models/training/enrolling/decoding.py.

    Digits played backwards stand for another language, and each direction is the other's impostor.
    """
    digits = [c for c in read_manifest(DATA / "fsdd" / "all.csv") if c.path.stem[-2] == "_"]
    sentences, words = [], []
    for number, (_, first, own, others) in enumerate(by_speaker(digits)):
        direction = (-1) ** number
        model = taught(first, direction)
        tried = [(clip, direction) for clip in [*own[::2], *others]]
        for clip, way in [*tried, *((clip, -direction) for clip in digits[::5])]:
            classifier = new_classifier(model, "audio")
            posteriors = classifier.push_all(encoded(clip, way)) + classifier.flush()
            for said, evidence in witness(model, model.search, posteriors):
                is_right = way == direction and tuple(said) == clip.words
                sentences.append(
                    Example(Fit(evidence.sentence.fit), is_right, 1 if is_right else FALSE_ODDS)
                )
                words += [Example(evidence.words[0], is_right)] * (way == direction)
    limits = model.decoder.rejector.limits
    fitted = {"SENTENCE": regress(sentences), "WORD": regress_words(words, limits)}
    return [["constant", "value"], *fitted.items()]


if __name__ == "__main__":
    main(__doc__, arabic, several_people, sentences, false_commands, training_time, rejector)
