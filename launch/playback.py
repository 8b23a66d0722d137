"""The graph that replays a recording from one of its stages."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

import msgspec

from lipbus.launch.kinds import STAGES
from lipbus.launch.standard import DEPTHS, STARTS
from lipbus.models import format1
from lipbus.models.base.errors import InputError
from lipbus.models.base.settings import Table, unknown
from lipbus.models.model import Model
from lipbus.protocol.messages import Message, Words
from lipbus.protocol.recordings import Recording

SAME_SECONDS = 0.1
"""A word that has moved by less than this has not changed."""

log = logging.getLogger("lipbus")


def playback_graph(
    recording: Recording, model_name: str, model: Model, start: str | None, speed: float
) -> Table:
    """Players stand in for everything above `start`: by default, the first stage that can rerun.

    Only built-in kinds of node are rerun, so a recording cannot make us load code.
    """
    nodes = recording.description.nodes
    recorded = {node.topic: node for node in nodes.values() if node.recorded}
    first = min((DEPTHS.get(node.carries, 99) for node in recorded.values()), default=99) + 1
    if start is not None and (start not in STARTS or start == "capture"):
        raise unknown("stage", start, list(STARTS)[1:])
    depth = first if start is None else STARTS[start]
    if not first <= depth <= STARTS["decoder"]:
        raise InputError(f"{recording.path} does not hold the input of {start or 'any stage'}")
    fingerprints = model.features_fingerprint(), format1.features_fingerprint(model)
    if depth == STARTS["svm"] and recording.description.features not in fingerprints:
        raise InputError(f"{model_name} does not use the kind of features that were recorded")
    if depth > STARTS["svm"] and recording.description.units != model.units.fingerprint():
        raise InputError(
            f"{model_name} has other units than the recording; replay from an earlier stage"
        )
    rerun: dict[str, Table] = {
        name: {"kind": node.kind, "topic": node.topic, "inputs": node.inputs}
        for name, node in nodes.items()
        if node.kind in STAGES and DEPTHS.get(node.carries, -1) >= depth
    }
    if "video" not in model.modalities:
        _leave_out_pictures(rerun, recording, model_name)
    _mute_again(rerun, recording)
    made = {node["topic"] for node in rerun.values()}
    players = {
        topic: {
            "kind": "player",
            "path": str(recording.path.absolute()),
            "recorded_topic": topic,
            "gives": recorded[topic].carries,
            "speed": speed,
        }
        for node in rerun.values()
        for topic in node["inputs"]
        if topic not in made and topic in recorded
    }
    return {"model": model_name, "nodes": players | rerun}


def _leave_out_pictures(rerun: dict[str, Table], recording: Recording, model_name: str) -> None:
    cameras = {n.topic for n in recording.description.nodes.values() if n.carries == "picture"}
    for node in rerun.values():
        node["inputs"] = [topic for topic in node["inputs"] if topic not in cameras]
        if not node["inputs"]:
            raise InputError(
                f"{recording.path} has a stream without sound, and {model_name} reads no lips"
            )


def _mute_again(rerun: dict[str, Table], recording: Recording) -> None:
    if recording.description.lacks_mutes:
        log.warning("its decoder ran on another host, so the recording holds none of its mutes")
    for name, switches in recording.mutes().items():
        if name in rerun:
            log.info("%s was muted at times, and will be at the same times", name)
            rerun[name]["recorded_mutes"] = msgspec.to_builtins(switches)


def _verdicts(messages: Iterable[Message | None]) -> dict[tuple[str, int], list[Words]]:
    by_stream = defaultdict(list)
    for message in messages:
        if isinstance(message, Words) and message.status != "partial":
            by_stream[message.stream, message.take].append(message)
    return by_stream


def differences(recording: Recording, replayed: Iterable[Message]) -> Iterator[str]:
    """Where the replay's finals and rejections are not the recording's, in words."""
    decoders = [
        n for n in recording.description.nodes.values() if n.kind == "decoder" and n.recorded
    ]
    if not decoders:
        raise InputError(f"{recording.path} holds no words to compare with")
    old, new = _verdicts(recording.messages([n.topic for n in decoders])), _verdicts(replayed)
    for key in sorted(old.keys() | new.keys()):
        for start, change in _changes(old[key], new[key]):
            yield f"{key[0]} at {start:.2f} s: {change}"


def _changes(old: list[Words], new: list[Words]) -> Iterator[tuple[float, str]]:
    was, now = (
        [repr(each.text) if each.status == "final" else "a rejection" for each in side]
        for side in (old, new)
    )
    for change, a, b, c, d in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
        if change != "equal":
            recorded, replayed = ", ".join(was[a:b]) or "nothing", ", ".join(now[c:d]) or "nothing"
            yield (old[a:b] + new[c:d])[0].start, f"recorded {recorded}, now {replayed}"
            continue
        for before, after in zip(old[a:b], new[c:d], strict=True):
            if abs(before.start - after.start) + abs(before.end - after.end) > 2 * SAME_SECONDS:
                yield before.start, f"{before.text!r} is now at {after.start:.2f} s"
