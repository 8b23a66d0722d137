"""Training and adapting on real speech, and the parts that are learnt from trials."""

import dataclasses
import itertools
import signal
import subprocess
import time
from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace
from support import LIPBUS

from lipbus.clips.manifest import Clip, read_manifest
from lipbus.clips.takes import load_takes
from lipbus.evaluation.noises import find_noise
from lipbus.evaluation.runs import Plan, run_clip
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import MODALITIES, TICK_RATE, Sound
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.model_file import load_model
from lipbus.models.pipeline import new_classifier, new_extractor, new_fuser
from lipbus.models.recipe import read_recipe
from lipbus.models.stages.decoder.cues import WordCues
from lipbus.models.training.adapting.adapt import adapt
from lipbus.models.training.aligning.english import english_spans
from lipbus.models.training.augmenting.augmenter import plain
from lipbus.models.training.augmenting.scenes import PADDING, Scene
from lipbus.models.training.calibrating.folds import choose_folds
from lipbus.models.training.calibrating.regression import Example, regress
from lipbus.models.training.data.takes import Take, waveform
from lipbus.models.training.train import train


def word_error(model, clips, modality):
    plan = Plan([modality], reject=False)
    runs = [run_clip(model, model.search, plan, each) for each in enumerate(clips)]
    pairs = [
        pair_up(clip.words, heard.words)
        for clip, run in zip(clips, runs, strict=True)
        for heard in run.values()
    ]
    return sum(map(count_errors, pairs)) / sum(len(clip.words) for clip in clips)


def digits_of(data, speaker, takes):
    clips = [clip for clip in read_manifest(data / "fsdd/all.csv") if clip.speaker == speaker]
    return [clip for clip in clips if int(clip.path.stem.rpartition("_")[2]) in takes]


@pytest.fixture(scope="module")
def jackson(data):
    recipe = read_recipe("default")
    recipe = replace(
        recipe,
        sound=replace(recipe.sound, features="spectrum"),
        training=replace(recipe.training, ticks=15_000),
    )
    return train(load_takes(digits_of(data, "jackson", range(5)), "face", recipe.area), recipe)


def test_five_takes_teach_a_real_voice_its_digits(data, jackson):
    assert word_error(jackson, digits_of(data, "jackson", range(5, 10)), "audio") <= 0.06


def test_adapting_keeps_the_trained_kernel_and_calibrates_anew(data, jackson):
    new = adapt(jackson, load_takes(digits_of(data, "theo", range(10, 15)), "face", jackson.area))
    assert new.audio.machine.kernel_map.gamma == jackson.audio.machine.kernel_map.gamma
    assert not np.array_equal(new.audio.machine.calibration, jackson.audio.machine.calibration)


def test_five_takes_by_one_person_teach_their_own_lips(data):
    dev = {clip.path for clip in read_manifest(data / "grid/dev.csv")}
    cut = [clip for clip in read_manifest(data / "grid/word-times.csv") if clip.speaker == "s1"]
    taught, tested = [], []
    for word in ("red", "white", "one", "green"):
        taught += [c for c in cut if c.words == (word,) and c.path not in dev][:5]
        tested += [c for c in cut if c.words == (word,) and c.path in dev][:10]
    recipe = read_recipe("default")
    recipe = replace(recipe, training=replace(recipe.training, ticks=10_000))
    model = train(load_takes(taught, "face", recipe.area), recipe)
    assert model.front_ends["video"].edge_weight == 1
    assert word_error(model, tested, "video") <= 0.25


def test_a_sentence_is_held_out_with_all_its_takes_when_others_teach_its_words():
    sentences = list(itertools.product(["on", "off"], ["fan", "saw", "lamp"]))
    takes = [Take(np.ones(1), np.ones(0), None, words) for words in sentences * 3]
    folds = choose_folds(np.random.default_rng(0), takes, [np.ones(20)] * len(takes))
    assert len(folds) == 3
    for fold in folds:
        kept = {take.words for take, out in zip(takes, fold.left_out, strict=True) if not out}
        assert fold.tried
        assert not kept & {takes[index].words for index in fold.tried}
        assert {word for words in kept for word in words} == {"on", "off", "fan", "saw", "lamp"}


def test_the_gate_trusts_clean_sound_and_in_babble_the_lips(data):
    model, babble = load_model("grid"), find_noise(str(data / "noise/babble.flac"), [])

    def weight(clip, snr):
        """The sound's, in the middle of the sentence."""
        sounds, frames = clip.open()
        extractor, fuser = new_extractor(model, MODALITIES, 10**10), new_fuser(model)
        ticks = extractor.push(Sound(0, babble.added_to(waveform(sounds), snr, 0), 16000))
        ticks += [tick for frame in frames for tick in extractor.push(frame)]
        posteriors = [each for m in MODALITIES for each in new_classifier(model, m).push_all(ticks)]
        fused = [tick for each in posteriors for tick in fuser.push(each)]
        return np.mean([tick.audio_weight for tick in fused[25:50]])

    clips = read_manifest(data / "grid/dev.csv")[:5]
    assert np.mean([weight(clip, 60) for clip in clips]) > 0.6
    assert np.mean([weight(clip, -5) for clip in clips]) < 0.4


def test_the_rejector_learns_true_odds_and_drops_a_cue_that_points_the_wrong_way():
    random = np.random.default_rng(0)
    margins, fits = random.normal(size=(2, 4000))
    answers = random.random(4000) < 1 / (1 + np.exp(-(2 * margins - 0.3 * fits + 1)))
    fitted = regress(list(map(Example, map(WordCues, margins, fits), answers)))
    assert fitted.weights == {"margin": pytest.approx(2, abs=0.2), "fit": 0}
    assert fitted(WordCues(-0.5, 9)) == pytest.approx(0.5, abs=0.05)


def test_ctrl_c_stops_the_fitting_which_shows_its_progress(clips, tmp_path):
    rows = [f"{clip.path},{' '.join(clip.words)}" for clip in clips * 30]
    (tmp_path / "all.csv").write_text("\n".join(["path,text", *rows]))
    command = [*LIPBUS, "train", "all.csv", "--roi", "mouth", "-o", "m.lipbus"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        assert any("varying the takes" in line for line in process.stderr)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 130
    assert "fitting SVM" not in rest
    assert "Traceback" not in rest
    assert not (tmp_path / "m.lipbus").exists()


@pytest.fixture(scope="module")
def english(data):
    return replace(load_model("english"), grammar=Grammar.read(data / "grid/grid.jsgf").source)


def takes_of_s1(data, english, start, stop):
    return load_takes(read_manifest(data / "grid/train.csv")[start:stop], "face", english.area)


def untranscribed(takes):
    return [dataclasses.replace(take, words=()) for take in takes]


def test_adapting_english_in_two_steps_lowers_a_new_talkers_errors(data, english):
    takes = untranscribed(takes_of_s1(data, english, 0, 40))
    first = adapt(english, takes[:34])
    model = adapt(first, takes[34:])
    assert model.report.adapted_ticks["video"] > first.report.adapted_ticks["video"]
    assert np.array_equal(model.first_hearing.weights, english.audio.machine.weights)
    tested, errors = read_manifest(data / "grid/dev.csv")[:12], Counter()
    plan = Plan(["both"], [find_noise(str(data / "noise/babble.flac"), [])], [0])
    for name, each in {"before": english, "after": model}.items():
        for number, clip in enumerate(tested):
            for condition, heard in run_clip(each, each.search, plan, (number, clip)).items():
                errors[name, condition.snr] += count_errors(pair_up(clip.words, heard.words))
    assert errors["after", 0] < 0.7 * errors["before", 0]
    assert errors["after", None] <= errors["before", None]
    # Six sentences alone would leave most words unread.
    assert word_error(model, tested, "video") < 0.45


def test_sound_alone_teaches_the_voice_and_leaves_unsaid_phonemes_alone(data, english):
    takes = [dataclasses.replace(t, crops=t.crops[:0]) for t in takes_of_s1(data, english, 0, 3)]
    model = adapt(english, takes)
    assert model.video is None
    assert model.report.adapted_takes == 3
    changes = np.abs(model.audio.machine.weights - english.audio.machine.weights).sum(axis=0)
    unsaid = np.isin(english.units.symbols, ["oy", "zh", "ng", "sh"])
    assert changes[unsaid].max() < 0.3 * np.median(np.sort(changes)[-20:])


def test_talk_that_is_no_command_teaches_nothing(data, english):
    talk = [Clip(path) for path in sorted((data / "other-speech").glob("*.opus"))[:4]]
    with pytest.raises(InputError, match="no command was recognized"):
        adapt(english, load_takes(talk, "face", english.area))


def test_english_finds_the_words_of_english_transcripts_and_of_no_others(data, english):
    def spans_of(takes):
        sounds = [plain(english.front_ends["audio"], Scene.plain(take)) for take in takes]
        return english_spans(english, takes, sounds)

    takes, words = takes_of_s1(data, english, 0, 4), read_manifest(data / "grid/word-times.csv")
    paths = [clip.path for clip in read_manifest(data / "grid/train.csv")[:4]]
    corpus = [word.start for path in paths for word in words if word.path == path]
    found = [(span.start - PADDING) / TICK_RATE for spans in spans_of(takes) for span in spans]
    assert np.median(np.abs(np.subtract(found, corpus))) < 0.08
    arabic = read_manifest(data / "arabic/all.csv")[::100]
    assert spans_of(load_takes(arabic, "face", english.area)) is None
