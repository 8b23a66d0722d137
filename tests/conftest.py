import importlib.util
import os
import socket

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from stage import Microphone
from support import DATA, TALKER_MODEL, need, need_programs

from lipbus.clips.manifest import Clip
from lipbus.demo import talker
from lipbus.models.model_file import load_model
from lipbus.nodes.media.writer import write_clip

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    need(DATA.exists(), "the recordings in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def model():
    return load_model(TALKER_MODEL)


@pytest.fixture(scope="session")
def spoken():
    """Each of the synthetic talker's sentences as words, samples and frames."""
    random = np.random.default_rng(7)
    return [(words, *talker.say(random, words)) for words in talker.SENTENCES]


@pytest.fixture(scope="session")
def clips(spoken, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    made = [Clip(folder / f"{'-'.join(words)}.mkv", words) for words, _, _ in spoken]
    for clip, (_, samples, frames) in zip(made, spoken, strict=True):
        write_clip(clip.path, samples, frames)
    return made


@pytest.fixture(scope="session")
def paths(clips):
    return [clip.path for clip in clips]


@pytest.fixture(scope="session")
def said(clips):
    return [" ".join(clip.words) for clip in clips]


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture
def microphone():
    need_programs("pulseaudio", "pacat")
    need(importlib.util.find_spec("pyaudio"), "PyAudio, from the extra `live`")
    device = Microphone()
    yield device
    device.close()
