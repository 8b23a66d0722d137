import json
import shutil

import numpy as np
import pytest
from support import TALKER_MODEL, events, ffmpeg, finals, lipbus, texts

from lipbus.clips.manifest import Clip, write_manifest
from lipbus.demo import talker
from lipbus.models.model_file import load_model
from lipbus.nodes.media.writer import write_clip

QUICK = "[training]\nticks = 2000\n[classifier]\nvectors = 400\n"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Two takes of each sentence by each of two "speakers"; some lack sound or pictures."""
    folder, random, made = tmp_path_factory.mktemp("corpus"), np.random.default_rng(3), []
    for number, words in enumerate(talker.SENTENCES * 2):
        samples, frames = talker.say(random, words)
        made.append(Clip(folder / f"{number}.mkv", words, f"s{number // 8}"))
        write_clip(made[-1].path, samples[: None if number != 3 else 0], frames * (number != 12))
    write_manifest(folder / "train.csv", made)
    (folder / "quick.toml").write_text(QUICK)
    return folder


def train(corpus, output, *options, recipe=None):
    return lipbus(
        "train",
        corpus / "train.csv",
        "--roi",
        "mouth",
        "--recipe",
        recipe or corpus / "quick.toml",
        "-o",
        output,
        *options,
    )


def test_training_is_repeatable_and_its_model_recognizes_new_takes(corpus, tmp_path, paths, said):
    assert "Expected word error" in train(corpus, tmp_path / "a").stdout
    assert "Reading clips" not in train(corpus, tmp_path / "b").stderr
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    for modality in ("both", "audio", "video"):
        assert (
            texts(events("transcribe", *paths, "-m", tmp_path / "a", "--modality", modality))
            == said
        )
    assert json.loads(lipbus("info", tmp_path / "a", "--json").stdout)["words"] == sorted(
        talker.WORDS
    )


@pytest.mark.parametrize("recipe", ["viseme-network", "hybrid-feature", "hybrid-decision"])
def test_a_papers_recipe_trains_and_runs_through_the_graph(corpus, tmp_path, paths, said, recipe):
    train(corpus, tmp_path / "m", recipe=recipe)
    heard = events("replay", *paths, "-m", tmp_path / "m", "--speed", 0)
    assert heard == events("transcribe", *paths, "-m", tmp_path / "m")
    assert sum(text in texts(heard) for text in said) >= 7


@pytest.mark.parametrize("recipe", [None, "viseme-network"])
def test_a_lexicon_lets_a_grammar_use_a_word_that_was_never_recorded(
    corpus, tmp_path, monkeypatch, recipe
):
    monkeypatch.setitem(talker.WORDS, "fat", "f ae t")
    (tmp_path / "dict").write_text(
        "".join(f"{word.upper()}  {way.upper()}\n" for word, way in talker.WORDS.items())
    )
    (tmp_path / "grammar").write_text("stop fat\nstop saw\nstop pump\nstop drill\n")
    train(
        corpus,
        tmp_path / "m",
        "--lexicon",
        tmp_path / "dict",
        "--grammar",
        tmp_path / "grammar",
        recipe=recipe,
    )
    write_clip(tmp_path / "new.mkv", *talker.say(np.random.default_rng(0), ["stop", "fat"]))
    assert texts(
        events("transcribe", tmp_path / "new.mkv", "-m", tmp_path / "m", "--no-reject")
    ) == ["stop fat"]


def test_an_image_sequence_with_an_8_bit_sound_file_is_a_clip(tmp_path, paths):
    ffmpeg(
        "-i",
        paths[0],
        "-r",
        30,
        tmp_path / "f%03d.pgm",
        "-ar",
        11025,
        "-c:a",
        "pcm_u8",
        tmp_path / "s.wav",
    )
    (tmp_path / "m.csv").write_text("path,audio,text\nf%03d.pgm,s.wav,start fan\n")
    results = json.loads(lipbus("eval", TALKER_MODEL, tmp_path / "m.csv", "--json").stdout)[
        "results"
    ]
    assert {each["modality"]: each["word_error"] for each in results} == {
        "both": 0,
        "audio": 0,
        "video": 0,
    }


def test_bad_rows_and_unknown_words_are_named_before_the_long_work(corpus, tmp_path):
    (tmp_path / "junk.mp4").write_text("junk")
    (tmp_path / "m.csv").write_text(f"path,text\n{corpus}/0.mkv,a\ngone.mp4,b\njunk.mp4,c\n")
    log = lipbus("train", tmp_path / "m.csv", "-o", tmp_path / "m", status=1).stderr
    assert "line 3: cannot read" in log
    assert "line 4: cannot read" in log
    assert "Reading clips" not in log
    (tmp_path / "grammar").write_text("a lathe")
    assert (
        "lathe"
        in lipbus(
            "train",
            tmp_path / "m.csv",
            "--grammar",
            tmp_path / "grammar",
            "-o",
            tmp_path / "m",
            status=1,
        ).stderr
    )
    assert (
        "one of the inputs"
        in lipbus("train", tmp_path / "m.csv", "-o", tmp_path / "m.csv", status=1).stderr
    )


@pytest.mark.parametrize("command", [["transcribe"], ["replay", "--speed", 0]])
def test_a_batch_goes_on_past_an_unreadable_file_and_says_so(command, tmp_path, paths):
    names = ["-a é.mkv", "empty.mp4", "gone.mp4", "http:100%d.mkv"]
    shutil.copy(paths[0], tmp_path / names[0])
    shutil.copy(paths[1], tmp_path / names[3])
    (tmp_path / names[1]).touch()
    done = lipbus(*command, "-m", TALKER_MODEL, "--json", "--", *names, status=1, cwd=tmp_path)
    heard = finals(map(json.loads, done.stdout.splitlines()))
    assert [(each["source"], each["text"]) for each in heard] == [
        (names[0], "start fan"),
        (names[3], "start pump"),
    ]
    assert [done.stderr.count(f"cannot read {name}") for name in names[1:3]] == [1, 1]


def test_a_final_has_the_documented_fields(paths):
    (final,) = finals(events("transcribe", paths[0], "-m", TALKER_MODEL))
    assert set(final) == {
        "type",
        "source",
        "text",
        "start",
        "end",
        "confidence",
        "audio_weight",
        "slots",
        "words",
        "intent",
        "decided_by",
        "reason",
    }
    assert [set(word) for word in final["words"]] == [{"word", "start", "end", "confidence"}] * 2


def test_subtitles_are_read_by_ffmpeg(tmp_path, paths):
    lipbus("transcribe", *paths[:2], "-m", TALKER_MODEL, "--srt", tmp_path, "--vtt", tmp_path)
    ffmpeg("-i", tmp_path / "start-pump.vtt", tmp_path / "converted.srt")
    assert "start pump" in (tmp_path / "start-pump.srt").read_text()
    assert (tmp_path / "converted.srt").read_text().split() == (
        tmp_path / "start-pump.srt"
    ).read_text().split()


def test_eval_counts_what_transcribe_hears_and_draws_it(clips, tmp_path):
    write_manifest(tmp_path / "m.csv", [*clips[:3], Clip(clips[3].path, ("start", "fan"))])
    done = lipbus(
        "eval",
        TALKER_MODEL,
        tmp_path / "m.csv",
        "--noise",
        "babble",
        "--snr",
        "-40,30",
        "--json",
        "--plot",
        tmp_path / "p.png",
    )
    results = {(each["snr"], each["modality"]): each for each in json.loads(done.stdout)["results"]}
    quiet = results[None, "both"]
    assert (quiet["word_error"], quiet["sentence_error"], quiet["confusions"]) == (
        12.5,
        25,
        [["fan", "saw", 1]],
    )
    assert quiet["word_error_interval"][0] < 12.5 < quiet["word_error_interval"][1]
    assert results[-40, "audio"]["word_error"] > 50 > results[-40, "video"]["word_error"]
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_eval_leaves_each_speaker_out_and_sweeps_the_weight(corpus):
    done = lipbus(
        "eval",
        "hybrid-decision",
        corpus / "train.csv",
        "--roi",
        "mouth",
        "--leave-one-speaker-out",
        "--sweep",
        "--isolated",
        "--json",
    )
    results = json.loads(done.stdout)["results"]
    assert [each["weight"] for each in results if each["modality"] == "both"] == [
        None,
        *(n / 10 for n in range(11)),
    ]
    assert results[0]["clips"] == 16
    assert results[0]["word_error"] < 25


@pytest.mark.parametrize(
    ("paper", "figure"), [("visual", "deltas.png"), ("audio-visual", "weight.png")]
)
def test_a_papers_experiment_writes_its_table_and_figures(corpus, tmp_path, paper, figure):
    done = lipbus(
        "paper",
        paper,
        corpus / "train.csv",
        "--roi",
        "mouth",
        "--words",
        "start,stop,fan,saw",
        "-o",
        tmp_path,
    )
    assert "clips: 8; speakers: 2" in done.stdout
    assert (tmp_path / f"{paper}.md").read_text() in done.stdout
    assert (tmp_path / figure).exists()


def test_adapt_writes_a_new_model_and_leaves_the_old(tmp_path, paths, said):
    old = shutil.copy(TALKER_MODEL, tmp_path / "old")
    assert "one of the inputs" in lipbus("adapt", old, *paths, "-o", old, status=1).stderr
    lipbus("adapt", old, *paths[2:6], "-o", tmp_path / "new")
    assert old.read_bytes() == TALKER_MODEL.read_bytes()
    assert (tmp_path / "new").stat().st_mode & 0o077 == 0
    assert load_model(tmp_path / "new").report.adapted_takes == 4
    assert (
        texts(events("transcribe", *paths, "-m", tmp_path / "new", "--modality", "video")) == said
    )


def test_manifest_lists_a_folder_and_never_overwrites(tmp_path, paths):
    (tmp_path / "clips" / "start fan").mkdir(parents=True)
    shutil.copy(paths[0], tmp_path / "clips" / "start fan" / "1.mkv")
    lipbus("manifest", tmp_path / "clips", "-o", tmp_path / "m.csv")
    assert (tmp_path / "m.csv").read_text() == "path,text\nclips/start fan/1.mkv,start fan\n"
    assert (
        "exists"
        in lipbus("manifest", tmp_path / "clips", "-o", tmp_path / "m.csv", status=1).stderr
    )
