"""Hears typed commands, trains on a synthetic talker, and plays noisy clips through the graph."""

import json
import textwrap
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from lipbus.api.recognizer import load
from lipbus.clips.manifest import Clip, read_manifest
from lipbus.demo import talker
from lipbus.evaluation.results import table
from lipbus.launch.graph import Graph
from lipbus.launch.standard import play_files, set_on, standard_graph
from lipbus.launch.supervisor import Supervisor
from lipbus.models.base.threads import cores
from lipbus.models.base.ticks import Sound
from lipbus.models.frontends.timeline.sound_track import RATE
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.model import Model
from lipbus.models.model_file import save_model
from lipbus.models.recipe import PRETRAINED, read_recipe
from lipbus.models.training.augmenting import noise
from lipbus.models.training.data.takes import make_take, waveform
from lipbus.models.training.train import train
from lipbus.nodes.media.writer import write_clip
from lipbus.protocol.messages import Words

TAKES_EACH, SYNTHETIC_SNR = 3, -14
GRID_CLIPS, GRID_SNR = 5, 0
WORKSHOP_SPEECH = {
    0.5: "turn on the dust extractor",
    3.4: "set the speed to twenty five",
    6.8: "never open the blast gate",
    9.9: "set the feed to twenty",
    12.7: "what shall we have for lunch",
    15.5: "open the blast gate",
}
"""What `workshop.opus` says, by when it starts in seconds."""


def train_on_talker(seed: int = 0) -> Model:
    random, recipe, takes = np.random.default_rng(seed), read_recipe("default"), []
    for words in talker.SENTENCES * TAKES_EACH:
        samples, frames = talker.say(random, words)
        take = make_take([Sound(0, samples, RATE)], frames, "mouth", recipe.area)
        takes.append(replace(take, words=words))
    recipe = msgspec.structs.replace(
        recipe, training=msgspec.structs.replace(recipe.training, ticks=10_000)
    )
    return train(takes, recipe, "mouth", Grammar(talker.GRAMMAR), seed=seed, threads=cores())


def _replay(model: str, clips: Sequence[Clip], modalities: list[str]) -> list[list[str]]:
    graph = standard_graph(model, modalities)
    play_files(graph, [str(clip.path) for clip in clips], speed=0)
    set_on(graph, ["decoder"], reject=False)
    heard: dict[int, list[str]] = defaultdict(list)
    with Supervisor(Graph(graph, Path())) as supervisor:

        def announce() -> None:
            if len(modalities) == 2:
                print(f"Through {len(supervisor.processes)} processes: {supervisor.roll_call()}\n")

        for message in supervisor.run(announce):
            if isinstance(message, Words) and message.status == "final":
                heard[message.take] += message.text.split()
    return [heard[take] for take in range(len(clips))]


def _compare(model: str, clips: Sequence[Clip]) -> None:
    said = [clip.words for clip in clips]
    columns = [_replay(model, clips, modalities) for modalities in (["audio"], ["audio", "video"])]
    rows = [
        [" ".join(words) or "(nothing)" for words in row]
        for row in zip(said, *columns, strict=True)
    ]
    errors = [sum(map(count_errors, map(pair_up, said, column))) for column in columns]
    rows.append([f"wrong words, of {sum(map(len, said))}", *map(str, errors)])
    print(table(["said", "sound alone", "sound and lips"], rows), end="\n\n", flush=True)


def show_typed() -> None:
    grammar, sound = (Path(__file__).with_name(f"workshop.{kind}") for kind in ("txt", "opus"))
    print("Commands that were typed, with no training:\n")
    print(textwrap.indent(grammar.read_text(encoding="utf-8"), "    "))
    print("A synthetic voice says these, which shows how lipbus works, not how accurate it is.\n")
    events = [
        event
        for event in load(PRETRAINED, grammar=grammar).events(sound)
        if event.type != "partial"
    ]
    rows = []
    for start, said in WORKSHOP_SPEECH.items():
        own = [event for event in events if -0.5 < event.start - start < 2]
        results = (
            f"{e.intent} {json.dumps(e.slots)}" if e.type == "final" else f"rejected: {e.reason}"
            for e in own
        )
        rows.append([said, "; ".join(results) or "nothing"])
    print(table(["said", "result"], rows), end="\n\n", flush=True)


def show_talker(folder: Path) -> None:
    print("The talker here is synthetic: a drawn mouth and a formant voice. It shows how lipbus")
    print("works, not how accurate it is.\n")
    print(
        f"Training on {TAKES_EACH * len(talker.SENTENCES)} takes and their transcripts...",
        flush=True,
    )
    began, model = time.monotonic(), folder / "talker.lipbus"
    save_model(train_on_talker(), model)
    seconds = time.monotonic() - began
    print(f"Trained in {seconds:.0f} s. Now new takes, in babble at {SYNTHETIC_SNR} dB.")

    random, clips = np.random.default_rng(1), []
    takes = [talker.say(random, words) for words in talker.SENTENCES]
    for words, (samples, frames) in zip(talker.SENTENCES, takes, strict=True):
        babble = noise.crowd(random, len(samples), [take[0] for take in takes])
        clips.append(Clip(folder / f"{'-'.join(words)}.mkv", words))
        write_clip(
            clips[-1].path,
            samples + noise.at_snr(babble, noise.power(samples), SYNTHETIC_SNR),
            frames,
        )
    _compare(str(model), clips)


def show_grid(folder: Path, data: Path) -> None:
    print(f"Real video: {GRID_CLIPS} test sentences of GRID talker s1, in babble at {GRID_SNR} dB,")
    print("with the bundled model `grid`, which was trained on other sentences of his.", flush=True)
    random, clips = np.random.default_rng(1), []
    babble = waveform(Clip(data / "noise" / "babble.flac").open()[0])
    for clip in read_manifest(data / "grid" / "dev.csv")[:GRID_CLIPS]:
        sounds, frames = clip.open()
        samples = waveform(sounds)
        samples += noise.at_snr(
            noise.excerpt(random, babble, len(samples)), noise.power(samples), GRID_SNR
        )
        clips.append(Clip(folder / f"{clip.path.stem}.mkv", clip.words))
        write_clip(clips[-1].path, samples * 0.9 / np.abs(samples).max(), list(frames))
    _compare("grid", clips)
