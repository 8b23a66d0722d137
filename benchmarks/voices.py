"""Writes results/manifests/voices.csv: short phrases in synthetic voices, for `lipbus pretrain`.

Recordings of read books have few words said alone, few rare ones and few accents. It needs
espeak-ng, and `pip install piper-tts huggingface_hub`.
"""

import os
import subprocess
import wave
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import manifest, work
from huggingface_hub import hf_hub_download
from pocketsphinx import Decoder

from lipbus.clips.manifest import Clip
from lipbus.models.training.pretraining.dictionary import read_cmudict

BRITISH = ["en-gb", "en-gb-x-rp", "en-gb-x-gbclan", "en-gb-x-gbcwmd", "en-gb-scotland"]
VOICES = [
    ("en_US/john/medium", ["en-us"], 500),
    ("en_US/john/medium", ["en", "en-gb-x-rp", "en-gb-x-gbclan", "en-029"], 300),
    ("en_US/ljspeech/medium", ["en-us"], 500),
    ("en_GB/cori/high", ["en", "en", "en-gb-x-gbclan"], 450),
    ("espeak", [*BRITISH, "en-us"], 700),
]
"""Each with the accents in which eSpeak spells its phonemes, and its number of phrases."""
VARIANTS = [
    *(f"m{n}" for n in range(1, 8)),
    *(f"f{n}" for n in range(1, 6)),
    "klatt",
    "klatt2",
    "klatt3",
]
FREQUENCY_POWER = 0.55
"""Below 1, so that rare words come up too."""
random = np.random.default_rng(0)


def espeak(text: str, accent: str, path: Path) -> None:
    voice = f"{accent}+{random.choice(VARIANTS)}"
    options = ["-v", voice, "-s", random.integers(130, 210), "-p", random.integers(25, 75)]
    subprocess.run(["espeak-ng", *map(str, options), "-w", path, f"{text}."], check=True)


def piper(name: str) -> Callable[[str, str, Path], None]:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from piper import PiperVoice, SynthesisConfig

    file = f"en/{name}/{name.replace('/', '-')}.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{file}.json")
    voice = PiperVoice.load(hf_hub_download("rhasspy/piper-voices", file))

    def say(text: str, accent: str, path: Path) -> None:
        voice.config.espeak_voice = accent
        pace = SynthesisConfig(length_scale=random.uniform(0.85, 1.25))
        with wave.open(str(path), "wb") as sound:
            voice.synthesize_wav(text + random.choice(list("..!?")), sound, pace)

    return say


if __name__ == "__main__":
    sphinx, words = Decoder(loglevel="FATAL"), [word for word in read_cmudict() if word.isalpha()]
    logs = [sphinx.get_logmath().log_to_ln(sphinx.get_lm().prob([word])) for word in words]
    shares, clips = np.exp(FREQUENCY_POWER * np.array(logs)), []
    for speaker, accents, count in VOICES:
        say = espeak if speaker == "espeak" else piper(speaker)
        for _ in range(count):
            picked = random.choice(
                len(words), random.choice([1, 1, 2, 3, 4, 5]), p=shares / shares.sum()
            )
            clips.append(
                Clip(
                    work("voices") / f"{len(clips)}.wav",
                    tuple(words[n] for n in picked),
                    f"tts-{speaker}",
                )
            )
            say(" ".join(clips[-1].words), str(random.choice(accents)), clips[-1].path)
    print(manifest("voices", clips))
