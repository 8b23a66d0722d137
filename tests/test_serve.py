"""`lipbus serve`, against the `wyoming` package's own client."""

import asyncio
import json
import socket

import numpy as np
import psutil
import pytest
from support import TALKER_MODEL, Running, lipbus
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient
from wyoming.info import Describe, Info


@pytest.fixture(scope="module")
def service():
    with Running("serve", "--wyoming", "tcp://:0", "-m", TALKER_MODEL, "--json") as running:
        running.port = int(running.logged(r"Wyoming at 127.0.0.1:(\d+)", 60)[1])
        running.uri = f"tcp://127.0.0.1:{running.port}"
        yield running
        running.process.terminate()
        assert running.finish() == 0


async def transcripts(uri, *utterances, width=2, channels=1):
    """On one connection, each as Home Assistant sends it."""
    heard, form = [], {"rate": 16000, "width": width, "channels": channels}
    async with AsyncClient.from_uri(uri) as client:
        for samples in utterances:
            whole = (samples.astype(float) * 2 ** (8 * width - 1)).astype(f"<i{width}")
            await client.write_event(Transcribe(language="en").event())
            await client.write_event(AudioStart(**form).event())
            for start in range(0, len(whole), 1024):
                audio = whole[start : start + 1024].repeat(channels).tobytes()
                await client.write_event(AudioChunk(audio=audio, **form).event())
            await client.write_event(AudioStop().event())
            heard.append(
                Transcript.from_event(await asyncio.wait_for(client.read_event(), 60)).text
            )
    return heard


def test_it_describes_itself_and_listens_only_on_loopback(service):
    async def describe():
        async with AsyncClient.from_uri(service.uri) as client:
            await client.write_event(Describe().event())
            return Info.from_event(await client.read_event())

    (program,) = asyncio.run(describe()).asr
    assert program.installed
    assert [(m.name, m.installed, m.languages) for m in program.models] == [
        ("talker-v1", True, ["en"])
    ]
    assert {c.laddr.ip for c in psutil.Process(service.process.pid).net_connections()} == {
        "127.0.0.1"
    }


def test_clients_at_once_each_get_their_own_words_and_noise_gets_none(service, spoken, said):
    noise = np.random.default_rng(0).normal(0, 0.05, 16000)

    async def both():
        return await asyncio.gather(
            transcripts(service.uri, spoken[0][1], noise, noise[:0], spoken[1][1]),
            transcripts(service.uri, spoken[2][1], width=4, channels=2),
        )

    assert asyncio.run(both()) == [[said[0], "", "", said[1]], [said[2]]]
    assert {service.next_final()["text"] for _ in range(3)} == set(said[:3])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("GET / HTTP/1.1", "not a Wyoming event"),
        ("[]", "not a Wyoming event"),
        ('{"type": "ping", "data": 1}', "not a Wyoming event"),
        ('{"type": "audio-chunk"}', "needs a rate"),
        ('{"type": "audio-chunk", "data": {"rate": 1, "width": 2, "channels": 1}}', "Hz"),
        ('{"type": "audio-chunk", "payload_length": 99999999999}', "limit of 16 MB"),
    ],
)
def test_a_bad_client_is_told_why(service, line, message):
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as client:
        client.sendall(line.encode() + b"\n")
        head, _, data = client.makefile().read().partition("\n")
    assert json.loads(head)["type"] == "error"
    assert message in json.loads(data)["text"]


def test_an_address_that_cannot_be_used_is_an_error(service):
    for uri, message in ((service.uri, "already in use"), ("10300", "takes a tcp URI")):
        assert message in lipbus("serve", "--wyoming", uri, "-m", TALKER_MODEL, status=1).stderr


def test_a_unix_socket_serves_a_grammar_and_is_removed(tmp_path, spoken, said):
    (tmp_path / "grammar").write_text(said[0])
    uri, options = f"unix://{tmp_path}/s", ["-m", TALKER_MODEL, "--grammar", tmp_path / "grammar"]
    with Running("serve", "--wyoming", uri, *options) as running:
        running.logged("ready", 60)
        assert asyncio.run(transcripts(uri, spoken[0][1], spoken[-1][1])) == [said[0], ""]
        with socket.socket(socket.AF_UNIX) as idle:
            idle.connect(f"{tmp_path}/s")
            running.process.terminate()
            assert running.finish(10) == 0
    assert not (tmp_path / "s").exists()
