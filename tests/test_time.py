"""Timestamps that jump, in the grid and in a stream. tests/test_media.py has them in files."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TALKER_MODEL

import lipbus
from lipbus.models.base.ticks import MODALITIES, Frame, Sound
from lipbus.models.frontends.timeline.clock import Clock
from lipbus.models.frontends.timeline.grid import Grid
from lipbus.models.frontends.timeline.mouth_track import AREAS

HOUR, UNIX = 3600, 1.8e9
STEP, MS = 0.04, 10**6


def moments(sound_stamp, picture_stamp, seconds=6, lost=lambda time: False):
    """Each piece holds the true time of its capture, plus one, whatever it is stamped with."""
    grid, made = Grid("mouth", AREAS["mouth"], 200, MODALITIES, 2 * 10**9), []
    for time in np.arange(0, seconds, STEP):
        samples = (1 + time + np.arange(640) / 16000).astype(np.float32)
        made += grid.push(Sound(round(sound_stamp(time) * 1e9), samples, 16000))
        pixels = np.full((8, 8), round((1 + time) / STEP), np.uint8)
        made += [] if lost(time) else grid.push(Frame(round(picture_stamp(time) * 1e9), pixels))
    return made + grid.end("audio") + grid.end("video")


def steady(time):
    return time


def step(size, at=2.01):
    return lambda time: time + size * (time > at)


def stray(size, count=1):
    return lambda time: time + size * (2.01 < time < 2.01 + count * STEP)


CLOCKS = {
    "a picture an hour ahead": (steady, stray(HOUR), 0),
    "a picture a second ahead": (steady, stray(1), 0),
    "three pictures an hour behind": (steady, stray(-HOUR, 3), 0),
    "a block an hour ahead": (stray(HOUR), steady, 0),
    "both step back": (step(-HOUR), step(-HOUR), 0),
    "both restart": (step(-2), step(-2), 0),
    "both step forward": (step(HOUR), step(HOUR), HOUR),
    "the sound steps back": (step(-5), steady, 0),
    "the pictures step back": (steady, step(-HOUR), 0),
    "the sound steps forward": (step(HOUR), steady, HOUR),
    "the pictures step forward": (steady, step(10), 10),
    "a second of pictures an hour ahead": (steady, stray(HOUR, 25), HOUR),
    "the first picture an hour ahead": (steady, lambda time: time or HOUR, HOUR),
    "pictures on another clock": (steady, lambda time: time + UNIX, UNIX),
    "sound on another clock": (lambda time: time + UNIX, steady, UNIX),
}


@pytest.mark.parametrize("name", CLOCKS)
def test_the_streams_are_in_step_again_soon_after_a_jump(name):
    sound_stamp, picture_stamp, ahead = CLOCKS[name]
    made = moments(sound_stamp, picture_stamp)
    assert all(before.time_ns < after.time_ns for before, after in pairwise(made))
    assert made[-1].time_ns / 1e9 - ahead == pytest.approx(6, abs=0.1)
    for time_ns, window, crop, _ in made[-60:-5]:
        assert window.mean() - 1 == pytest.approx(time_ns / 1e9 - ahead, abs=0.02)
        assert crop.mean() * STEP == pytest.approx(window.mean(), abs=0.02)
    if not ahead:
        assert sum(each.window is not None for each in made) >= 179


def test_a_camera_that_was_away_is_not_taken_for_another_clock():
    made = moments(steady, steady, seconds=8, lost=lambda time: 1 < time < 5)
    assert made[-1].time_ns / 1e9 == pytest.approx(8, abs=0.05)
    assert made[-10].crop.mean() * STEP == pytest.approx(made[-10].window.mean(), abs=0.002)


def test_pictures_that_only_arrive_late_are_never_moved_onto_later_sound():
    clock = Clock()
    for time in range(0, 20_000, 40):
        if not 6000 < time < 9000:
            clock.push("sound", time * MS, 40 * MS, None)
        if time >= 3000:
            stamp_ns = (time - 3000) * MS
            assert clock.push("pictures", stamp_ns, 40 * MS, None) == [(stamp_ns, None)]


@pytest.mark.parametrize(("size", "hop"), [(1600, 320), (32000, 16000)])
def test_blocks_that_overlap_give_each_sample_once(size, hop):
    samples = np.random.default_rng(0).normal(size=64000).astype(np.float32)

    def windows(blocks):
        grid = Grid("mouth", AREAS["mouth"], 200, ["audio"], 0)
        return [each for block in blocks for each in grid.push(block)] + grid.end("audio")

    whole = Sound(0, samples, 16000)
    overlapping = [whole.part(at, at + size) for at in range(0, len(samples) - size + 1, hop)]
    np.testing.assert_equal(windows(overlapping), windows([whole]))


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.booleans(),
            st.sampled_from([0, 0.15, -0.15, 1, -1, 5, -5, HOUR, -HOUR]),
            st.integers(1, 20),
        ),
        max_size=12,
    )
)
def test_whatever_the_stamps_ticks_go_forward_and_the_grid_recovers(runs):
    grid, made, now = Grid("mouth", AREAS["mouth"], 200, MODALITIES, 4 * 10**9), [], [0, 0]
    for is_sound, jump, count in [*runs, (True, 0, 150)]:
        now[is_sound] += jump
        for _ in range(count):
            made += grid.push(Sound(round(now[1] * 1e9), np.ones(640, np.float32), 16000))
            made += grid.push(Frame(round(now[0] * 1e9), np.ones((8, 8), np.uint8)))
            now = [time + STEP for time in now]
    assert all(before.time_ns < after.time_ns for before, after in pairwise(made))
    assert any(each.window is not None and each.crop is not None for each in made[-30:])


@pytest.mark.parametrize("first", ["sound", "picture"])
@pytest.mark.parametrize("clock", [UNIX, 50])
def test_untimed_sound_takes_the_pictures_clock(spoken, first, clock):
    _, samples, frames = spoken[0]

    def final(clock):
        stream, heard = lipbus.load(TALKER_MODEL).stream(), []
        for number, frame in enumerate(frames):
            block = samples[number * 640 : (number + 1) * 640]
            heard += stream.feed_sound(block, 16000) if first == "sound" else []
            heard += stream.feed_picture(frame.pixels, clock + frame.time_ns / 1e9)
            heard += stream.feed_sound(block, 16000) if first == "picture" else []
        (event,) = [event for event in heard + stream.finish() if event.type != "partial"]
        return event

    event, expected = final(clock), final(0)
    assert (event.type, event.text) == ("final", "start fan")
    assert event.audio_weight == pytest.approx(expected.audio_weight, abs=0.02)
    assert event.words[1].start - clock == pytest.approx(expected.words[1].start, abs=0.002)
