"""Whose lips are read, which voices are refused, and when the tracker rests, on real recordings."""

import itertools
from functools import cache

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from lipbus.clips.manifest import read_manifest
from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import MODALITIES, Frame, Sound
from lipbus.models.frontends.face import networks
from lipbus.models.frontends.face.crowd import Crowd, CrowdSettings
from lipbus.models.frontends.face.key import Key, KeySettings
from lipbus.models.frontends.face.pose import Pose, cut
from lipbus.models.frontends.face.tracker import Cutting
from lipbus.models.frontends.timeline.grid import Grid, drain
from lipbus.models.frontends.timeline.mouth_track import AREAS
from lipbus.models.model_file import load_model
from lipbus.models.pipeline import Pipeline
from lipbus.models.stages.decoder.rejector import CONFLICT, OTHER_SPEAKER
from lipbus.models.training.data.takes import make_take, waveform

FRAME_NS = 40_000_000
CROWD, CUTTING = CrowdSettings(), Cutting(0.3j, 1.4, 48)


@pytest.fixture(autouse=True)
def _on_one_thread():
    with one_thread():
        yield


@pytest.fixture(scope="module")
def model():
    return load_model("grid")


@pytest.fixture(scope="module")
def said(data):
    """The words, three seconds of samples and 75 pictures of a manifest's clip."""

    @cache
    def read(name, number):
        clip = read_manifest(data / "grid" / f"{name}.csv")[number]
        sounds, frames = clip.open()
        pictures = [frame.pixels for frame in frames]
        samples = np.pad(waveform(sounds), (0, 16000))[:48000]
        return " ".join(clip.words), samples, [*pictures, pictures[-1]][:75]

    return read


@pytest.fixture
def runs(monkeypatch):
    """The names of the networks that have been run."""
    names, run = [], networks._run
    monkeypatch.setattr(
        networks, "_run", lambda name, *rest: names.append(name) or run(name, *rest)
    )
    return names


def resting(pictures):
    return ([*pictures[-8:], *pictures[-2:-8:-1]] * 6)[:75]


def beside(pictures, nearer):
    enlarged = (cv2.resize(each, None, fx=1.3, fy=1.3)[-288:, 50:410] for each in nearer)
    return [np.hstack(pair) for pair in zip(enlarged, pictures, strict=True)]


def frames_of(pictures):
    return [Frame(number * FRAME_NS, each) for number, each in enumerate(pictures)]


def outcomes(model, samples, pictures):
    """Each final's text, and each rejection's reason."""
    events = Pipeline(model).run([Sound(0, samples, 16000)], frames_of(pictures))
    return [each.reason or each.text for each in events if each.type != "partial"]


def new_grid():
    return Grid("face", AREAS["lower-face"], 800, MODALITIES, 10**10)


def noisy(pictures):
    grain = np.random.default_rng(0).normal(0, 2, (5, *pictures[0].shape))
    return [
        (picture + each).clip(0, 255).astype(np.uint8)
        for picture, each in zip(pictures, itertools.cycle(grain))
    ]


def test_two_faces_that_take_turns_are_read_in_turn(model, said):
    (one, sound, far), (other, answer, near) = said("dev", 0), said("others", 30)
    pictures = beside(far, resting(near)) + beside(resting(far), near) + beside(far, resting(near))
    assert outcomes(model, np.concatenate((sound, answer, sound)), pictures) == [one, other, one]


def test_a_mouthed_command_is_read_beside_a_nearer_silent_face(model, said):
    far, near = said("dev", 0)[2], said("others", 30)[2]
    hush = np.random.default_rng(0).normal(0, 1e-3, 48000).astype(np.float32)
    (alone,) = outcomes(model, hush, far)
    (found,) = outcomes(model, hush, beside(far, resting(near)))
    assert sum(map(str.__eq__, found.split(), alone.split())) >= 5


@pytest.mark.parametrize("speaker", [0, 1])
def test_of_two_moving_mouths_the_sound_picks_its_own(said, speaker):
    near, far = said("dev", 1), said("dev", 2)
    grid, sound = new_grid(), Sound(0, (near, far)[speaker][1], 16000)
    frames = frames_of(beside(far[2], near[2]))
    moments = list(drain([sound], frames, grid.lagging, grid.push, grid.end))
    assert {each.face for each in moments[45:60]} == {speaker}


def test_the_choice_of_face_does_not_depend_on_how_the_streams_arrive(said):
    _, samples, far = said("dev", 0)
    whole, frames = Sound(0, samples, 16000), frames_of(beside(far, resting(said("dev", 1)[2])))
    pieces = [whole.part(start, start + 123) for start in range(0, 48000, 123)]
    made = []
    for order in ([whole, *frames], [*frames, *pieces]):
        grid = new_grid()
        moments = [moment for piece in order for moment in grid.push(piece)]
        made.append(moments + grid.end("audio") + grid.end("video"))
    np.testing.assert_equal(*made)
    assert {each.face for each in made[0]} == {0, 1}


def test_a_take_holds_only_its_speakers_mouth(said):
    _, samples, far = said("dev", 2)
    own, together = (
        make_take([Sound(0, samples, 16000)], frames_of(each), "face", AREAS["lower-face"])
        for each in (far, beside(far, said("dev", 1)[2]))
    )
    assert together.seen[40:].all()
    for tick in np.flatnonzero(together.seen):
        assert np.corrcoef(own.crops[tick].ravel(), together.crops[tick].ravel())[0, 1] > 0.93


def test_lips_that_mouth_another_sentence_give_no_wrong_command(model, said):
    found = []
    for number in range(5):
        words, samples, _ = said("dev", number)
        found += set(outcomes(model, samples, said("dev", number + 1)[2])) - {words}
    assert found.count(CONFLICT) >= 3
    assert not [each for each in found if each.split()[0] in ("bin", "lay", "place", "set")]


def test_a_picture_that_slips_out_of_step_within_a_sentence_is_no_conflict(model, said):
    """The offset that fusion finds is one for the whole stream, so it cannot follow this."""
    right = 0
    for number in range(12):
        words, samples, pictures = said("train", number)
        slipped = [*pictures[4:38], *pictures[37:38] * 8, *pictures[38:71]]
        right += outcomes(model, samples, slipped) == [words]
    assert right >= 10


def test_a_voice_is_refused_over_lips_that_move_but_do_not_speak(model, said):
    rejector = replace(model.decoder.rejector, still_motion=0)
    model, found = replace(model, decoder=replace(model.decoder, rejector=rejector)), []
    for number in (0, 6, 48):
        words, samples, pictures = said("others", number)
        found += outcomes(model, samples, resting(pictures))
        assert words not in found
    assert OTHER_SPEAKER in found


@pytest.mark.parametrize("has_face", [True, False])
def test_no_network_runs_while_nothing_moves(said, runs, has_face):
    picture = said("dev", 0)[2][0]
    crowd, crops = Crowd(CROWD, CUTTING), []
    for time_ns, pixels in frames_of(noisy([picture if has_face else picture[:, -80:]] * 120)):
        if time_ns == 2 * 10**9:
            runs.clear()
        crops.append(crowd.crops(pixels, time_ns))
    assert not runs
    assert len(crops[-1]) == has_face
    assert crops[-1].get(0) is crops[50].get(0)


def test_a_sleeping_tracker_wakes_for_speech(said):
    pictures, crowd, awake = said("dev", 0)[2], Crowd(CROWD, CUTTING), Crowd(CROWD, CUTTING)
    slept = [crowd.crops(each, time)[0] for time, each in frames_of(pictures[:1] * 50 + pictures)]
    assert slept[40] is slept[49]
    for crop, (time, picture) in zip(slept[50:], frames_of(pictures), strict=True):
        assert np.corrcoef(crop.ravel(), awake.crops(picture, time)[0].ravel())[0, 1] > 0.95


def test_a_small_face_that_enters_a_large_picture_is_found_at_once(said):
    near, far = said("dev", 0)[2], said("others", 30)[2]
    room, crowd, counts = np.full((720, 1280), 110, np.uint8), Crowd(CROWD, CUTTING), []
    room[:576, :720] = cv2.resize(near[0], None, fx=2, fy=2)
    for number in range(225):
        if number >= 200:
            room[500:673, 1040:1256] = cv2.resize(far[number - 200], (216, 173))
        counts.append(len(crowd.crops(room, number * FRAME_NS)))
    assert counts[199] == 1
    assert counts[212] == 2


def test_portraits_do_not_keep_a_newcomer_out(said):
    portrait, person = said("dev", 0)[2][0][:, 40:280], said("others", 30)[2]
    crowd, wall = Crowd(CROWD, CUTTING), np.full((576, 720), 110, np.uint8)
    wall[:, :480] = np.tile(portrait, (2, 2))
    for number in range(150):
        if number == 124:
            before = set(crowd.crops(wall, number * FRAME_NS))
            continue
        if number > 124:
            wall[:288, 480:] = person[number - 110][:, 60:300]
        after = set(crowd.crops(wall, number * FRAME_NS))
    assert len(before) == len(after) == CROWD.most_faces
    assert after - before


@pytest.mark.parametrize("shift", [0.3 - 0.6j, 3 + 2j, -16 + 9j])
def test_the_key_measures_a_known_motion(said, shift):
    picture, pose, turn = said("dev", 0)[2][0], Pose(152 + 194j, 68 + 0j), 1.02 * np.exp(0.03j)
    offset = pose.origin * (1 - turn) + shift
    matrix = np.array([[turn.real, -turn.imag, offset.real], [turn.imag, turn.real, offset.imag]])
    moved = (cv2.warpAffine(picture, matrix, (360, 288)) * 0.7 + 20).astype(np.uint8)
    found, misfit = Key(KeySettings(), picture, pose).follow(moved, pose)
    assert found.distance(Pose(pose.origin + shift, pose.axis * turn)) < 0.005
    assert misfit < 0.01


@pytest.mark.parametrize("unit", [30, 100, 150, 333])
def test_a_patch_is_cut_at_its_place_from_a_face_of_any_size(unit):
    pose, places = Pose(300.3 + 280.6j, unit * np.exp(0.4j)), (np.arange(48) - 23.5) * 1.2 / 48

    def shade(pixel):
        return 128 + 60 * np.sin(pixel.real / unit * 3) + 60 * np.cos(pixel.imag / unit * 4)

    picture = shade(np.arange(601) + 1j * np.arange(621)[:, None]).round().astype(np.uint8)
    expected = shade(pose.pixel(0.1j + places + 1j * places[:, None]))
    assert np.abs(cut(picture, pose, 0.1j, 1.2, 48) - expected).max() < 2
    assert cut(picture, Pose(-5000 + 9000j, pose.axis), 0, 1.2, 48).shape == (48, 48)


@pytest.mark.parametrize("size", [2, 3, 32])
def test_lip_features_are_the_same_in_any_batch_and_through_a_sleep(model, size):
    shapes = np.random.default_rng(0).uniform(0, 255, (20, 48, 48)).astype(np.float32)
    crops, present = shapes.repeat([1] * 6 + [30, 1, 20] + [1] * 11, axis=0), np.ones(68, bool)
    made = []
    for step in (1, size):
        describe = model.front_ends["video"].describer()
        blocks = [describe(crops[at:][:step], present[at:][:step]) for at in range(0, 68, step)]
        made.append([np.concatenate(parts) for parts in zip(*blocks, strict=True)])
    np.testing.assert_equal(*made)
