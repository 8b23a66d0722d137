"""What a few seconds from the devices show, and how to put right what is wrong."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lipbus.models.base.ticks import TICK_RATE, Frame, Sound
from lipbus.models.frontends.front_end import levels
from lipbus.models.stages.fusion.offset import MAX_LAG
from lipbus.models.training.aligning.offset import estimate_offset
from lipbus.models.training.data.takes import Take
from lipbus.teaching.listening import CLIPPED_SHARE, QUIETEST_SPEECH, RISE_DECIBELS

SLOWEST_RATE, DARKEST = 20, 35


class Finding(NamedTuple):
    subject: str
    fact: str
    remedy: str = ""


def is_usable(findings: Sequence[Finding]) -> bool:
    """Whether speech was heard well or a face was seen. Either is enough to work from."""
    return any(each.subject in ("level", "face") and not each.remedy for each in findings)


def sound_findings(take: Take, sounds: Sequence[Sound]) -> Iterator[Finding]:
    if len(take.sound) < 1600:
        yield Finding(
            "level", "digital silence", "Unmute the microphone, or pick another with --microphone."
        )
        return
    decibels = levels(np.resize(take.sound, (len(take.sound) // 800, 800)))
    floor, peak = np.percentile(decibels, [15, 98])
    remedy = ""
    if np.mean(np.abs(take.sound) > 0.985) > CLIPPED_SHARE:
        remedy = "It clips. Turn the input volume down, or move back."
    elif peak < max(floor + RISE_DECIBELS, QUIETEST_SPEECH):
        remedy = "No speech stood out. If you spoke, turn the input volume up or come closer."
    yield Finding(
        "level", f"peak {peak:.0f} dB, background {floor:.0f} dB, at {sounds[0].rate} Hz", remedy
    )


def picture_findings(take: Take, frames: Sequence[Frame]) -> Iterator[Finding]:
    seconds = (frames[-1].time_ns - frames[0].time_ns) / 1e9
    rate, (height, width) = (len(frames) - 1) / max(seconds, 1e-3), frames[-1].pixels.shape
    remedy = "Add light: cameras slow down when it is dim." * (rate < SLOWEST_RATE)
    yield Finding("frame rate", f"{rate:.0f} fps at {width}x{height}", remedy)
    share = min(take.seen.sum() / max(seconds * TICK_RATE, 1), 1)
    remedy = "Face the camera from within two metres." * bool(share < 0.9)
    if remedy and frames[-1].pixels.mean() < DARKEST:
        remedy = "The picture is dark. Uncover the lens, or add light."
    yield Finding("face", f"in view {share:.0%} of the time", remedy)


def offset_finding(take: Take) -> Finding:
    offset = estimate_offset([take])
    if offset is None:
        return Finding(
            "offset", "unknown", "Talk all the while, facing the camera, to have it measured."
        )
    side = "behind" if offset > 0 else "ahead of"
    fact = f"the picture is {abs(offset) * 1000:.0f} ms {side} the sound"
    remedy = "That is more than lipbus corrects. Use wired devices." * (
        abs(offset) > MAX_LAG / TICK_RATE
    )
    return Finding("offset", fact, remedy)
