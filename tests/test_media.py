"""Awkward files and pipes. They hold the synthetic talker, and FFmpeg's own program makes them."""

import os
import signal
import subprocess
import wave

import av
import numpy as np
import pytest
from support import TALKER_MODEL, Running, events, ffmpeg, finals, texts
from support import lipbus as command

import lipbus
from lipbus.nodes.camera import Camera
from lipbus.nodes.media.files import Media
from lipbus.nodes.media.frames import Mixer, mix_down

MODEL = ["-m", TALKER_MODEL]
TS = ["-c:v", "copy", "-c:a", "aac", "-f", "mpegts"]


@pytest.fixture(scope="module")
def recognizer():
    return lipbus.load(TALKER_MODEL)


def verdicts(recognizer, path):
    heard = [event for event in recognizer.events(path) if event.type != "partial"]
    return [event.text if event.type == "final" else None for event in heard]


def end_to_end(paths, target, options=lambda number: []):
    parts = [target.with_name(f"{number}.ts") for number in range(len(paths))]
    for number, (path, part) in enumerate(zip(paths, parts, strict=True)):
        ffmpeg("-i", path, *TS, *options(number), part)
    target.write_bytes(b"".join(part.read_bytes() for part in parts))
    return target


def joined(paths, target, *options):
    listing = target.with_name("list.txt")
    listing.write_text("".join(f"file '{path}'\n" for path in paths))
    ffmpeg("-f", "concat", "-safe", 0, "-i", listing, *options, target)
    return target


def offsets(path):
    """How far each command's words by the lips are from its words by the sound, in seconds."""
    seen, heard = (
        lipbus.load(TALKER_MODEL, modality=each).recognize(path) for each in ("video", "audio")
    )
    return [a.words[1].start - b.words[1].start for a, b in zip(seen, heard, strict=True)]


JOINTS = {
    "restart": lambda number: [],
    "restart from a late clock": lambda number: ["-output_ts_offset", 5000 * (number == 0)],
    "jump": lambda number: ["-output_ts_offset", 7200 * number],
    "short sound": lambda number: ["-af", "areverse,atrim=0.25,areverse,asetpts=PTS-STARTPTS"],
    "other PIDs": lambda number: ["-mpegts_start_pid", 256 + 16 * number],
}


@pytest.mark.parametrize("name", JOINTS)
def test_clips_end_to_end_keep_sound_and_pictures_together(recognizer, paths, said, tmp_path, name):
    path = end_to_end(paths[:5], tmp_path / "all.ts", JOINTS[name])
    assert verdicts(recognizer, path) == said[:5]
    assert np.abs(offsets(path)).max() < 0.11


def test_a_graph_and_a_pipe_time_a_restart_as_transcribe_does(paths, tmp_path):
    path = end_to_end(paths[:3], tmp_path / "all.ts")
    expected = events("transcribe", path, *MODEL)
    assert events("replay", path, *MODEL, "--speed", 0) == expected
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        piped = events("transcribe", "-", *MODEL, stdin=cat.stdout)
    assert piped == [event | {"source": "-"} for event in expected]


@pytest.mark.parametrize("before", [1, 6])
def test_a_change_of_programme_is_reported(recognizer, paths, said, tmp_path, before):
    other = ["-mpegts_service_id", 7, "-mpegts_pmt_start_pid", 4000, "-mpegts_start_pid", 900]
    path = end_to_end(paths[: before + 1], tmp_path / "all.ts", lambda n: other * (n == before))
    heard = []
    with pytest.raises(lipbus.InputError, match="another programme"):
        heard.extend(event.text for event in recognizer.events(path) if event.type == "final")
    assert heard[:before] == said[:before]


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_file_cut_short_gives_what_it_holds_and_then_an_error(paths, said, tmp_path, name):
    path = joined(paths[:6], tmp_path / name, "-c:v", "copy", "-movflags", "faststart")
    os.truncate(path, path.stat().st_size // 2)
    done = command("transcribe", path, *MODEL, status=1)
    assert said[1] in done.stdout
    assert "cannot read all of" in done.stderr
    read, played = [], []
    for frames, source in (read, Media(path).pictures()), (played, Camera().from_file(Media(path))):
        with pytest.raises(lipbus.InputError, match="cannot read all of"):
            frames.extend(source)
    assert [time_ns for time_ns, _ in played] == [frame.time_ns for frame in read]


@pytest.mark.parametrize("codec", [["mjpeg"], ["mpeg4", "-bf", 2], ["libx264"]])
def test_an_avi_with_dropped_pictures_does_not_drift(paths, tmp_path, codec):
    dropping = ["-vf", "select='mod(n+1,10)'", "-fps_mode", "vfr", "-c:a", "pcm_s16le", "-c:v"]
    avi, mkv = (joined(paths[:3], tmp_path / n, *dropping, *codec) for n in ("a.avi", "a.mkv"))
    whole, expected = (list(Media(path).pictures()) for path in (avi, mkv))
    times = np.array([frame.time_ns for frame in whole])
    np.testing.assert_allclose(times, [frame.time_ns for frame in expected], atol=1.3e8)
    first = next(Media(avi, 3, 4).pictures())
    (same,) = [frame for frame in whole if np.array_equal(frame.pixels, first.pixels)]
    assert first.time_ns + 3e9 == pytest.approx(same.time_ns, abs=4.1e7)


def test_a_gap_of_hours_is_kept(recognizer, paths, tmp_path):
    length = Media(paths[0]).duration_ns / 1e9
    later = ["-vn", "-af", f"asetpts='PTS+gte(T,{length - 0.01})*10800/TB'", "-c:a", "pcm_s16le"]
    second = recognizer.recognize(joined(paths[:2], tmp_path / "a.mka", *later))[1]
    alone = recognizer.recognize(paths[1])[0]
    assert second.start == pytest.approx(10800 + length + alone.start, abs=0.1)


SOUNDS = {
    "antiphase.wav": ["-af", "pan=stereo|c0=c0|c1=-1*c0"],
    "antiphase.opus": ["-af", "pan=stereo|c0=c0|c1=-1*c0"],
    "quad.flac": ["-af", "pan=quad|c1=c0|c2=-0.5*c0|c3=-0.5*c0"],
    "64-bit.wav": ["-ac", 2, "-c:a", "pcm_s64le"],
}


@pytest.mark.parametrize("name", SOUNDS)
def test_awkward_channels_and_samples_give_the_words(recognizer, paths, said, tmp_path, name):
    ffmpeg("-i", paths[0], "-vn", *SOUNDS[name], tmp_path / name)
    assert verdicts(recognizer, tmp_path / name) == said[:1]


def test_mixing_ignores_block_sizes_and_leaves_ordinary_channels_alone():
    voice, noise = np.random.default_rng(0).normal(size=(2, 5000)).astype(np.float32)

    def mixed(channels, size):
        mixer = Mixer()
        return np.concatenate([mixer.mix(channels[:, n : n + size]) for n in range(0, 5000, size)])

    for size in (1, 700, 5000):
        for ordinary in (np.stack([voice, noise]), np.stack([voice, voice + noise / 9])):
            np.testing.assert_equal(mixed(ordinary, size), mix_down(ordinary))
        np.testing.assert_equal(mixed(np.stack([voice, -voice]), size)[512:], voice[512:])


@pytest.mark.parametrize("idle", ["anullsrc", "anoisesrc=a=0.01", "sine=50"])
def test_speech_is_found_on_another_track(recognizer, paths, said, tmp_path, idle):
    tracks = ["-map", 0, "-map", "1:a", "-disposition:a:0", "default", "-disposition:a:1", 0]
    ffmpeg("-f", "lavfi", "-t", 3, "-i", idle, "-i", paths[0], *tracks, tmp_path / "a.mka")
    assert verdicts(recognizer, tmp_path / "a.mka") == said[:1]


def test_the_default_track_is_preferred(recognizer, paths, said, tmp_path):
    tracks = ["-map", "0:a", "-map", "1:a", "-disposition:a:0", 0, "-disposition:a:1", "default"]
    ffmpeg("-i", paths[0], "-i", paths[4], *tracks, tmp_path / "a.mka")
    assert verdicts(recognizer, tmp_path / "a.mka") == [said[4]]


def test_tags_that_are_not_utf8_do_no_harm(recognizer, paths, said, tmp_path):
    ffmpeg("-i", paths[0], "-c", "copy", "-metadata", "title=caf\udce9", tmp_path / "a.mkv")
    assert verdicts(recognizer, tmp_path / "a.mkv") == said[:1]


@pytest.mark.parametrize(("without", "modality"), [("-an", "audio"), ("-vn", "video")])
def test_a_file_with_nothing_for_the_modality_is_an_error(paths, tmp_path, without, modality):
    ffmpeg("-i", paths[0], without, "-c", "copy", tmp_path / "a.mkv")
    with pytest.raises(lipbus.InputError, match="holds no"):
        lipbus.load(TALKER_MODEL, modality=modality).recognize(tmp_path / "a.mkv")


@pytest.mark.parametrize("rate", [3999, 768_001])
def test_a_files_sample_rate_is_limited(recognizer, tmp_path, rate):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(8000))
    with pytest.raises(lipbus.InputError, match="4,000 to 768,000"):
        recognizer.recognize(tmp_path / "a.wav")


LISTS = {
    "endless.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:1000\n#EXTINF:3,\n0.ts\n",
    "ended.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n0.ts\n#EXT-X-ENDLIST\n",
    "posing.mp4": "ffconcat version 1.0\nfile 0.ts\n",
}


@pytest.mark.parametrize("name", LISTS)
def test_a_list_of_other_files_is_not_followed(recognizer, paths, tmp_path, name):
    ffmpeg("-i", paths[0], *TS, tmp_path / "0.ts")
    (tmp_path / name).write_text(LISTS[name])
    with pytest.raises(lipbus.InputError, match="playlist"):
        recognizer.recognize(tmp_path / name)


def test_a_named_pipe_with_both_streams_is_read_once(paths, said, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.mkv")
    assert "only `transcribe`" in command("replay", pipe, *MODEL, status=1).stderr
    with subprocess.Popen(["cp", paths[0], pipe]):
        heard = finals(events("transcribe", pipe, paths[0], *MODEL))
    assert heard[0] == heard[1] | {"source": str(pipe)}
    assert texts(heard) == said[:1] * 2


@pytest.mark.parametrize("is_raw", [True, False])
def test_the_standard_input_gives_events_before_it_ends(paths, said, tmp_path, is_raw):
    form = ["-vn", "-ar", 22050, "-f", "s16le"] if is_raw else ["-c", "copy", "-f", "matroska"]
    data = joined(paths[:2], tmp_path / "data", *form).read_bytes()
    options = ["--rate", 22050] if is_raw else []
    with Running("transcribe", "-", *MODEL, *options, "--json", stdin=subprocess.PIPE) as running:
        running.process.stdin.buffer.write(data)
        running.process.stdin.flush()
        assert running.next_final()["text"] == said[0]
        running.process.send_signal(signal.SIGINT)
        assert running.finish(10) == -signal.SIGINT


def test_the_standard_input_may_be_a_file_that_needs_seeking(paths, said, tmp_path):
    ffmpeg("-i", paths[0], "-c:v", "copy", tmp_path / "a.mp4")
    with (tmp_path / "a.mp4").open("rb") as file:
        assert texts(events("transcribe", "-", *MODEL, stdin=file)) == said[:1]
    assert "standard input" in command("transcribe", "-", *MODEL, input="", status=1).stderr


def test_two_kinds_of_subtitle_cannot_share_a_file(paths, tmp_path):
    names = ["--srt", "a.txt", "--vtt", tmp_path / "a.txt"]
    done = command("transcribe", paths[0], *MODEL, *names, cwd=tmp_path, status=1)
    assert "the same file" in done.stderr
    assert not (tmp_path / "a.txt").exists()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_fast_video_gives_only_the_pictures_that_the_grid_uses(paths, tmp_path, name):
    ffmpeg("-i", paths[0], "-an", "-vf", "fps=60", "-preset", "veryfast", path := tmp_path / name)
    with av.open(path) as container:
        every = [frame.to_ndarray()[: frame.height] for frame in container.decode(video=0)]
    pictures = list(Media(path).pictures())
    assert [round(each.time_ns * 60e-9) for each in pictures] == list(range(0, len(every), 2))
    np.testing.assert_equal([each.pixels for each in pictures], every[::2])


@pytest.mark.parametrize("options", [[], ["-movflags", "frag_keyframe"]])
def test_an_mp4_gives_ffmpegs_own_samples_in_a_few_blocks(paths, tmp_path, options):
    ffmpeg("-i", paths[0], "-c:v", "copy", *options, path := tmp_path / "a.mp4")
    ffmpeg("-i", path, "-f", "f32le", tmp_path / "raw")
    sounds, expected = list(Media(path).sound()), np.fromfile(tmp_path / "raw", np.float32)
    samples = np.concatenate([each.samples for each in sounds])
    assert abs(len(samples) - len(expected)) <= 1024
    np.testing.assert_allclose(samples[:20000], expected[:20000], atol=0.01)
    assert sounds[-1].end_ns - sounds[0].time_ns == pytest.approx(len(samples) / 16e-6, abs=5e6)
    assert len(sounds) <= len(samples) / 6400 + 2


def test_an_mp4_whose_pixels_are_not_square_is_stretched(paths, tmp_path):
    wide = ["-an", "-c", "copy", "-bsf:v", "h264_metadata=sample_aspect_ratio=2/1"]
    ffmpeg("-i", paths[0], *wide, path := tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes().replace(b"pasp", b"free"))  # Only the codec now says so.
    before, after = (next(Media(each).pictures()).pixels.shape for each in (paths[0], path))
    assert after == (before[0], 2 * before[1])
