"""Whose lips are read, which voices are refused, and what the picture costs.

The scenes are put together in memory from GRID clips, and heard with default settings. `grid` was
trained on the talkers of others.csv; to the two models of s1 they are strangers.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
from common import BABBLE, DATA, GRAMMAR, Row, grid, lipbus, main, s1_model, sound_of, work

from lipbus.clips.manifest import Clip
from lipbus.evaluation.noises import Noise, find_noise
from lipbus.models.base.arrays import Floats, Picture
from lipbus.models.base.threads import one_thread
from lipbus.models.base.ticks import Frame, Sound
from lipbus.models.frontends.face.networks import Networks
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.model import Model
from lipbus.models.model_file import load_model
from lipbus.models.pipeline import BLOCK, PATIENCE_NS, Pipeline, new_extractor
from lipbus.models.stages.decoder.rejector import CONFLICT, OTHER_SPEAKER
from lipbus.models.training.augmenting import noise

N_CLIPS, TURNS = 50, 4
FRAMES, FRAME_NS, RATE = 75, 40_000_000, 16_000
NEARER = 1.3
"""How many times as large the bystander's face is."""


class Scene(NamedTuple):
    words: tuple[str, ...]
    """What the sound says."""
    sound: Floats
    pictures: Sequence[Picture]


@cache
def scene_of(clip: Clip) -> Scene:
    pictures = [frame.pixels for frame in clip.open()[1]]
    sound = np.pad(sound_of(clip), (0, RATE))[: 3 * RATE]
    return Scene(clip.words, sound, (pictures + pictures[-1:] * FRAMES)[:FRAMES])


def talkers() -> dict[str, list[Scene]]:
    """Each has as many clips. Those of s1 whose face is damaged in the corpus are left out."""
    others = grid("others")
    spread = [others[n] for n in np.linspace(0, len(others) - 1, N_CLIPS).astype(int)]
    own = islice(filter(_shows_a_face, map(scene_of, grid("dev")[::-1])), N_CLIPS)
    return {"s1": [*own], "others": [*map(scene_of, spread)]}


def _shows_a_face(scene: Scene) -> bool:
    return all(Networks().detect(picture, 180 + 144j, 360) for picture in scene.pictures[15::15])


def models() -> dict[str, Model]:
    adapted = work("models") / "english-s1-100.lipbus"
    if not adapted.exists():
        clips = [clip.path for clip in grid("train-100")]
        lipbus("adapt", "english", *clips, "--grammar", GRAMMAR, "-o", adapted)
    paths = {"grid": "grid", "trained on s1": s1_model(), "english adapted to s1": adapted}
    return {name: load_model(path) for name, path in paths.items()}


def frozen(pictures: Sequence[Picture]) -> list[Picture]:
    return [pictures[-1]] * FRAMES


def resting(pictures: Sequence[Picture]) -> list[Picture]:
    """The clip's last third of a second, back and forth."""
    return ([*pictures[-8:], *pictures[-2:-8:-1]] * FRAMES)[:FRAMES]


def barely_moving(pictures: Sequence[Picture]) -> list[Picture]:
    """The middle of the sentence, at a tenth of its speed."""
    places = (divmod(number / 10 + 30, 1) for number in range(FRAMES))
    return [
        cv2.addWeighted(pictures[int(at)], 1 - share, pictures[int(at) + 1], share, 0)
        for at, share in places
    ]


def busy(pictures: Sequence[Picture]) -> list[Picture]:
    """The sentence backwards and without its pauses, as of someone chewing."""
    return ([*pictures[55:20:-1], *pictures[20:55]] * 2)[:FRAMES]


def beside(pictures: Sequence[Picture], nearer: Sequence[Picture]) -> list[Picture]:
    def enlarged(picture: Picture) -> Picture:
        return cv2.resize(picture, None, fx=NEARER, fy=NEARER)[-288:, 50:410]

    return [np.hstack((enlarged(b), a)) for a, b in zip(pictures, nearer, strict=True)]


def taking_turns(first: Sequence[Scene], second: Sequence[Scene]) -> Scene:
    """Each rests while the other speaks."""
    said, pictures = [], []
    for number, (one, other) in enumerate(zip(first, second, strict=True)):
        said.append(other if number % 2 else one)
        far, near = (x.pictures if x is said[-1] else resting(x.pictures) for x in (one, other))
        pictures += beside(far, near)
    words = tuple(word for each in said for word in each.words)
    return Scene(words, np.concatenate([each.sound for each in said]), pictures)


@cache
def _noise(name: str) -> Noise:
    return find_noise(name, [])


def in_noise(name: str, snr: float, scene: Scene, seed: int) -> Scene:
    return scene._replace(sound=_noise(name).added_to(scene.sound, snr, seed))


def mouthed(scene: Scene, seed: int) -> Scene:
    return scene._replace(sound=noise.pink(np.random.default_rng(seed), len(scene.sound)) / 1000)


SOUNDS: dict[str, Callable[[Scene, int], Scene]] = {
    "quiet": lambda scene, _: scene,
    "babble, 0 dB": partial(in_noise, str(BABBLE), 0),
    "babble, -10 dB": partial(in_noise, str(BABBLE), -10),
    "second talker, 0 dB": partial(in_noise, str(DATA / "grid" / "others.csv"), 0),
    "mouthed": mouthed,
}


def frames_of(pictures: Sequence[Picture], step_ns: int = FRAME_NS) -> list[Frame]:
    return [Frame(number * step_ns, picture) for number, picture in enumerate(pictures)]


class Heard(NamedTuple):
    said: tuple[str, ...]
    found: tuple[str, ...]
    """The words of the finals."""
    is_refused: bool
    """Whether a sentence was rejected because the streams did not agree."""


def heard(model: Model, scenes: Iterable[Scene], sound: str = "quiet") -> list[Heard]:
    search, results = model.search_for(Grammar(GRAMMAR.read_text())), []
    for seed, scene in enumerate(scenes):
        words, samples, pictures = SOUNDS[sound](scene, seed)
        pipeline = Pipeline(model, search=search)
        events = list(pipeline.run([Sound(0, samples, RATE)], frames_of(pictures)))
        found = tuple(word.word for each in events if each.type == "final" for word in each.words)
        is_refused = any(each.reason in (CONFLICT, OTHER_SPEAKER) for each in events)
        results.append(Heard(words, found, is_refused))
    return results


def word_error(results: Sequence[Heard]) -> str:
    errors = sum(count_errors(pair_up(each.said, each.found)) for each in results)
    return f"{100 * errors / sum(len(each.said) for each in results):.1f}"


def bystanders(sounds: Sequence[str] = ("quiet", "babble, 0 dB")) -> list[Row]:
    """s1 beside each of the other talkers, who is nearer. Turns are set against the same, apart."""
    own, others = talkers().values()

    def with_bystander(change: Callable[[Sequence[Picture]], list[Picture]]) -> Iterator[Scene]:
        for scene, other in zip(own, others, strict=True):
            yield scene._replace(pictures=beside(scene.pictures, change(other.pictures)))

    starts = range(0, len(own) - TURNS + 1, TURNS)
    columns: dict[str, Callable[[], Iterator[Scene]]] = {
        "alone": lambda: iter(own),
        "beside a silent face": partial(with_bystander, resting),
        "beside a busy mouth": partial(with_bystander, busy),
        "apart": lambda: ((others if n % 2 else own)[n] for n in range(len(starts) * TURNS)),
        "taking turns": lambda: (taking_turns(own[n:][:TURNS], others[n:][:TURNS]) for n in starts),
    }
    rows = [
        [f"{name}, {sound}", *(word_error(heard(model, x(), sound)) for x in columns.values())]
        for name, model in models().items()
        for sound in sounds
    ]
    return [["word error, %", *columns], *rows]


def voices() -> list[Row]:
    """Clean sound over a face that is not its speaker's. A wrong command is not the sound's."""
    changes, rows = [frozen, barely_moving, resting], []
    for name, model in models().items():
        for who, scenes in talkers().items():
            following = [*scenes[1:], scenes[0]]
            crossed = (
                a._replace(pictures=b.pictures) for a, b in zip(scenes, following, strict=True)
            )
            counts = [sum(each.found not in ((), each.said) for each in heard(model, crossed))]
            for change in changes:
                changed = (scene._replace(pictures=change(scene.pictures)) for scene in scenes)
                counts.append(sum(bool(each.found) for each in heard(model, changed)))
            rows.append([f"{name}, on {who}", *(f"{100 * n / len(scenes):.0f}" for n in counts)])
    accepted = [f"accepted: {change.__name__.replace('_', ' ')}" for change in changes]
    return [["%", "wrong: another sentence mouthed", *accepted], *rows]


def speakers() -> list[Row]:
    """The face is the speaker's, so none of these should be refused."""

    def cell(results: Sequence[Heard]) -> str:
        return f"{word_error(results)} ({sum(each.is_refused for each in results)})"

    rows = [
        [f"{name}, on {who}", *(cell(heard(model, scenes, sound)) for sound in SOUNDS)]
        for name, model in models().items()
        for who, scenes in talkers().items()
    ]
    return [[f"word error, % (clips of {N_CLIPS} refused)", *SOUNDS], *rows]


def _cost(model: Model, frames: Sequence[Frame], batch: int, settling: int) -> str:
    """After so many frames. The least of a few runs, since other work only adds to it."""
    costs = []
    for _ in range(5):
        extractor = new_extractor(model, ["video"], PATIENCE_NS)
        for number, frame in enumerate(frames):
            if number == settling:
                began = time.process_time()
            extractor.push(frame, batch)
        extractor.end("video")
        costs.append(time.process_time() - began)
    return f"{min(costs) * 1e12 / (frames[-1].time_ns - frames[settling].time_ns):.1f}"


def cpu() -> list[Row]:
    """Tracking, cropping and lip features, on decoded pictures with a camera's noise."""
    model, random = load_model("grid"), np.random.default_rng(0)
    talk, other = (scene_of(grid(name)[0]).pictures for name in ("dev", "others"))

    def filmed(pictures: Sequence[Picture], width: int, height: int, rate: int = 25) -> list[Frame]:
        """Twelve seconds, to and fro. The first two, in which faces are sought, are not timed."""
        scale, made = min(height / 288, width / pictures[0].shape[1]), []
        grain = random.normal(0, 2, (7, height, width)).astype(np.float32)
        for number, picture in enumerate(pictures):
            sized = cv2.resize(picture, None, fx=scale, fy=scale)
            padding = (0, height - len(sized)), (0, width - sized.shape[1])
            noisy = np.pad(sized, padding, "edge") + grain[number % len(grain)]
            made.append(noisy.clip(0, 255).astype(np.uint8))
        loop = [*made, *made[::-1]] * 2
        return frames_of([loop[n * 25 // rate] for n in range(12 * rate)], 10**9 // rate)

    room = frozen([talk[0][:, -100:]])
    inputs = {
        "speaking, 360x288": lambda: filmed(talk, 360, 288),
        "speaking, 640x480 at 30 fps": lambda: filmed(talk, 640, 480, 30),
        "speaking, 1080p at 60 fps (read as 960x540)": lambda: filmed(talk, 960, 540, 60),
        "two faces, 640x480": lambda: filmed(beside(talk, resting(other)), 640, 480),
        "a still face, 640x480 at 30 fps": lambda: filmed(frozen(talk), 640, 480, 30),
        "no face, 640x480 at 30 fps": lambda: filmed(room, 640, 480, 30),
    }
    rows = [["a clip of 3 s, 360x288", *(_cost(model, frames_of(talk), n, 0) for n in (BLOCK, 1))]]
    for name, make in inputs.items():
        frames = make()
        rows.append([name, *(_cost(model, frames, n, len(frames) // 6) for n in (BLOCK, 1))])
    return [["CPU ms a second", "from a file", "live"], *rows]


if __name__ == "__main__":
    with one_thread():
        main(__doc__, bystanders, voices, speakers, cpu)
