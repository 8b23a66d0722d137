import re
import signal
import sys
import threading
import time
import types
from contextlib import closing

import numpy as np
import pytest
from stage import Camera, RtspCamera
from support import TALKER_MODEL, Running, events, lipbus, texts

from lipbus.clips.manifest import Clip, read_manifest
from lipbus.demo import talker
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import Sound
from lipbus.models.training.data.takes import waveform
from lipbus.nodes.devices import portaudio, webcam
from lipbus.nodes.devices.timing import Timestamper
from lipbus.nodes.microphone import Microphone as MicrophoneNode
from lipbus.nodes.node import Context
from lipbus.protocol.clocks import Clock
from lipbus.teaching import studio
from lipbus.teaching.listening import BadTakeError, next_utterance

MS = 1_000_000


def stamping_errors(memory, captured, device, arrival):
    """In milliseconds, for each piece that is kept."""
    timestamper = Timestamper(memory)
    stamps = [
        timestamper.stamp(round(d * MS), round(a * MS))
        for d, a in zip(device, np.maximum.accumulate(arrival), strict=True)
    ]
    return np.array(
        [
            stamp / MS - true
            for stamp, true in zip(stamps, captured, strict=True)
            if stamp is not None
        ]
    )


def test_drift_jitter_and_a_late_reader_do_not_shift_the_sound():
    device = np.arange(30_000) * 20.0
    captured = device * 1.0005
    arrival = captured + np.random.default_rng(0).exponential(3, len(device))
    arrival[5000] += 900
    assert np.abs(stamping_errors(25, captured, device, arrival)[25:]).max() < 3


def test_samples_lost_to_an_overflow_are_made_up_for():
    device = np.arange(200) * 20.0
    captured = device + 700 * (device > 2000)
    assert np.abs(stamping_errors(25, captured, device, captured)[130:]).max() < 1


def test_stale_pictures_are_dropped_at_the_start_and_dated_back_later():
    captured = np.arange(100) * 40.0
    arrival = np.maximum(captured, 300)
    arrival[50] += 400
    errors = stamping_errors(2, captured, captured, arrival)
    assert len(errors) < 93
    assert np.abs(errors).max() < 1


def test_a_stream_that_slows_to_15_fps_without_saying_so_stays_within_a_tick():
    captured = np.cumsum([40] * 50 + [1000 / 15] * 100)
    assert np.abs(stamping_errors(2, captured, np.arange(150) * 40.0, captured)).max() < 33


def test_a_microphone_that_opens_only_in_stereo_at_44_khz(monkeypatch):
    device = {"index": 0, "name": "fussy", "maxInputChannels": 2, "defaultSampleRate": 48000.0}

    def open_stream(rate, channels, stream_callback, **_):
        if (rate, channels) != (44100, 2):
            raise OSError("Invalid sample rate")
        for _ in range(3):
            stream_callback(np.tile(np.int16([0, 16384]), 44).tobytes(), 44, None, 0)
            time.sleep(0.02)

    fake = types.SimpleNamespace(
        get_default_input_device_info=lambda: device,
        get_format_from_width=int,
        open=open_stream,
        terminate=int,
    )
    monkeypatch.setitem(sys.modules, "pyaudio", types.SimpleNamespace(PyAudio=lambda: fake))
    sound = next(portaudio.record(None))
    assert (sound.rate, sound.samples.tolist()) == (44100, [0.25] * 44)


def test_a_numbered_microphone_comes_back_as_itself(monkeypatch, tmp_path):
    names, opened = ["Headset: USB Audio (hw:1,0)", "Webcam: USB Audio (hw:2,0)"], []

    def open_stream(input_device_index, stream_callback, **_):
        opened.append(names[input_device_index])
        for _ in range(3):
            stream_callback(bytes(32), 16, None, 0)
            time.sleep(0.02)

    fake = types.SimpleNamespace(
        get_device_count=lambda: len(names),
        get_device_info_by_index=lambda index: {
            "index": index,
            "name": names[index],
            "maxInputChannels": 1,
            "defaultSampleRate": 16000,
        },
        get_format_from_width=int,
        open=open_stream,
        terminate=int,
    )
    monkeypatch.setitem(sys.modules, "pyaudio", types.SimpleNamespace(PyAudio=lambda: fake))
    context = Context("microphone", {}, None, Clock(0), True, tmp_path, tmp_path)
    next(filter(None, MicrophoneNode(device=0).produce(context)))
    del names[0]
    restarted = MicrophoneNode(device=0).produce(context)
    assert [next(restarted) for _ in range(6)] == [None] * 6
    names.append("Headset: USB Audio (hw:3,0)")
    next(filter(None, restarted))
    assert opened == ["Headset: USB Audio (hw:1,0)", "Headset: USB Audio (hw:3,0)"]


def test_a_numbered_camera_comes_back_as_itself(monkeypatch, tmp_path):
    opened, link = [], tmp_path / "by-id" / "usb-Maker_Door-video-index0"
    fake = types.SimpleNamespace(set=max, isOpened=lambda: True)
    monkeypatch.setattr(webcam.cv2, "VideoCapture", lambda number: opened.append(number) or fake)
    monkeypatch.setattr(webcam, "LASTING_NAMES", link.parent)
    link.parent.mkdir()
    link.symlink_to("../video0")
    identity = webcam.identify(0)
    link.unlink()
    (tmp_path / "video0").touch()
    with pytest.raises(InputError, match="not plugged in"):
        webcam.open_camera(0, identity)
    (tmp_path / "video2").touch()
    link.symlink_to("../video2")
    webcam.open_camera(0, identity)
    assert opened == [2]


def test_a_camera_whose_driver_stalls_leaves_its_node_alive(monkeypatch):
    timed_out = threading.Event()
    fake = types.SimpleNamespace(grab=lambda: not timed_out.wait(10), release=int)
    monkeypatch.setattr(webcam, "open_camera", lambda *_: fake)
    pictures, began = webcam.watch(0), time.monotonic()
    assert [next(pictures) for _ in range(3)] == [None] * 3
    assert time.monotonic() - began < 5
    timed_out.set()
    with pytest.raises(InputError, match="stopped sending"):
        list(pictures)


def test_a_camera_with_key_frames_7_s_apart_is_waited_for_and_only_then_ready(tmp_path):
    with closing(RtspCamera(tmp_path, 7)) as camera:
        options = ["-m", TALKER_MODEL, "--camera", camera.url, "--microphone", "none"]
        began = time.monotonic()
        with Running("listen", *options) as listen:
            listen.logged("ready|cannot|stopped", 60)
            assert time.monotonic() - began > 7
            assert "ready" in listen.log[0]


def test_a_device_that_does_not_open_is_never_called_ready(camera):
    camera.is_plugged_in = False
    url = camera.url.replace("//", "//me:secret@") + "?pwd=secret"
    log = lipbus(
        "listen", "-m", TALKER_MODEL, "--camera", url, "--microphone", "none", status=1
    ).stderr
    assert "cannot open camera http://127.0.0.1" in log
    assert "ready" not in log
    assert "secret" not in log


@pytest.mark.parametrize("fate", ["crashes", "ends", "stalls", "is unplugged"])
def test_recording_takes_does_not_wait_for_a_dead_reader(monkeypatch, fate):
    def lively(_):
        while True:
            time.sleep(0.001)
            yield Sound(time.monotonic_ns(), np.zeros(16, np.float32), 16000)

    def dying(_):
        yield next(lively(None))
        while fate == "stalls":
            time.sleep(0.05)
            yield None
        if fate != "ends":
            raise OSError("no memory") if fate == "crashes" else InputError("video is unplugged")

    monkeypatch.setattr(studio, "watch", dying)
    monkeypatch.setattr(studio, "record", lively)
    monkeypatch.setattr(studio, "SILENT_SECONDS", 1)
    monkeypatch.setattr(studio, "KEPT_PIECES", 5)
    with studio.Studio(None, None) as devices:
        time.sleep(0.2)
        with pytest.raises(InputError, match="video"):
            list(devices.pieces())


def test_a_missing_pyaudio_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyaudio", None)
    with pytest.raises(InputError, match="portaudio19-dev"):
        portaudio.microphones()


@pytest.mark.parametrize(
    ("gain", "skipped", "advice"), [(0, 0, "No speech"), (40, 0, "too loud"), (1, 0.8, "cut off")]
)
def test_a_bad_take_gets_advice(spoken, gain, skipped, advice):
    samples = np.pad(spoken[0][1][int(skipped * 16000) :] * gain, (0, 160_000)).clip(-1, 1)
    pieces = [Sound(0, samples, 16000).part(at, at + 320) for at in range(0, len(samples), 320)]
    with pytest.raises(BadTakeError, match=advice):
        next_utterance(pieces, ["audio"], "face")


@pytest.fixture
def camera(spoken):
    device = Camera(spoken[0][2][0])
    yield device
    device.close()


def perform(microphone, camera, samples, frames):
    camera.play(frames)
    microphone.play(samples)


def test_listen_outlasts_dim_light_and_both_devices_being_unplugged(microphone, camera, spoken):
    with Running(
        "listen", "-m", TALKER_MODEL, "--camera", camera.url, "--json", env=microphone.env
    ) as listen:

        def heard(number):
            time.sleep(1)
            perform(microphone, camera, *spoken[number][1:])
            event = listen.next_final()
            assert event["text"] == " ".join(spoken[number][0])
            return event["audio_weight"]

        listen.logged("ready")
        time.sleep(1.5)
        assert 0 < heard(0) < 1
        camera.rate = 15
        assert 0 < heard(1) < 1
        camera.is_plugged_in = False
        assert heard(2) == 1
        camera.is_plugged_in = True
        microphone.unplug()
        listen.logged("camera: the device is back")
        camera.play(spoken[3][2], delay=1)
        assert listen.next_final()["audio_weight"] == 0
        microphone.plug_in()
        listen.logged("microphone: the device is back")
        assert 0 < heard(4) < 1
        listen.process.send_signal(signal.SIGINT)
        assert listen.finish() == 0


def test_listen_goes_on_without_a_camera_but_not_without_a_named_device(microphone, spoken):
    assert (
        "no microphone 'nothing'"
        in lipbus(
            "listen", "-m", "digits", "--microphone", "nothing", status=1, env=microphone.env
        ).stderr
    )
    with Running(
        "listen", "-m", TALKER_MODEL, "--camera", "none", "--json", env=microphone.env
    ) as listen:
        listen.logged("ready")
        time.sleep(1.5)
        microphone.play(spoken[5][1])
        assert listen.next_final()["text"] == "stop pump"


def test_doctor_reports_level_rate_face_and_offset(data, microphone):
    takes = [Clip(each.path).open() for each in read_manifest(data / "grid" / "dev.csv")[:4]]
    samples = np.concatenate([waveform(sounds)[:48000] for sounds, _ in takes]) / 2
    frames = [frame for _, pictures in takes for frame in pictures]
    camera = Camera(frames[0])
    with Running("doctor", "--camera", camera.url, "--seconds", 11, env=microphone.env) as doctor:
        while "Face the camera" not in doctor.lines.get(timeout=30):
            pass
        camera.play(frames, delay=0.25)
        microphone.play(samples)
        assert doctor.finish() == 0
    camera.close()
    report = "".join(doctor.take_lines())
    assert re.search(
        r"ok  level: peak -\d+ dB.*\nok  frame rate: 2\d fps at 360x288\nok  face", report
    ), report
    assert 80 < int(re.search(r"picture is (\d+) ms behind", report)[1]) < 330


def test_doctor_fails_if_it_hears_no_speech_and_sees_no_face(microphone, camera):
    done = lipbus("doctor", "--camera", camera.url, "--seconds", 1, status=1, env=microphone.env)
    assert "FIX level" in done.stdout
    assert "FIX face" in done.stdout


def test_enroll_asks_again_resumes_and_adds_a_phrase(microphone, camera, tmp_path, paths):
    random, phrases = np.random.default_rng(5), tmp_path / "commands.txt"
    options = [
        phrases,
        "-o",
        tmp_path / "mine.lipbus",
        "--language",
        "other",
        "--camera",
        camera.url,
        "--roi",
        "mouth",
    ]

    def answer(enroll, gain=1):
        while not (prompt := re.search(r'Say: "(.*)"', line := enroll.lines.get(timeout=60))):
            advice.append(line)
        samples, frames = talker.say(random, prompt[1].split())
        perform(microphone, camera, (samples * gain).clip(-1, 1), frames)
        return prompt[1]

    advice = []
    phrases.write_text("Start fan\nStop drill\n")
    with Running("enroll", *options, env=microphone.env) as enroll:
        assert [answer(enroll, 40), answer(enroll), answer(enroll)] == [
            "start fan",
            "start fan",
            "stop drill",
        ], advice
        assert "too loud" in "".join(advice)
        enroll.lines.get(timeout=30)
        enroll.process.send_signal(signal.SIGINT)
        assert enroll.finish() == 130
    phrases.write_text("Start fan\nStop drill\nStop saw\n")
    with Running("enroll", *options, env=microphone.env) as enroll:
        assert [answer(enroll) for _ in range(4)] == [
            "stop saw",
            "start fan",
            "stop drill",
            "stop saw",
        ]
        assert enroll.finish(120) == 0
    assert "Most easily confused" in "".join(enroll.take_lines())
    assert len(read_manifest(tmp_path / "mine.takes" / "manifest.csv")) == 6
    heard = events("transcribe", paths[0], paths[6], paths[7], "-m", tmp_path / "mine.lipbus")
    assert texts(heard) == ["start fan", "stop drill", "stop saw"]
