"""The bundled `english` on people it never heard: default settings, streaming, sound only."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from common import (
    DATA,
    DIGITS,
    GRAMMAR,
    Row,
    grid,
    lipbus,
    main,
    manifest,
    sound_of,
    word_error,
    work,
)
from peers import peer

from lipbus import Event, load
from lipbus.clips.manifest import Clip, read_manifest, read_test_manifest
from lipbus.evaluation.noises import find_noise
from lipbus.launch.pool import spread
from lipbus.models.language.grammar import Grammar

ORDERS = DATA / "orders" / "orders.jsgf"
KEYWORDS = ["yes", "no", "up", "down", "left", "right", "on", "off", "stop", "go"]
HOUSEHOLD = [
    "lights on", "lights off", "turn on the kitchen light", "turn off the kitchen light",
    "open the door", "close the door", "lock the front door", "play some music", "stop the music",
    "volume up", "volume down", "next song", "set a timer", "cancel the timer", "what time is it",
    "good night", "make it warmer", "make it cooler", "open the blinds", "close the blinds",
]  # fmt: skip
RATE, PIECE = 16_000, 320


def choice_of(name: str, phrases: Sequence[str]) -> Path:
    path = work("grammars") / f"{name}.jsgf"
    path.write_text(f"#JSGF V1.0;\ngrammar {name};\npublic <{name}> = {' | '.join(phrases)};\n")
    return path


def results(clips: str | Path, grammar: Path, *options: object) -> list[dict[str, float]]:
    done = lipbus("eval", "english", DATA / clips, "--grammar", grammar, "--json", *options)
    return list(json.loads(done.output)["results"])


def orders() -> list[Row]:
    noisy = ["--noise", DATA / "noise" / "everyday-test", "--snr", 6, "--snr-at-peaks"]
    rows = [
        [
            name,
            *(each["misunderstood"] for each in results("orders/dev.csv", ORDERS, *noisy, *more)),
        ]
        for name, more in (("default", []), ("--no-reject", ["--no-reject"]))
    ]
    return [["misunderstood, %", "quiet", "6 dB"], *rows]


def words() -> list[Row]:
    sets = {
        "grid/others.csv": GRAMMAR,
        "fsdd/all.csv": choice_of("digits", DIGITS),
        "keywords/dev.csv": choice_of("keywords", KEYWORDS),
    }
    rows = []
    for name, grammar in sets.items():
        ours = [results(name, grammar, *more)[0]["word_error"] for more in ([], ["--no-reject"])]
        clips = read_manifest(DATA / name)
        rows.append([name, *ours, word_error(clips, peer("pocketsphinx", grammar, clips).output)])
    return [["word error, %", "default", "--no-reject", "PocketSphinx"], *rows]


def _noises() -> Path:
    files = sorted((DATA / "noise" / "everyday-test").iterdir())
    return manifest("noises", [Clip(path) for path in files])


def false_commands() -> list[Row]:
    rows = []
    for clips, name, phrases in (
        ("keywords/other-words.csv", "keywords", KEYWORDS),
        ("speech/talk.csv", "household", HOUSEHOLD),
        ("speech/talk.csv", "digits", DIGITS),
        (_noises(), "words", DIGITS + KEYWORDS),
        ("arabic/all.csv", "words", DIGITS + KEYWORDS),
    ):
        (found,) = results(clips, choice_of(name, phrases), "--non-commands")
        figures = (found[key] for key in ("false_commands", "false_commands_per_hour", "accepted"))
        rows.append([Path(clips).name, name, *figures])
    return [["sound", "grammar", "false commands", "an hour", "clips accepted, %"], *rows]


def _finals(grammar: str, samples: np.ndarray) -> list[tuple[float, Event]]:
    """Each with how much sound had been fed when it came, in seconds."""
    stream, found = RECOGNIZER.stream(), []
    stream.switch_grammar(grammar + "\n")
    for start in range(0, len(samples), PIECE):
        events = stream.feed_sound(samples[start : start + PIECE], RATE)
        found += [((start + PIECE) / RATE, event) for event in events]
    found += [(np.inf, event) for event in stream.finish()]
    return [(time, event) for time, event in found if event.type == "final"]


def _near_misses(path: Path, numbered: tuple[int, Clip]) -> list[bool]:
    """Orders have no transcripts, so what was recognized stands for one."""
    (number, clip), grammar = numbered, Grammar.read(path)
    samples, random = sound_of(clip), np.random.default_rng(number)
    said = list(clip.words) or [
        w.word for _, e in _finals(grammar.source, samples) for w in e.words
    ]
    if not said:
        return []
    at = int(random.integers(len(said)))
    changed = [
        *said[:at],
        random.choice([w for w in grammar.words if w != said[at]]),
        *said[at + 1 :],
    ]
    return [bool(_finals(" ".join(words), samples)) for words in (said[1:], said[:-1], changed)]


def near_misses() -> list[Row]:
    rows = []
    for name, path in (("grid/others.csv", GRAMMAR), ("orders/dev.csv", ORDERS)):
        clips = list(enumerate(read_test_manifest(DATA / name)))
        accepted = [each for each in spread(partial(_near_misses, path), clips) if each]
        rows.append([name, len(accepted), *(100 * np.mean(accepted, axis=0)).round(1)])
    return [
        ["accepted, %", "clips", "first word lacking", "last word lacking", "one word changed"],
        *rows,
    ]


def _in_company(numbered: tuple[int, tuple[Clip, Clip]]) -> list[bool]:
    number, pair = numbered
    source, sounds = Grammar.read(GRAMMAR).source, [sound_of(clip) for clip in pair]
    alone = [_finals(source, samples) for samples in sounds]
    if any(len(each) != 1 for each in alone):
        return []
    first, second = (each[0][1] for each in alone)
    joined = np.concatenate(
        [
            sounds[0][: int((first.end + 0.05) * RATE)],
            sounds[1][int(max(second.start - 0.05, 0) * RATE) :],
        ]
    )
    padded = np.pad(sounds[0], 2 * RATE)
    over = [TELEVISION.added_to(padded, snr, number, at_peaks=True) for snr in (20, 10)]
    wanted = [[first.text, second.text], [first.text], [first.text]]
    heard = [[event.text for _, event in _finals(source, samples)] for samples in (joined, *over)]
    return [one == other for one, other in zip(heard, wanted, strict=True)]


def company() -> list[Row]:
    """Of the GRID sentences that are accepted alone, how many come out the same in company."""
    clips = grid("others")
    same = [
        each
        for each in spread(_in_company, list(enumerate(zip(clips[::2], clips[1::2], strict=False))))
        if each
    ]
    header = ["pairs", "back to back, %", "over a reader 20 dB down", "10 dB down"]
    return [header, [len(same), *(100 * np.mean(same, axis=0)).round(1)]]


def delay() -> list[Row]:
    """From the corpus's own end of the last word, which the sound runs 40 ms behind."""
    ends = {clip.path: clip.end for clip in grid("word-times")}
    source, delays = Grammar.read(GRAMMAR).source, []
    for clip in grid("dev")[:60]:
        samples = np.pad(sound_of(clip), (0, RATE), "symmetric")
        samples[-RATE:] *= 0.001
        delays += [1000 * (time - (ends[clip.path] or 0)) for time, _ in _finals(source, samples)]
    return [
        ["finals", "median, ms", "90th percentile"],
        [len(delays), *np.percentile(delays, [50, 90]).round()],
    ]


RECOGNIZER = load("english")
TELEVISION = find_noise(str(sorted((DATA / "speech/librispeech/260").iterdir())[2]), [])

if __name__ == "__main__":
    main(__doc__, orders, words, false_commands, near_misses, company, delay)
