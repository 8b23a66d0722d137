"""The API's iterators over live devices, each in a program of its own."""

import json
import signal
import sys
import time

import pytest
from stage import Camera
from support import TALKER_MODEL, Running

START = """
import asyncio, contextlib, dataclasses, json, signal, sys, threading, lipbus
recognizer = lipbus.load(sys.argv[1])
devices = json.loads(sys.argv[2])
def is_final(event):
    print(json.dumps(dataclasses.asdict(event)), flush=True)
    return event.type == "final"
print("ready", file=sys.stderr, flush=True)
"""
PLAIN = """
for event in recognizer.listen(**devices):
    if is_final(event):
        break
"""
ASYNC = """
async def main():
    async with contextlib.aclosing(recognizer.listen_async(**devices)) as events:
        async for event in events:
            if is_final(event):
                break
asyncio.run(main())
"""
MUTED = """
heard = recognizer.listen(**devices)
heard.mute()
signal.signal(signal.SIGUSR1, lambda *_: heard.unmute())
next(filter(is_final, heard))
heard.close()
"""
END = """
assert not [thread for thread in threading.enumerate() if thread.name.startswith("lipbus")]
"""


def listening(loop, microphone, /, **devices):
    program = [sys.executable, "-c", START + loop + END]
    return Running(TALKER_MODEL, json.dumps(devices), program=program, env=microphone.env)


@pytest.mark.parametrize("loop", [PLAIN, ASYNC], ids=["plain", "async"])
def test_a_command_is_heard_and_seen_and_the_devices_are_let_go(microphone, spoken, loop):
    camera = Camera(spoken[0][2][0])
    with listening(loop, microphone, camera=camera.url) as program:
        program.logged("ready")
        time.sleep(4)
        camera.play(spoken[1][2])
        microphone.play(spoken[1][1])
        event = program.next_final()
        assert program.finish() == 0
    camera.close()
    assert (event["text"], event["source"]) == ("start pump", "live")
    assert 0 < event["audio_weight"] < 1
    assert event["start"] == pytest.approx(time.time(), abs=30)


@pytest.mark.parametrize("loop", [PLAIN, ASYNC], ids=["plain", "async"])
def test_a_named_device_that_does_not_open_is_an_input_error(microphone, loop):
    with listening(loop, microphone, camera="none", microphone="nothing") as program:
        program.logged("InputError: there is no microphone 'nothing'")


def test_what_is_said_while_muted_gives_no_event(microphone, spoken):
    with listening(MUTED, microphone, camera="none") as program:
        program.logged("ready")
        time.sleep(4)
        microphone.play(spoken[0][1])
        program.process.send_signal(signal.SIGUSR1)
        microphone.play(spoken[1][1])
        assert program.next_final()["text"] == "start pump"
        assert program.finish() == 0
