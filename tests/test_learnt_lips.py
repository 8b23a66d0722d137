"""Lips that `english` learnt from a few words must not spoil what its hearing gets right."""

import numpy as np
import pytest
from msgspec.structs import replace

from lipbus.clips.manifest import read_manifest
from lipbus.evaluation.noises import find_noise
from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import MODALITIES, Sound, tick_time
from lipbus.models.frontends.timeline.grid import drain
from lipbus.models.language.grammar import Grammar
from lipbus.models.model_file import load_model
from lipbus.models.pipeline import Choices, Pipeline, new_extractor
from lipbus.models.training.data.takes import waveform


@pytest.fixture(scope="module")
def model(data):
    return replace(load_model("digits"), grammar=Grammar.read(data / "grid/grid.jsgf").source)


def described(model, clip, change=lambda samples: samples):
    (sounds, frames), extractor = clip.open(), new_extractor(model, MODALITIES, 10**10)
    sound = Sound(0, change(waveform(sounds)), 16000)
    with one_thread():
        return list(drain([sound], frames, extractor.lagging, extractor.push, extractor.end))


@pytest.fixture(scope="module")
def clips(data):
    return read_manifest(data / "grid/dev.csv")[:16]


@pytest.fixture(scope="module")
def sentences(model, clips):
    return [described(model, clip) for clip in clips]


def commands(model, ticks, streams=MODALITIES, **choices):
    pipeline = Pipeline(model, streams, choices=Choices(**choices))
    with one_thread():
        return [e.text for e in pipeline.classify(ticks) + pipeline.flush() if e.type == "final"]


def with_lips_late(ticks, late):
    seen = (ticks[n] for n in (np.arange(len(ticks)) - late).clip(0, len(ticks) - 1))
    return [a._replace(lips=b.lips, motion=b.motion) for a, b in zip(ticks, seen, strict=True)]


def test_in_quiet_they_change_next_to_no_word_of_other_sentences(model, sentences):
    same = [commands(model, each) == commands(model, each, ["audio"]) for each in sentences]
    assert sum(same) >= len(sentences) - 1


@pytest.mark.parametrize("late", [-4, 4])
def test_a_picture_out_of_step_does_not_make_the_sound_seem_other_words(model, sentences, late):
    in_step, shifted = (
        sum(bool(commands(model, with_lips_late(each, by), weight=0.65)) for each in sentences)
        for by in (0, late)
    )
    assert in_step >= 10
    assert shifted >= in_step - 2


def test_lips_with_no_weight_do_not_vouch_for_a_vague_sound(model, clips, data):
    babble = find_noise(str(data / "noise/babble.flac"), [])
    idle = replace(model, fusion=replace(model.fusion, gate=replace(model.fusion.gate, earned=0)))
    noisy = [described(model, c, lambda samples: babble.added_to(samples, 0, 0)) for c in clips[:8]]
    seen, unseen = (
        sum(bool(commands(idle, each, streams)) for each in noisy)
        for streams in (MODALITIES, ["audio"])
    )
    assert seen <= unseen + 1 < len(noisy)


def test_a_command_after_a_silence_gives_no_rejection_as_well(model, sentences):
    """Searching it again by the sound alone passes through that silence a second time."""
    kinds = []
    for ticks in sentences:
        lead = [tick._replace(time_ns=tick_time(n - 20)) for n, tick in enumerate([ticks[8]] * 20)]
        pipeline = Pipeline(model)
        with one_thread():
            events = pipeline.classify(lead + ticks) + pipeline.flush()
        kinds.append([event.type for event in events if event.type != "partial"])
    with_a_final = [each for each in kinds if "final" in each]
    assert len(with_a_final) >= 10
    assert with_a_final == [["final"]] * len(with_a_final)
