"""What lipbus writes, to files and to the terminal, loses nothing and leaks nothing."""

import os
import resource
import shutil
import subprocess

import pytest
from support import FIXTURES, LIPBUS, TALKER_MODEL, lipbus

from lipbus.models.base.errors import InputError, fit_to_show
from lipbus.models.base.files import check_output, written_whole
from lipbus.nodes.devices.webcam import describe

CONTENTS = {
    "model": TALKER_MODEL.read_bytes(),
    "srt": b"\xef\xbb\xbf1\r\n00:00:00,500 --> 00:00:01,000\r\nstop\r\n",
    "vtt": b"WEBVTT\n\n",
    "plot": b"\x89PNG\r\n\x1a\n",
    "recording": (FIXTURES / "talker-v1.mcap").read_bytes(),
    "key": b"k" * 40,
    "manifest": b"path,text\n",
}


@pytest.mark.parametrize("kind", CONTENTS)
def test_an_output_replaces_only_a_file_of_its_own_kind(tmp_path, kind):
    replaced = []
    for name, content in (CONTENTS | {"zip": b"PK\x05\x06" + bytes(18)}).items():
        (tmp_path / "out").write_bytes(content)
        try:
            check_output(tmp_path / "out", kind=kind)
        except InputError:
            continue
        replaced.append(name)
    assert replaced == ([] if kind in ("recording", "key", "manifest") else [kind])


def test_an_output_never_replaces_a_pipe_or_a_document(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "notes").write_text("my notes")
    for name in ("pipe", "notes"):
        with pytest.raises(InputError, match="exists"):
            check_output(tmp_path / name, [])


@pytest.mark.parametrize("command", [["train"], ["adapt", TALKER_MODEL]])
def test_a_model_is_not_written_over_a_clip(tmp_path, paths, command):
    clip = shutil.copy(paths[0], tmp_path / "clip.mkv")
    (tmp_path / "m.csv").write_text(f"path,text\n{paths[1]},start pump\n")
    assert "is not a model" in lipbus(*command, tmp_path / "m.csv", "-o", clip, status=1).stderr
    assert clip.read_bytes() == paths[0].read_bytes()


def test_a_new_file_is_private_and_a_rewritten_one_keeps_its_mode_and_link(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    link.symlink_to("target")
    for content, mode in ((b"first", 0o600), (b"second", 0o640)):
        with written_whole(link) as file:
            file.write(content)
        assert link.is_symlink()
        assert (target.read_bytes(), target.stat().st_mode & 0o777) == (content, mode)
        target.chmod(0o640)


def test_a_full_disk_leaves_no_key(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    (tmp_path / "graph.toml").write_text('key = "graph.key"')
    log = lipbus("keys", tmp_path / "graph.toml", status=1, preexec_fn=limit).stderr
    assert "graph.key: File too large" in log
    assert [path.name for path in tmp_path.iterdir()] == ["graph.toml"]


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("rtsp://me:secret@cam:554", "rtsp://cam:554"),
        ("rtsp://me:sec@ret@[::1]/a", "rtsp://[::1]"),
        ("rtsp://cam/user=me&password=secret&channel=1.sdp", "rtsp://cam"),
        ("http://cam?user=me&pwd=secret", "http://cam"),
        ("rtsp://me:12/secret@cam/a", "rtsp://..."),
        ("http://cam/video?pwd=s@ecret", "http://..."),
    ],
)
def test_no_part_of_a_url_that_may_hold_a_password_is_shown(url, shown):
    assert describe(url) == f"camera {shown}"
    assert fit_to_show(f"cannot open '{url}': no") == f"cannot open '{shown}': no"
    assert fit_to_show(f"cannot open {describe(url)}; no") == f"cannot open camera {shown}; no"


@pytest.mark.parametrize(
    ("command", "status"),
    [(["info"], 1), (["info", "a"], 2), (["transcribe", "-m", TALKER_MODEL], 1)],
)
def test_a_message_passes_on_no_escape_code_or_password(command, status):
    name = "\x1b]0;title\x07 rtsp://me:secret@127.0.0.1/a?pwd=secret"
    log = lipbus(*command, name, status=status).stderr
    assert r"\x1b]0;title\x07" in log
    assert "secret" not in log


@pytest.mark.parametrize(
    ("redirection", "status", "log"),
    [(">&-", 0, ""), ("<&- >&- 2>&-", 0, ""), (">/dev/full", 1, "No space left"), ("", 1, "")],
)
def test_a_stdout_that_is_closed_full_or_unread_gives_no_traceback(redirection, status, log):
    reader, writer = os.pipe()
    os.close(reader)
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *LIPBUS, "--version"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, int(bool(log)))
    assert log in done.stderr
