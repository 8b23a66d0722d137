"""The bundled `grid` model on real recordings that it was not trained on."""

import json
import socket

import av
import cv2
import numpy as np
import pytest
from support import events, ffmpeg, texts
from support import lipbus as command

import lipbus
from lipbus.clips.manifest import Clip, read_manifest, write_manifest
from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import Frame
from lipbus.models.frontends.timeline.mouth_track import AREAS, MouthTrack
from lipbus.models.training.aligning.offset import estimate_offset
from lipbus.models.training.data.takes import make_take, waveform

SAID = "lay red in q seven soon"
X264 = ["-c:v", "libx264", "-preset", "ultrafast", "-crf", 18]


@pytest.fixture(scope="module")
def clip(data):
    return data / "grid" / "s1" / "lriq7s.mp4"


@pytest.fixture(scope="module")
def dev(data):
    return read_manifest(data / "grid" / "dev.csv")


def heard(path, modality="both"):
    return [event.text for event in lipbus.load("grid", modality=modality).recognize(path)]


PICTURES = {
    "a.mov": [],
    "a.mkv": [],
    "a.webm": ["-c:v", "libvpx", "-b:v", "1M", "-deadline", "realtime"],
    "a.avi": ["-q:v", 2],
    "b-frames.avi": ["-c:v", "libx264"],
    "a.mpg": ["-q:v", 2],
    "a.ts": X264,
    "mirrored.mp4": ["-vf", "hflip"],
    "portrait.mp4": ["-vf", "scale=720:576,pad=720:1280:0:300", *X264],
    "grey.mkv": ["-pix_fmt", "gray", "-c:v", "ffv1"],
    "ten-bit.mkv": ["-pix_fmt", "yuv420p10le", *X264],
    "240p.mp4": ["-vf", "scale=300:240"],
    "4k.mp4": ["-vf", "scale=2700:2160,pad=3840:2160", *X264],
    "anamorphic.mp4": ["-vf", "scale=360:576,setsar=2"],
    "60fps.mp4": ["-r", 60],
    "15fps.mp4": ["-vf", "fps=15"],
    "variable.mkv": ["-vf", r"select='mod(n\,5)'", "-fps_mode", "vfr"],
    "late-clock.mkv": ["-output_ts_offset", 1000],
    "late-sound.mkv": ["-af", "atrim=start=0.3", "-copyts"],
    "late-picture.mkv": ["-vf", "trim=start=0.3", "-copyts", "-fps_mode", "vfr"],
    "rolled.mp4": ["-vf", "rotate=20*PI/180,eq=gamma=0.7"],
}


@pytest.mark.parametrize("name", PICTURES)
def test_each_kind_of_video_gives_the_words_and_their_times_by_either_stream(clip, tmp_path, name):
    ffmpeg("-i", clip, *PICTURES[name], tmp_path / name)
    assert heard(tmp_path / name) == [SAID]
    by_lips, by_sound = (
        lipbus.load("grid", modality=each).recognize(tmp_path / name)[0]
        for each in ("video", "audio")
    )
    # Lips cannot tell every letter from every other.
    assert by_lips.text.split()[:3] + by_lips.text.split()[4:] == SAID.replace(" q", "").split()
    assert by_lips.words[4].start == pytest.approx(by_sound.words[4].start, abs=0.1)


SOUNDS = {
    "a.wav": [],
    "a.flac": [],
    "a.mp3": [],
    "a.m4a": [],
    "a.opus": [],
    "96k.wav": ["-ar", 96000, "-c:a", "pcm_s24le"],
    "8-bit.wav": ["-ar", 11025, "-c:a", "pcm_u8"],
    "right-only.wav": ["-af", "pan=stereo|c1=c0"],
    "surround.flac": ["-af", "pan=7.1|c2=c0"],
    "quiet.wav": ["-af", "volume=-45dB"],
    "padded-with-zeros.wav": ["-af", "adelay=3000,apad=pad_dur=3"],
}


@pytest.mark.parametrize("name", SOUNDS)
def test_each_kind_of_sound_file_gives_the_words(clip, tmp_path, name):
    ffmpeg("-i", clip, "-vn", *SOUNDS[name], tmp_path / name)
    assert heard(tmp_path / name) == [SAID]


@pytest.mark.parametrize("damage", ["aresample=8000", "volume=18dB"])
def test_narrow_or_clipped_sound_gives_the_words_with_the_picture(clip, tmp_path, damage):
    ffmpeg("-i", clip, "-c:v", "copy", "-af", damage, "-c:a", "pcm_s16le", tmp_path / "a.mkv")
    assert heard(tmp_path / "a.mkv") == [SAID]
    (by_sound,) = heard(tmp_path / "a.mkv", "audio")
    assert sum(map(str.__eq__, by_sound.split(), SAID.split())) >= 5


@pytest.mark.parametrize(
    ("turn", "tag"), [("transpose=1", 90), ("transpose=2", 270), ("hflip,vflip", 180)]
)
def test_a_phones_rotation_tag_is_obeyed(clip, tmp_path, turn, tag):
    ffmpeg("-i", clip, "-vf", turn, tmp_path / "stored.mp4")
    with (
        av.open(tmp_path / "stored.mp4") as stored,
        av.open(tmp_path / "tagged.mp4", "w") as tagged,
    ):
        stream = tagged.add_stream_from_template(stored.streams.video[0])
        stream.set_display_rotation(tag)
        for packet in stored.demux(video=0):
            packet.stream = stream
            tagged.mux([packet] * (packet.dts is not None))
    ffmpeg("-i", tmp_path / "tagged.mp4", tmp_path / "turned-by-ffmpeg.mp4")
    ours, ffmpegs = (
        next(Clip(tmp_path / n).open()[1]).pixels for n in ("tagged.mp4", "turned-by-ffmpeg.mp4")
    )
    assert ours.shape == (288, 360)
    assert min(np.abs(ours.astype(int) - each).mean() for each in (ffmpegs, ffmpegs[:, ::-1])) < 3


def test_cover_art_is_not_a_still_face(clip, tmp_path):
    ffmpeg("-i", clip, "-frames:v", 1, tmp_path / "face.jpg")
    ffmpeg(
        "-i",
        clip,
        "-i",
        tmp_path / "face.jpg",
        "-map",
        "0:a",
        "-map",
        1,
        "-c:v",
        "copy",
        "-disposition:v",
        "attached_pic",
        tmp_path / "a.mp3",
    )
    assert heard(tmp_path / "a.mp3") == [SAID]


@pytest.mark.parametrize(
    "cover",
    [
        "drawbox=c=black:t=fill",
        "drawbox=c=black:t=fill:enable='between(t,1,1.6)'",
        "drawbox=110:185:140:90:c=black:t=fill",
        "drawbox=125:190:90:55:c=tan:t=fill",
    ],
)
def test_sound_carries_on_when_the_face_or_the_mouth_is_hidden(clip, tmp_path, cover):
    ffmpeg("-i", clip, "-vf", cover, tmp_path / "a.mp4")
    assert heard(tmp_path / "a.mp4") == [SAID]


def test_a_few_damaged_frames_change_nothing(clip, tmp_path):
    ffmpeg(
        "-i",
        clip,
        "-c:v",
        "mjpeg",
        "-q:v",
        3,
        "-bsf:v",
        r"noise=amount='if(mod(n\,15)\,0\,20)'",
        tmp_path / "a.mkv",
    )
    assert heard(tmp_path / "a.mkv") == [SAID]


def test_digital_silence_gives_nothing_and_other_speech_is_rejected(data, tmp_path):
    ffmpeg("-f", "lavfi", "-i", "anullsrc", "-t", 3, tmp_path / "silence.wav")
    assert not events("transcribe", tmp_path / "silence.wav", "-m", "grid")
    files = sorted((data / "other-speech").glob("*.opus"))[:20]
    # The model's card gives its rate of false commands.
    assert len(texts(events("transcribe", *files, "-m", "grid"))) <= 2


def test_a_playlist_cannot_make_us_open_a_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        )
        command("transcribe", tmp_path / "a.m3u8", url, "-m", "grid", status=1)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_the_corpus_own_files_replay_as_they_transcribe(data):
    files = [*sorted((data / "grid" / "original").glob("*.mpg")), "-m", "grid"]
    replayed = events("replay", *files, "--speed", 0)
    assert replayed == events("transcribe", *files)
    assert texts(replayed)[1] == SAID


def test_lips_rescue_babble(data, dev, tmp_path):
    write_manifest(tmp_path / "m.csv", dev[:30])
    done = command(
        "eval", "grid", tmp_path / "m.csv", "--noise", data / "noise" / "babble.flac", "--json"
    )
    errors = {
        (each["snr"], each["modality"]): each["word_error"]
        for each in json.loads(done.stdout)["results"]
    }
    assert errors[None, "both"] < 8
    assert errors[0, "both"] < min(15, errors[0, "audio"] / 2)


@pytest.mark.parametrize("ticks", [-8, 0, 6])
def test_an_offset_is_measured_without_a_model(dev, ticks):
    with one_thread():
        takes = [make_take(*each.open(), "face", AREAS["lower-face"]) for each in dev[:6]]
    shifted = [take.with_picture_earlier(-ticks) for take in takes]
    assert estimate_offset(shifted) == pytest.approx(ticks / 30, abs=0.05)


@pytest.mark.parametrize("offset", [-0.3, 0.3])
def test_a_constant_offset_is_corrected_while_listening(dev, offset):
    stream, found = lipbus.load("grid", weight=0.5).stream(), []
    for number, each in enumerate(dev[:4]):
        sounds, frames = each.open()
        samples = waveform(sounds)[:48000]
        for count, frame in enumerate(frames):
            found += stream.feed_sound(
                samples[count * 640 : (count + 1) * 640], 16000, 9 + 3 * number + count / 25
            )
            found += stream.feed_picture(
                frame.pixels, 9 + 3 * number + frame.time_ns / 1e9 + offset
            )
    finals = [event for event in found + stream.finish() if event.type == "final"]
    right = [
        a == b.word
        for each, event in zip(dev[1:4], finals[-3:], strict=True)
        for a, b in zip(each.words, event.words, strict=True)
    ]
    assert sum(right) >= 17


def crops(frames):
    track, made = MouthTrack("face", AREAS["lower-face"]), []
    with one_thread():
        for frame in frames:
            track.push(frame)
            made.append(track.latest.astype(float))
    return np.array(made)


def likeness(one, other):
    return np.median(
        [np.corrcoef(a[:36].ravel(), b[:36].ravel())[0, 1] for a, b in zip(one, other, strict=True)]
    )


@pytest.mark.parametrize(("degrees", "scale"), [(20, 1), (-20, 0.5), (0, 2)])
def test_the_mouth_stays_put_in_a_moving_picture_of_any_talker(data, degrees, scale):
    for each in {
        clip.speaker: clip for clip in read_manifest(data / "grid" / "others.csv")
    }.values():
        frames, moved = list(each.open()[1])[15:45], []
        for count, (time_ns, pixels) in enumerate(frames):
            matrix = cv2.getRotationMatrix2D((180, 144), degrees + 4 * np.sin(count / 5), scale)
            matrix[:, 2] += 140 + 25 * np.sin(count / 6), 130
            moved.append(
                Frame(
                    time_ns,
                    cv2.warpAffine(pixels, matrix, (640, 560), borderMode=cv2.BORDER_REPLICATE),
                )
            )
        assert likeness(crops(moved), crops(frames)) > 0.8, each.speaker
