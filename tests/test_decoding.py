"""Fusion and the decoder, on planted scores."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Likelihoods, Posteriors, tick_time
from lipbus.models.language.grammar import Grammar
from lipbus.models.pipeline import Choices, new_decoder, new_fuser
from lipbus.models.stages.decoder.attention import NOT_WOKEN
from lipbus.models.stages.decoder.cues import worst_run
from lipbus.models.stages.decoder.logistic import Logistic
from lipbus.models.stages.decoder.rejector import UNHEARD_WORD, UNSURE
from lipbus.models.stages.fusion.offset import LagSettings
from lipbus.models.training.train import LAG_EVIDENCE


def plant(model, *parts):
    """Log posteriors for words, each state lasting two ticks, and for numbers of silent ticks."""
    units = [
        unit
        for part in parts
        for unit in (
            [0] * part if isinstance(part, int) else np.repeat(model.units.spellings[part][0], 2)
        )
    ]
    return np.log(np.eye(len(model.units), dtype=np.float32)[units] * 0.98 + 0.0002)


def decode(model, scores, grammar=None, wake=(), **choices):
    """Each verdict, with the tick at which it came out."""
    search = model.search_for(Grammar(grammar or model.grammar), wake=wake)
    decoder = new_decoder(model, search, Choices(**choices))
    made = [
        (n, e)
        for n, row in enumerate(scores)
        for e in decoder.push(Likelihoods(tick_time(n), row, 1, None))
    ]
    made += [(len(scores), event) for event in decoder.flush()]
    return [(tick, event) for tick, event in made if event.type != "partial"]


def finals(verdicts):
    return [event.text for _, event in verdicts if event.type == "final"]


def test_a_sentence_comes_out_promptly_with_its_times_and_slots(model):
    first, second = len(plant(model, 30, "stop")), len(plant(model, 30, "stop", 6, "saw"))
    ((tick, event),) = decode(model, plant(model, 30, "stop", 6, "saw", 60))
    assert (event.type, event.slots) == ("final", {"action": "stop", "machine": "saw"})
    times = [time for word in event.words for time in (word.start, word.end)]
    assert times == pytest.approx((np.array([30, first, first + 6, second]) - 0.5) / 30, abs=0.001)
    assert tick <= second + 2


def test_sentences_with_hardly_a_pause_are_all_found(model):
    scores = plant(model, "stop", "saw", 2, "start", "fan", 3, "stop", "pump")
    assert finals(decode(model, scores)) == ["stop saw", "start fan", "stop pump"]


def test_a_phrase_that_starts_a_longer_one_waits_for_the_rest(model):
    scores = plant(model, 5, "stop", 8, "saw", 30, "stop", 30)
    assert finals(decode(model, scores, "stop\nstop saw")) == ["stop saw", "stop"]


def test_a_repeated_word_is_heard_each_time(model):
    assert finals(decode(model, plant(model, 5, "saw", "saw", "saw", 5), "public <s> = saw+;")) == [
        "saw saw saw"
    ]


@pytest.mark.parametrize("pause", [3, 20, 60])
def test_a_false_start_does_not_spoil_the_next_sentence(model, pause):
    assert finals(decode(model, plant(model, 9, "start", pause, "stop", "fan", 9))) == ["stop fan"]


def test_half_a_sentence_is_rejected_unless_a_choice_is_forced(model):
    scores = plant(model, 9, "pump", 60)
    assert [event.type for _, event in decode(model, scores)] == ["rejected"]
    assert [text.split()[1] for text in finals(decode(model, scores, reject=False))] == ["pump"]


def test_no_word_is_invented_for_a_gap_in_the_signal(model):
    scores = [*plant(model, 9, "stop"), *[None] * 20, *plant(model, 40)]
    lenient = replace(model.decoder.rejector, without_lips=Logistic(bias=9), min_confidence=0)
    search = replace(model.decoder.search, missing_cost=0.1, pause_cost=1)
    model = replace(model, decoder=replace(model.decoder, rejector=lenient, search=search))
    ((_, event),) = decode(model, scores)
    assert (event.type, event.reason) == ("rejected", UNHEARD_WORD)


def test_a_doubtful_command_is_rejected_below_the_least_confidence(model):
    def of_length(word):
        rows = plant(model, word)
        return rows[np.linspace(0, len(rows) - 1, 20).astype(int)]

    either = np.logaddexp(of_length("fan"), of_length("pump")) - np.log(2)
    scores = np.vstack([plant(model, 9, "stop"), either, plant(model, 40)])
    ((_, doubtful),) = decode(model, scores)
    ((_, refused),) = decode(model, scores, min_confidence=doubtful.confidence + 0.001)
    assert (doubtful.type, refused.type, refused.reason) == ("final", "rejected", UNSURE)
    assert 0.05 < doubtful.confidence == refused.confidence


@pytest.mark.parametrize(("pause", "heard"), [(0.3, ["stop", "saw"]), (1.0, ["stop saw"])])
def test_the_pause_says_how_long_a_silence_ends_a_sentence(model, pause, heard):
    scores = plant(model, 9, "stop", 20, "saw", 60)
    verdicts = decode(model, scores, "stop\nstop saw\nsaw", pause=pause)
    assert finals(verdicts) == heard
    assert verdicts[-1][0] == len(scores) - 60 + pause * 30 - 1


@pytest.mark.parametrize(
    ("parts", "heard"),
    [
        (["stop", "saw"], []),
        (["drill", "stop", "saw"], ["stop saw"]),
        (["drill", 90, "stop", "saw"], ["stop saw"]),
        (["drill", 200, "stop", "saw"], []),
        (["stop", "saw", 30, "drill"], []),
    ],
)
def test_with_a_wake_phrase_a_command_counts_only_soon_after_it(model, parts, heard):
    verdicts = decode(model, plant(model, 9, *parts, 40), "stop (saw) {what}", wake=["drill"])
    ((_, event),) = verdicts
    assert finals(verdicts) == heard
    assert (event.slots, event.reason) == (({"what": "saw"}, "") if heard else ({}, NOT_WOKEN))


def test_nothing_comes_out_of_what_is_said_while_muted(model):
    decoder, one = new_decoder(model, model.search), len(plant(model, 30, "stop", "saw"))
    scores = plant(model, 30, "stop", "saw", 30, "stop", "fan", 30, "stop", "pump", 30)
    decoder.mute(True, one / 30)
    decoder.mute(False, (2 * one + 20) / 30)
    events = [
        e
        for n, row in enumerate(scores)
        for e in decoder.push(Likelihoods(tick_time(n), row, 1, None))
    ]
    assert [event.text for event in events if event.type == "final"] == ["stop saw", "stop pump"]
    assert not any("fan" in event.text for event in events)


def test_the_wildcard_skips_free_speech_and_needs_some(model):
    grammar = "[note]\nstop <WILDCARD> saw"
    ((_, event),) = decode(model, plant(model, 9, "stop", "fan", 5, "drill", "saw", 40), grammar)
    assert (event.type, event.text, event.intent) == ("final", "stop saw", "note")


def test_a_word_that_the_model_does_not_know_is_named(model):
    with pytest.raises(InputError, match="does not know: lathe"):
        model.search_for(Grammar("stop lathe"))


@pytest.mark.parametrize("parts", [[50], ["saw"], ["stop", "saw", 9], ["start"]])
def test_memory_is_bounded_on_an_endless_stream(model, parts):
    decoder, scores, peaks = new_decoder(model, model.search), plant(model, *parts), []
    tracemalloc.start()
    for tick in range(6000):
        decoder.push(Likelihoods(tick_time(tick), scores[tick % len(scores)], 1, None))
        if tick % 2000 == 1999:
            peaks.append(tracemalloc.get_traced_memory()[1])
    tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[0] + 20_000


def fuse(model, sound, lips, weight=0.5, patience=None):
    fuser = new_fuser(model, weight, patience)
    streams = [
        [Posteriors(tick_time(n), m, row, 0.5, 0.5) for n, row in enumerate(rows)]
        for m, rows in (("audio", sound), ("video", lips))
    ]
    return [made for stream in streams for tick in stream for made in fuser.push(tick)], fuser


def test_fusion_is_the_weighted_product_over_the_priors(model):
    sound, lips = plant(model, "saw"), plant(model, "start")
    made, _ = fuse(model, [*sound[:2], None], [lips[0], None, None], 0.7)
    product = np.exp(sound[0]) ** 0.7 * np.exp(lips[0]) ** 0.3 / np.exp(model.units.log_priors)
    np.testing.assert_allclose(np.exp(made[0].scores), product, rtol=1e-4)
    assert [tick.audio_weight for tick in made[:2]] == [0.7, 1.0]
    assert made[2].scores is None


def test_a_tick_that_one_stream_lost_is_fused_from_the_other(model):
    rows, fuser = plant(model, "saw"), new_fuser(model, 0.5, 8)
    kept = {"audio": [0, 1, 5, 6], "video": range(7)}
    ticks = [Posteriors(tick_time(n), m, rows[n], 0.5, 0.5) for m in kept for n in kept[m]]
    made = [each for tick in ticks for each in fuser.push(tick)]
    assert [tick.audio_weight for tick in made] == [0.5, 0.5, 0, 0, 0, 0.5, 0.5]


def test_live_fusion_goes_on_when_one_stream_stalls(model):
    assert not fuse(model, plant(model, 50), [])[0]
    assert len(fuse(model, plant(model, 50), [], patience=8)[0]) == 42


@pytest.mark.parametrize("lag", [-9, -4, 0, 5, 9])
def test_a_constant_offset_is_found_and_undone(model, lag):
    sentences = ["start", "fan", 20, "stop", "drill", 20]
    sound, lips = plant(model, 20, *sentences), plant(model, 20 + lag, *sentences)
    made, fuser = fuse(model, sound, lips)
    fused = np.array([tick.scores for tick in made + fuser.flush()][60 : len(sound)])
    np.testing.assert_allclose(fused + model.units.log_priors, sound[60:], atol=1e-4)


def test_another_talker_who_says_one_short_word_a_moment_later_is_no_offset(model):
    model = replace(model, fusion=replace(model.fusion, lag=LagSettings(evidence=LAG_EVIDENCE)))
    lips = plant(model, 10, "start", "fan", 30)
    sound = plant(model, len(lips))
    sound[19:22] = lips[10:13]
    fused = np.array([tick.scores for tick in fuse(model, sound, lips)[0]])
    np.testing.assert_allclose(fused + model.units.log_priors, (sound + lips) / 2, atol=1e-4)


@given(st.lists(st.floats(-9, 9), max_size=12))
def test_the_worst_run_is_the_worst_of_all_runs(scores):
    sums = [sum(scores[start:stop]) for stop in range(len(scores) + 1) for start in range(stop + 1)]
    assert worst_run(scores) ** 2 == pytest.approx(-min(sums), abs=1e-9)
