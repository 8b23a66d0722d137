import contextlib
import os
import resource
import signal

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader
from support import FIXTURES, TALKER_MODEL, Running, events, lipbus, texts

from lipbus.protocol.errors import RecordingError
from lipbus.protocol.recordings import Recording

STORED = FIXTURES / "talker-v1.mcap"
FLAT_OUT = ["-m", TALKER_MODEL, "--speed", 0]


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, paths):
    path = tmp_path_factory.mktemp("recording") / "run.mcap"
    return path, events("replay", *paths[:3], *FLAT_OUT, "--record", path)


def test_the_mcap_library_reads_every_topic_without_a_gap(recorded):
    sequences = {}
    with recorded[0].open("rb") as file:
        for _, channel, message in make_reader(file, validate_crcs=True).iter_messages():
            assert channel.message_encoding == "msgpack"
            sequences.setdefault(channel.topic, []).append(
                msgpack.unpackb(message.data)["sequence"]
            )
    assert len(sequences) == 7
    assert all(numbers == list(range(len(numbers))) for numbers in sequences.values())


@pytest.mark.parametrize("stage", ["features", "svm", "fusion", "decoder"])
def test_a_replay_from_any_stage_gives_the_same_events(recorded, stage):
    assert events("replay", recorded[0], *FLAT_OUT, "--from", stage, "--compare") == recorded[1]


def test_compare_says_where_the_words_differ(recorded, tmp_path):
    (tmp_path / "grammar").write_text("start fan\nstart drill")
    log = lipbus(
        "replay", recorded[0], *FLAT_OUT, "--grammar", tmp_path / "grammar", "--compare", status=1
    ).stderr
    assert "start-pump.mkv at 0." in log
    assert "recorded 'start pump', now" in log
    assert "start-fan" not in log


def test_another_model_replays_only_what_it_can_use(recorded):
    assert not texts(events("replay", recorded[0], "-m", "grid", "--speed", 0))
    assert (
        "other units"
        in lipbus("replay", recorded[0], "-m", "grid", "--from", "fusion", status=1).stderr
    )


def test_a_recording_is_private(recorded):
    assert recorded[0].stat().st_mode & 0o077 == 0


def test_a_name_that_replay_would_refuse_is_refused_before_recording(tmp_path, paths):
    done = lipbus("replay", paths[0], *FLAT_OUT, "--record", tmp_path / "day.rec", status=1)
    assert "must end in .mcap" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_recording_is_never_overwritten(recorded, paths):
    before = recorded[0].read_bytes()
    assert (
        "exists" in lipbus("replay", paths[0], *FLAT_OUT, "--record", recorded[0], status=1).stderr
    )
    assert recorded[0].read_bytes() == before


def test_a_recording_from_features_on_keeps_no_face_or_voice(tmp_path, paths):
    lipbus(
        "replay", paths[0], *FLAT_OUT, "--record", tmp_path / "r.mcap", "--record-from", "features"
    )
    with (tmp_path / "r.mcap").open("rb") as file:
        kinds = {
            msgpack.unpackb(each.data)["type"] for _, _, each in make_reader(file).iter_messages()
        }
    assert kinds == {"features", "posteriors", "likelihoods", "words", "end"}
    assert texts(events("replay", tmp_path / "r.mcap", *FLAT_OUT)) == ["start fan"]


def test_a_recording_cut_short_by_a_kill_opens(tmp_path, paths, said):
    with Running(
        "replay", *paths, "-m", TALKER_MODEL, "--json", "--record", tmp_path / "r.mcap"
    ) as replay:
        for _ in range(3):
            replay.next_final()
        os.killpg(replay.process.pid, signal.SIGKILL)
    assert texts(events("replay", tmp_path / "r.mcap", *FLAT_OUT))[:2] == said[:2]
    assert "cut_short: True" in lipbus("info", tmp_path / "r.mcap").stdout


def test_a_full_disk_is_reported_and_the_recording_opens(tmp_path, paths, said):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    done = lipbus(
        "replay", *paths * 2, *FLAT_OUT, "--record", tmp_path / "r.mcap", status=1, preexec_fn=limit
    )
    assert "File too large" in done.stderr
    assert texts(events("replay", tmp_path / "r.mcap", *FLAT_OUT))[:1] == said[:1]


def test_the_stored_recording_of_format_1_still_gives_its_words():
    with STORED.open("rb") as file:
        stored = [msgpack.unpackb(m.data) for _, _, m in make_reader(file).iter_messages("decoder")]
    (final,) = [frame for frame in stored if frame.get("status") == "final"]
    assert not final.keys() & {"intent", "decided_by", "reason"}
    read = list(filter(None, Recording(STORED).messages(["decoder"])))[stored.index(final)]
    assert (read.text, read.slots, read.intent, read.reason) == ("stop saw", final["slots"], "", "")
    done = lipbus("replay", STORED, *FLAT_OUT, "--compare")
    assert "stop saw" in done.stdout
    assert "the words are the same" in done.stderr


@settings(max_examples=60)
@given(st.floats(0, 0.999), st.booleans())
def test_damage_gives_a_clear_message_or_only_true_frames(tmp_path, share, is_cut):
    data = bytearray(STORED.read_bytes())
    data[int(len(data) * share**3)] ^= 0xFF
    (tmp_path / "r.mcap").write_bytes(data[: int(len(data) * share**3)] if is_cut else data)
    with contextlib.suppress(RecordingError):
        numbers = [
            each.sequence for each in Recording(tmp_path / "r.mcap").messages(["fusion"]) if each
        ]
        assert numbers == list(range(len(numbers)))


def test_a_newer_recording_asks_for_an_upgrade(tmp_path):
    (tmp_path / "r.mcap").write_bytes(
        STORED.read_bytes().replace(b"version\x01\0\0\x001", b"version\x01\0\0\x002", 1)
    )
    assert "upgrade" in lipbus("replay", tmp_path / "r.mcap", *FLAT_OUT, status=1).stderr
