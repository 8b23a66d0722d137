"""The monitor in Chromium. Each test follows one run from its start to its end."""

import importlib.util
import json
import os
import re
import shutil
import signal
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress

import numpy as np
import psutil
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect, sync_playwright
from stage import Camera, Microphone
from support import TALKER_MODEL, Running, finals, need, need_programs, playing, wait_until

from lipbus.models.model_file import save_model
from lipbus.nodes.media.writer import write_clip

expect.set_options(timeout=30_000)

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 390, "height": 844}
INKED = """all => all
    .filter((c) => c.width && c.height)  // One that was drawn while hidden has no size yet.
    .filter((c) => c.getContext("2d").getImageData(0, 0, c.width, c.height).data.some(Boolean))
    .map((c) => c.id)"""
HISS = np.random.default_rng(0).normal(0, 1e-3, 150 * 16000).astype(np.float32)
"""Pure silence would count as a dead microphone."""
CHARTS = {"mouth", "level", "audio", "video", "weight"}


@pytest.fixture(scope="module")
def browser():
    need_programs("chromium")
    offline = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=offline)


@contextmanager
def monitored(browser, *arguments, **options):
    """A run and its page, which is opened without the address's last slash."""
    with closing(browser.new_context()) as window:
        errors, page = [], window.new_page()
        window.on("weberror", lambda error: errors.append(error.error))
        with Running(*arguments, "--monitor", "--json", **options) as run:
            page.goto(run.logged(r"monitor at (\S+)/\n", 60)[1])
            yield run, page
            assert not errors
            assert page.locator("img").count() == 0


def commands(page):
    """Each listed command and its source, oldest first."""
    items = [item.splitlines() for item in page.locator("#heard .final:visible").all_inner_texts()]
    assert all(re.match(r"\d+:\d\d:\d\d", lines[0]) for lines in items), items
    return [(lines[1], re.sub(r", at [\d.]+ s$", "", lines[-1])) for lines in reversed(items)]


def inked(page):
    return set(page.locator("canvas:visible").evaluate_all(INKED))


def node(page, name):
    """Its state, rate, delay, bad frames and restarts."""
    return page.locator(f"#nodes tr:has(td:text-is('{name}')) td").all_inner_texts()[1:]


def assert_looks_dead(page, why):
    expect(page.locator("#condition")).to_contain_text(why)
    expect(page.locator("#said")).to_have_text("Not listening")
    expect(page.locator("#mute")).to_be_disabled()
    assert not inked(page)
    assert node(page, "decoder")[1:3] == ["\N{EN DASH}"] * 2


def test_every_command_of_many_files_stays_under_its_own_name(browser, paths, said, tmp_path):
    files = [shutil.copy(paths[n % 8], tmp_path / f"{n} {MARKUP}.mkv") for n in range(66)]
    expected = [(said[n % 8], str(file)) for n, file in enumerate(files)]
    with monitored(browser, "replay", *files, "-m", TALKER_MODEL, "--speed", 10) as (run, page):
        expect(page.locator("#heard .final").nth(2)).to_be_attached()
        page.reload()
        second = page.context.new_page()
        second.goto(page.url)
        assert run.finish(240) == 0
        printed = finals(map(json.loads, run.take_lines()))
        assert [(event["text"], event["source"]) for event in printed] == expected
        for tab in (page, second):
            assert_looks_dead(tab, "The run ended at")
            assert commands(tab) == expected
        for number in (0, 65, 13):
            page.select_option("#source", str(files[number]))
            assert commands(page) == [expected[number]]


def test_on_a_phone_it_says_what_is_wrong_with_each_file(browser, spoken, paths, tmp_path):
    sound, grammar = tmp_path / f"{'a-long-name-' * 8}.mkv", tmp_path / "grammar"
    write_clip(sound, np.concatenate([spoken[1][1], spoken[7][1], HISS]), [])
    (broken := tmp_path / "broken.mkv").write_text("not a video")
    grammar.write_text(f"public <order> = start (fan | pump) {{what={MARKUP}}};")
    arguments = [*[paths[0]] * 3, broken, sound, "-m", TALKER_MODEL, "--grammar", grammar]
    with monitored(browser, "replay", *arguments) as (run, page):
        page.set_viewport_size(PHONE)
        wait_until(lambda: inked(page) == CHARTS)
        expect(page.locator("#grammars li")).to_have_text(["start pump", "start fan"])
        layout = page.locator("#charts").bounding_box()
        expect(page.locator("#said")).to_have_text(re.compile(r"Rejected: \w+ \w+"))
        expect(page.locator("#notices")).to_contain_text("broken.mkv")
        expect(page.locator("#heard .final")).to_have_count(4)
        newest = page.locator("#heard .final").first.inner_text()
        assert re.search(r"start pump\nconfidence \d+%, decided by sound\n", newest)
        assert f"intent order, what = {MARKUP}" in newest

        expect(page.locator("#face")).to_have_text("No mouth is in view.")
        expect(page.locator("#condition")).to_have_text("No pictures are coming from camera.")
        assert inked(page) == {"level", "audio", "weight"}
        assert page.locator("#charts").bounding_box() == layout
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        assert page.locator("#audio").evaluate("c => c.width == c.clientWidth")
        assert page.locator("#heard").evaluate("list => list.scrollWidth == list.clientWidth")

        expect(page.locator("#said")).to_have_text("Waiting for a command")
        changes = """regions => new Promise((done) => {
            const watcher = new MutationObserver((changes) => done(changes.length));
            const everything = { subtree: true, childList: true, characterData: true };
            regions.forEach((region) => watcher.observe(region, everything));
            setTimeout(() => done(0), 1000);
        })"""
        assert page.locator("[aria-live], [role=status]").evaluate_all(changes) == 0

        os.killpg(run.process.pid, signal.SIGSTOP)
        try:
            assert_looks_dead(page, "It may be suspended")
        finally:
            os.killpg(run.process.pid, signal.SIGCONT)
        wait_until(lambda: "level" in inked(page))


def test_two_rooms_are_muted_given_a_grammar_and_outlast_faults(browser, clips, tmp_path):
    rooms = "".join(
        f"[nodes.{room}-microphone]\nkind = 'microphone'\n{playing([clip], 500)}\n"
        f"[nodes.{room}]\nkind = 'features'\ninputs = '{room}-microphone'\n"
        for room, clip in (("bench", clips[0]), ("door", clips[7]))
    )
    (graph := tmp_path / "rooms.toml").write_text(
        f"model = '{TALKER_MODEL}'\n{rooms}[nodes.audio-svm]\ninputs = ['bench', 'door']\n"
        "[nodes.fusion]\ninputs = 'audio-svm'\n[nodes.decoder]\ninputs = 'fusion'\n"
    )
    both = {("start fan", "bench"), ("stop saw", "door")}
    with monitored(browser, "run", graph) as (run, page):
        wait_until(lambda: set(commands(page)) == both, 60)

        page.click("#mute")
        expect(page.locator("#said")).to_have_text("Muted")
        time.sleep(1)
        run.take_lines()
        time.sleep(3)
        assert not finals(map(json.loads, run.take_lines()))
        page.get_by_role("button", name="Unmute").click()
        run.next_final()

        page.click("summary")
        page.fill("#draft", "stop the lathe")
        page.click("#try")
        expect(page.locator("#outcome.bad")).to_contain_text("lathe")
        page.fill("#draft", "[halt]\nstop saw")
        page.click("#try")
        expect(page.locator("#grammars li")).to_have_text(["stop saw"])
        expect(page.locator("#heard")).to_contain_text("intent halt")

        os.kill(run.nodes()["fusion"], signal.SIGKILL)
        expect(page.locator("#notices")).to_contain_text("fusion was ended by signal 9")
        wait_until(lambda: node(page, "fusion")[::4] == ["running", "1"])

        before = commands(page)
        os.kill(run.nodes()["monitor"], signal.SIGKILL)
        expect(page.locator("#notices")).to_contain_text("the monitor had stopped")
        wait_until(lambda: len(commands(page)) > len(before))
        assert commands(page)[: len(before)] == before
        assert node(page, "fusion")[4] == "1"
        page.click("#restore")
        expect(page.locator("#grammars li")).to_have_count(8)

        while run.process.poll() is None:
            with suppress(KeyError, ProcessLookupError, psutil.NoSuchProcess):
                os.kill(run.nodes()["decoder"], signal.SIGKILL)
            time.sleep(0.1)
        assert run.finish() == 1
        assert_looks_dead(page, "giving up on decoder")
        assert node(page, "decoder")[4] == "5"


def test_a_model_without_lips_has_only_the_sound_s_charts(browser, model, tmp_path):
    save_model(replace(model, video=None), lipless := tmp_path / "lipless.lipbus")
    write_clip(sound := tmp_path / "hiss.mkv", HISS[: 60 * 16000], [])
    with monitored(browser, "replay", sound, "-m", lipless, "--modality", "audio") as (_, page):
        wait_until(lambda: inked(page) == {"level", "audio"})
        expect(page.locator("canvas:visible")).to_have_count(2)
        expect(page.locator("#face")).to_contain_text("It has learnt no lips")
        expect(page.locator("#condition")).to_have_text("No faults now.")


def fill_with_hiss(microphone):
    def play():
        with suppress(subprocess.CalledProcessError):  # Until it is unplugged.
            microphone.play(HISS)

    threading.Thread(target=play, daemon=True).start()


def test_each_device_is_unplugged_and_plugged_in_again(browser, spoken):
    need_programs("pulseaudio", "pacat")
    need(importlib.util.find_spec("pyaudio"), "PyAudio, from the extra `live`")
    with closing(Microphone()) as microphone, closing(Camera(spoken[0][2][0])) as camera:
        arguments = ["listen", "-m", TALKER_MODEL, "--camera", camera.url]
        with monitored(browser, *arguments, env=microphone.env) as (run, page):
            condition = page.locator("#condition")
            fill_with_hiss(microphone)
            wait_until(lambda: inked(page) == CHARTS, 60)

            camera.is_plugged_in = False
            expect(condition).to_contain_text("No pictures are coming from camera")
            expect(page.locator("#face")).to_have_text("No mouth is in view.")
            assert "mouth" not in inked(page)
            assert node(page, "camera")[:2] == ["no signal", "\N{EN DASH}"]
            microphone.play(spoken[2][1])
            expect(page.locator("#headline")).to_contain_text(
                re.compile("start drill.*by sound.", re.S)
            )
            camera.is_plugged_in = True
            expect(condition).not_to_contain_text("No pictures")
            wait_until(lambda: "mouth" in inked(page))

            microphone.unplug()
            expect(condition).to_contain_text("No sound is coming from microphone")
            expect(page.locator("#silence")).to_have_text("(no sound)")
            wait_until(lambda: "level" not in inked(page))
            camera.play(spoken[3][2], delay=1)
            expect(page.locator("#headline")).to_contain_text("decided by lips")
            microphone.plug_in()
            expect(condition).not_to_contain_text("No sound")
            fill_with_hiss(microphone)
            wait_until(lambda: inked(page) == CHARTS)

            run.process.send_signal(signal.SIGINT)
            assert run.finish() == 0
            assert_looks_dead(page, "The run ended at")
