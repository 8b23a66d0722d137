import numpy as np
import pytest
import python_speech_features
from hypothesis import given, settings
from hypothesis import strategies as st

from lipbus.clips.manifest import Clip
from lipbus.models.base.ticks import MODALITIES, Frame, Sound, tick_time
from lipbus.models.frontends.edges_and_flow import EdgesAndFlow
from lipbus.models.frontends.front_end import LipSettings, SoundSettings
from lipbus.models.frontends.mfccs import Mfccs
from lipbus.models.frontends.timeline.grid import Grid, drain
from lipbus.models.frontends.timeline.mouth_track import AREAS
from lipbus.models.training.data.takes import waveform

MFCCS = Mfccs.new(SoundSettings())
WINDOW, SECOND = 200, 10**9


def new_grid(patience=SECOND):
    return Grid("mouth", AREAS["mouth"], WINDOW, MODALITIES, patience)


def moments(sounds, frames):
    grid = new_grid()
    return list(drain(sounds, frames, grid.lagging, grid.push, grid.end))


def clock_sound(rate, seconds, size, start=0.0, drift=0.0):
    """Each sample's value is the time at which it was captured, plus one."""
    times = start + np.arange(int(rate * seconds)) / rate * (1 + drift)
    values = (times + 1).astype(np.float32)
    return [
        Sound(round(times[at] * 1e9), values[at : at + size], rate)
        for at in range(0, len(times), size)
    ]


def clock_frames(times):
    return [
        Frame(round(time * 1e9), np.full((8, 8), round(time * 100), np.uint8)) for time in times
    ]


@settings(max_examples=40)
@given(
    st.sampled_from([8000, 11025, 16000, 44100, 96000]),
    st.integers(50, 5000),
    st.floats(0, 0.5),
    st.lists(st.floats(1 / 60, 1 / 14), min_size=30, max_size=30),
)
def test_each_tick_holds_the_sound_and_picture_of_its_own_time(rate, size, start, gaps):
    times = np.cumsum(gaps)
    made = moments(clock_sound(rate, 2, size, start), clock_frames(times))
    first = round(made[0].time_ns * 30 / 1e9)
    assert [each.time_ns for each in made] == [tick_time(first + n) for n in range(len(made))]
    for time_ns, window, crop, _ in made:
        time = time_ns / 1e9
        if start + 0.05 < time < start + 1.95:
            assert window.mean() - 1 == pytest.approx(time, abs=0.002)
        if time < start - 0.01:
            assert window is None
        if times[0] <= time <= times[-2]:
            assert crop.mean() / 100 == pytest.approx(time, abs=0.006)
        if time > times[-1] + 0.05:
            assert crop is None


@settings(max_examples=25)
@given(st.sampled_from([8000, 16000, 44100]), st.integers(1, 3000), st.randoms())
def test_chunk_size_and_order_of_arrival_change_nothing(rate, size, random):
    frames = clock_frames(np.arange(0, 0.6, 0.04))
    expected = moments(clock_sound(rate, 0.6, 10**6), frames)
    queues, grid, made = [clock_sound(rate, 0.6, size), list(frames)], new_grid(), []
    while queues := [queue for queue in queues if queue]:
        made += grid.push(random.choice(queues).pop(0))
    np.testing.assert_equal(made + grid.end("video") + grid.end("audio"), expected)


@pytest.mark.parametrize("drift", [-0.002, 0.002])
def test_a_drifting_sound_clock_does_not_shift_the_ticks(drift):
    for time_ns, window, *_ in moments(clock_sound(48000, 30, 960, drift=drift), [])[2:-3]:
        assert window.mean() - 1 == pytest.approx(time_ns / 1e9, abs=0.005)


def test_lost_sound_is_a_gap_and_a_long_gap_costs_nothing():
    late = [
        each._replace(time_ns=each.time_ns + 10**6 * SECOND) for each in clock_sound(16000, 1, 320)
    ]
    made = moments(clock_sound(16000, 1, 320) + late, [])
    assert len(made) < 130
    assert made[45].window is None
    assert made[-10].window.mean() - 1 == pytest.approx(made[-10].time_ns / 1e9 - 10**6, abs=0.001)


def test_a_stalled_stream_is_left_behind_and_taken_back():
    grid, sounds = new_grid(SECOND // 4), clock_sound(16000, 2, 320)
    grid.push(clock_frames([0])[0])
    made = [moment for each in sounds[:50] for moment in grid.push(each)]
    assert made[-1].time_ns > 0.95 * SECOND
    pieces = sorted(
        sounds[50:] + clock_frames(np.arange(1, 2, 0.04)), key=lambda each: each.time_ns
    )
    made = [moment for piece in pieces for moment in grid.push(piece)]
    assert [moment.crop is not None for moment in made[-27:]] == [True] * 27


def test_mfccs_agree_with_another_library(data):
    samples, size = (
        waveform(Clip(data / "grid/original/bgan7a.mpg").open()[0]),
        MFCCS.window,
    )
    windows = np.lib.stride_tricks.sliding_window_view(samples, size)[::533]
    expected = python_speech_features.mfcc(
        samples, 16000, size / 16000, 533 / 16000, 13, 26, 2048, 50, 7800, 0, 0, False, np.hamming
    )[: len(windows), 1:]
    # That library rounds the filters' corners to whole bins, which accounts for the tolerance.
    assert np.abs(MFCCS.describe(windows) - expected).mean() < 0.03 * np.abs(expected).mean()


def test_lip_features_ignore_a_mirror_and_the_exposure():
    crops = np.random.default_rng(0).uniform(0, 120, (5, 48, 48)).astype(np.float32)
    lips, present = EdgesAndFlow.new(LipSettings()), np.ones(5, bool)
    features = lips.describe_clip(crops, present).features
    for changed in (crops[:, :, ::-1], crops * 2 + 10):
        np.testing.assert_allclose(
            lips.describe_clip(changed, present).features, features, atol=0.03
        )
