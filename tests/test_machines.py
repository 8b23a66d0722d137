import importlib.util
import json
import os
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
from hosts import ADDRESSES, Hosts
from support import (
    ROOT,
    TALKER_MODEL,
    Running,
    events,
    graph_text,
    lipbus,
    need,
    need_programs,
    playing,
)

from lipbus.clips.manifest import Clip, write_manifest
from lipbus.protocol.messages import End
from lipbus.protocol.recordings import Recording

PLACES = {
    "camera": "a",
    "microphone": "b",
    "features": "a",
    "audio-svm": "b",
    "visual-svm": "c",
    "fusion": "c",
    "decoder": "c",
}
HOST_TABLES = "".join(
    f'[hosts.{name}]\naddress = "{address}"\n' for name, address in ADDRESSES.items()
)
SKEWED = ROOT / "tests" / "skewed_host.py"


@pytest.fixture(autouse=True)
def namespaces():
    need(os.geteuid() == 0, "root, to make network namespaces")
    need_programs("ip", "nft", "vde_switch", "wirefilter")


def write_graph(folder, sources, places=PLACES, top=""):
    path = folder / "graph.toml"
    path.write_text(graph_text(sources, HOST_TABLES, hosts=places, top=f'key = "graph.key"\n{top}'))
    lipbus("keys", path)
    return path


def start(stack, hosts, graph, host, *options, **more):
    return stack.enter_context(
        Running("run", graph, "--host", host, "--json", *options, prefix=hosts.on(host), **more)
    )


@pytest.mark.parametrize("order", ["abc", "cba"])
def test_three_hosts_on_a_bad_network_give_one_machines_events(tmp_path, clips, paths, order):
    graph = write_graph(tmp_path, playing(clips[:3], speed=0))
    with Hosts("20+10") as hosts, ExitStack() as stack:
        hosts.lose("a", 1)
        running = {host: (start(stack, hosts, graph, host), time.sleep(1))[0] for host in order}
        assert [each.finish(90) for each in running.values()] == [0, 0, 0]
    assert [*map(json.loads, running["c"].take_lines())] == events(
        "transcribe", *paths[:3], "-m", TALKER_MODEL
    )


def test_ray_runs_the_graph_and_spreads_training_and_folds(tmp_path, clips, paths):
    need(importlib.util.find_spec("ray"), "Ray, from the extra `ray`")
    graph = write_graph(
        tmp_path, playing(clips[:3], speed=0), {"camera": "a", "microphone": "b", "features": "a"}
    )
    write_manifest(
        tmp_path / "m.csv", [Clip(clip.path, clip.words, who) for clip in clips[:4] for who in "xy"]
    )
    folds = [
        "eval",
        "hybrid-decision",
        tmp_path / "m.csv",
        "--roi",
        "mouth",
        "--leave-one-speaker-out",
        "--json",
    ]
    with Hosts() as hosts:
        ray = ["--ray", hosts.start_ray()]
        heard = events("run", graph, *ray, prefix=hosts.on("c"))
        spread = lipbus(*folds, *ray, prefix=hosts.on("c")).stdout
    assert heard == events("transcribe", *paths[:3], "-m", TALKER_MODEL)
    assert spread == lipbus(*folds).stdout


def test_two_machines_need_little_bandwidth_and_outlast_a_cut_link(tmp_path, clips, said):
    places = dict.fromkeys(PLACES, "c") | dict.fromkeys(("camera", "microphone", "features"), "a")
    graph = write_graph(tmp_path, playing(clips, 20), places, "live = true")
    with Hosts() as hosts, ExitStack() as stack:
        _, server = (start(stack, hosts, graph, host) for host in "ac")
        server.next_final()
        sent, began = hosts.bytes_sent("a"), time.monotonic()
        for _ in range(2):
            server.next_final()
        assert (hosts.bytes_sent("a") - sent) * 8 / (time.monotonic() - began) < 1e6
        hosts.lose("a", 100)
        time.sleep(5)
        server.take_lines()
        hosts.lose("a", 0)
        assert server.next_final()["text"] in said
        server.logged("a gap in features")


def alignment_errors(folder, seconds):
    """How far, in milliseconds, host a's stamps are from those of the host with `features`."""
    graph = write_graph(folder, "", dict.fromkeys(PLACES, "c") | {"microphone": "a"}, "live = true")
    text = graph.read_text()
    for name, kind in (("microphone", "Stamps"), ("camera", "PictureStamps")):
        text = text.replace(f"[nodes.{name}]", f'[nodes.{name}]\nkind = "{SKEWED}:{kind}"')
    graph.write_text(text)
    with Hosts("20+10") as hosts, ExitStack() as stack:
        hosts.lose("a", 1)
        start(stack, hosts, graph, "c", "--record", folder / "r.mcap")
        start(stack, hosts, graph, "a", program=[sys.executable, SKEWED, "5", "100"]).logged(
            "ready"
        )
        time.sleep(seconds)
    offsets = [
        np.array(
            [
                each.time_ns - int(each.stream)
                for each in Recording(folder / "r.mcap").messages([topic])
                if each and not isinstance(each, End)
            ]
        )
        for topic in ("microphone", "camera")
    ]
    return (offsets[0] - int(np.median(offsets[1]))) / 1e6


def test_clocks_five_seconds_apart_and_drifting_are_aligned(tmp_path):
    errors = alignment_errors(tmp_path, 12)
    assert len(errors) > 50
    assert np.percentile(np.abs(errors), 95) < 10
