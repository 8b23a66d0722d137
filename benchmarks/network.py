"""Hosts in network namespaces, as in the tests. Run it as root."""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from common import HERE, Row, main, s1_model
from graph import talking

sys.path.append(str(HERE.parent / "tests"))

from hosts import Hosts
from support import TALKER_MODEL
from test_machines import PLACES, alignment_errors, start, write_graph


def clocks() -> list[Row]:
    """Clocks 5 s apart and drifting 100 ppm, with 20 +- 10 ms of delay and 1% loss."""
    with tempfile.TemporaryDirectory() as folder:
        errors = np.abs(alignment_errors(Path(folder), 90))
    figures = [f"{each:.1f}" for each in np.percentile(errors, [50, 99, 100])]
    return [["stamps", "error, ms: median", "99%", "most"], [len(errors), *figures]]


def link() -> list[Row]:
    places = dict.fromkeys(PLACES, "c") | dict.fromkeys(("camera", "microphone", "features"), "a")
    with tempfile.TemporaryDirectory() as folder, Hosts() as hosts, ExitStack() as stack:
        graph = write_graph(
            Path(folder), f'files = ["{talking(sentences=40).path}"]', places, "live = true"
        )
        graph.write_text(graph.read_text().replace(str(TALKER_MODEL), str(s1_model())))
        _, server = (start(stack, hosts, graph, host) for host in "ac")
        server.next_final()
        sent = hosts.bytes_sent("a")
        time.sleep(10)
        rate, waits = (hosts.bytes_sent("a") - sent) * 8 / 10 / 1000, []
        for seconds in (1, 4, 15):
            hosts.lose("a", 100)
            time.sleep(seconds)
            server.take_lines()
            hosts.lose("a", 0)
            began = time.monotonic()
            server.lines.get(timeout=30)
            waits.append(f"{time.monotonic() - began:.1f}")
            server.next_final()
    return [["kbit/s", "words again, s, after a cut of 1 s", "4 s", "15 s"], [round(rate), *waits]]


if __name__ == "__main__":
    main(__doc__, clocks, link)
