"""Learning from little: five takes a word, five minutes of speech, adaptation and lexicons."""

import json
import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from accuracy import changed, moved
from common import (
    BABBLE,
    DATA,
    DIGITS,
    GRAMMAR,
    Row,
    evaluate,
    grid,
    lipbus,
    main,
    manifest,
    s1_model,
    work,
)

from lipbus.clips.manifest import Clip, read_manifest

DEV = DATA / "grid" / "dev.csv"
STREAMS = ("both", "audio", "video")


def split(clips: Sequence[Clip], each: int) -> tuple[list[Clip], list[Clip]]:
    """The first takes of each text, and the rest."""
    by_text = defaultdict(list)
    for clip in clips:
        by_text[clip.words].append(clip)
    groups = by_text.values()
    return [c for group in groups for c in group[:each]], [
        c for group in groups for c in group[each:]
    ]


def train(name: str, clips: Sequence[Clip], *options: object) -> tuple[Path, float]:
    path = work("models") / f"{name}.lipbus"
    return path, round(lipbus("train", manifest(name, clips), "-o", path, *options).seconds, 1)


def in_quiet(model: object, clips: Path, *options: object) -> list[float]:
    errors = evaluate(model, clips, *options)
    return [errors["quiet", None, stream] for stream in STREAMS]


def spoken_digits() -> list[Row]:
    clips, rows = read_manifest(DATA / "fsdd" / "all.csv"), []
    for speaker in sorted({clip.speaker for clip in clips}):
        taught, rest = split([clip for clip in clips if clip.speaker == speaker], 5)
        model, seconds = train(speaker, taught)
        errors = [
            evaluate(model, manifest("rest", rest), *flags)["quiet", None, "audio"]
            for flags in ([], ["--no-reject"])
        ]
        rows.append([speaker, seconds, *errors])
    return [["speaker", "training, s", "word error, %", "with --no-reject"], *rows]


def twenty_words() -> list[Row]:
    """GRID's commands, colours and digits, with "now" and "soon"."""
    words = {word for clip in grid("train") for word in (*clip.words[:2], *clip.words[4:])} - {
        "again",
        "please",
    }
    dev = {clip.path for clip in grid("dev")}
    cut = [clip for clip in grid("word-times") if clip.speaker == "s1" and clip.words[0] in words]
    model, _ = train("twenty", split([clip for clip in cut if clip.path not in dev], 5)[0])
    tested = split([clip for clip in cut if clip.path in dev], 10)[0]
    sentences = list({clip.path: Clip(clip.path) for clip in tested}.values())
    elsewhere = {a.path: b.path for a, b in zip(sentences, changed(moved, sentences), strict=True)}
    sets = {
        "as taught": tested,
        "camera moved, light changed": [replace(c, path=elsewhere[c.path]) for c in tested],
    }
    return [
        ["word error, %", *STREAMS],
        *([name, *in_quiet(model, manifest("cut", clips))] for name, clips in sets.items()),
    ]


def recipes() -> list[Row]:
    rows = []
    for recipe in ("default", "viseme-network", "hybrid-feature", "hybrid-decision"):
        model, seconds = train(
            f"100-{recipe}", grid("train-100"), "--grammar", GRAMMAR, "--recipe", recipe
        )
        stream = "video" if recipe == "viseme-network" else "both"
        flags = ["--no-reject"] * (recipe != "default")
        errors = evaluate(model, DEV, "--noise", BABBLE, "--modality", stream, *flags)
        replay = lipbus(
            "replay", *(clip.path for clip in grid("dev")[:20]), "-m", model, "--speed", 0
        )
        rows.append([recipe, seconds, *errors.values(), round(60 / replay.seconds, 1)])
    return [
        ["train-100.csv", "training, s", "quiet", "babble, 0 dB", "replay, times real time"],
        *rows,
    ]


def adapted(
    name: str, model: object, clips: Sequence[Clip], grammar: Path = GRAMMAR
) -> tuple[Path, int]:
    """On the clips without their transcripts; and how many seconds it took."""
    path, files = work("models") / f"{name}.lipbus", [clip.path for clip in clips]
    return path, round(lipbus("adapt", model, *files, "--grammar", grammar, "-o", path).seconds)


def in_quiet_and_babble(model: object, clips: Path, stream: str, *options: object) -> list[float]:
    options = ("--grammar", GRAMMAR, "--noise", BABBLE, "--modality", stream, *options)
    return list(evaluate(model, clips, *options).values())


def halves_of_s4() -> tuple[list[Clip], Path]:
    clips = [clip for clip in grid("others") if clip.speaker == "s4"]
    return clips[::2], manifest("s4-test", clips[1::2])


def adaptation() -> list[Row]:
    taught, tested = halves_of_s4()
    model, seconds = adapted("s4", s1_model(), taught)
    print(f"Adapting took {seconds} s")
    models = {"s1's model": s1_model(), "adapted": model}
    return [
        ["word error on s4, %", *STREAMS],
        *([name, *in_quiet(model, tested, "--no-reject")] for name, model in models.items()),
    ]


def lips_from_the_voice() -> list[Row]:
    rows = [[0, "", *in_quiet_and_babble("english", DEV, "both")]]
    for count in (10, 30, 100, 300):
        model, seconds = adapted(f"english-{count}", "english", grid("train")[:count])
        rows.append([count, seconds, *in_quiet_and_babble(model, DEV, "both")])
    return [["sentences", "adapting, s", "quiet", "babble, 0 dB"], *rows]


def another_face() -> list[Row]:
    taught, tested = halves_of_s4()
    model, _ = adapted("english-s4", "english", taught)
    ways = [
        ("english", "english", "audio"),
        ("adapted", model, "audio"),
        ("adapted", model, "both"),
    ]
    return [
        ["word error on s4, %", "streams", "quiet", "babble, 0 dB"],
        *([name, way, *in_quiet_and_babble(each, tested, way)] for name, each, way in ways),
    ]


def in_steps() -> list[Row]:
    """Each step adapts the last one's model, on new sentences alone."""
    model: object = "english"
    rows = []
    for stop in (50, 75, 100):
        clips = grid("train")[stop - 25 if rows else 0 : stop]
        model, seconds = adapted(f"english-step-{stop}", model, clips)
        rows.append([stop, seconds, *in_quiet_and_babble(model, DEV, "both")])
    return [["sentences so far", "adapting, s", "quiet", "babble, 0 dB"], *rows]


def words_never_said() -> list[Row]:
    """Whether what is learnt from some words helps with others, or harms them."""
    digits = work("manifests") / "digits.txt"
    digits.write_text("\n".join(DIGITS))
    taught = {clip.path for clip in grid("train")[:200]}
    cut = [c for c in grid("word-times") if c.path in taught and c.words[0] in DIGITS]
    only_digits = work("models") / "english-digits.lipbus"
    lipbus("adapt", "english", manifest("digits", cut), "--grammar", digits, "-o", only_digits)
    unsaid = {"green", "white", "soon", "place", "five", "nine"}
    clips = [clip for clip in grid("train") if not unsaid & set(clip.words)][:100]
    tested = manifest("unsaid", [clip for clip in grid("dev") if unsaid & set(clip.words)])
    models = {
        "english": "english",
        "adapted on 200 digits": only_digits,
        "adapted on 100 sentences without them": adapted("english-unsaid", "english", clips)[0],
    }
    return [
        ["sentences with words never said", "quiet", "babble, 0 dB"],
        *([name, *in_quiet_and_babble(model, tested, "both")] for name, model in models.items()),
    ]


def five_minutes() -> list[Row]:
    model, seconds = train("100-default", grid("train-100"), "--grammar", GRAMMAR)
    return [["train-100.csv: training, s", *STREAMS], [seconds, *in_quiet(model, DEV)]]


def unrecorded_words() -> list[Row]:
    """Needs PocketSphinx, for its copy of CMUdict."""
    from pocketsphinx import get_model_path

    lexicon = shutil.copy(get_model_path("en-us/cmudict-en-us.dict"), work("models"))
    left_out = {"five", "nine", "t", "k", "g"}
    taught = [clip for clip in grid("train") if not left_out & set(clip.words)][:200]
    model, _ = train("lexicon", taught, "--grammar", GRAMMAR, "--lexicon", lexicon)
    errors = json.loads(lipbus("eval", model, DEV, "--no-reject", "--json").output)["results"]
    unseen = sum(word in left_out for clip in grid("dev") for word in clip.words)
    rows = []
    for result in errors:
        missed = sum(count for said, _, count in result["confusions"] if said in left_out)
        others = (result["word_error"] * result["words"] / 100 - missed) / (
            result["words"] - unseen
        )
        rows.append(
            [
                result["modality"],
                f"{100 * missed / unseen:.0f} ({missed} of {unseen})",
                f"{100 * others:.1f}",
            ]
        )
    return [["word error, %", "never recorded", "other words"], *rows]


if __name__ == "__main__":
    main(
        __doc__,
        spoken_digits,
        twenty_words,
        recipes,
        adaptation,
        lips_from_the_voice,
        another_face,
        in_steps,
        words_never_said,
        five_minutes,
        unrecorded_words,
    )
