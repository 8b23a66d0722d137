from typing import Annotated

from typer import Exit, Option

from lipbus.commands import options

REMEDIES = {
    "audio": "Plug a microphone in, close programs that use it, or pick one with --microphone.",
    "video": "Plug a camera in, close other programs that use it, or pick one with --camera. "
    "On Linux you must be in the group `video`.",
}


def command(
    camera: options.Camera = None,
    microphone: options.Microphone = None,
    seconds: Annotated[float, Option(min=1, max=60, help="How long to listen and watch.")] = 6,
) -> None:
    """List the devices, try them, and say how to fix what is wrong."""
    import contextlib
    import itertools
    import time

    from lipbus.models.base.errors import InputError, fit_to_show, printable
    from lipbus.models.base.ticks import Frame, Sound
    from lipbus.models.frontends.timeline.mouth_track import AREAS
    from lipbus.models.training.data.takes import make_take
    from lipbus.nodes.devices.portaudio import microphones
    from lipbus.nodes.devices.webcam import cameras
    from lipbus.teaching import checkup
    from lipbus.teaching.studio import Studio

    for kind, find in (("Cameras", cameras), ("Microphones", microphones)):
        found = {}
        with contextlib.suppress(InputError):
            found = find()
        listed = "; ".join(f"{number} {name}" for number, name in found.items())
        print(printable(f"{kind}: {listed or 'none'}"))
    with Studio(camera, microphone) as studio:
        findings = [
            checkup.Finding(
                {"audio": "microphone", "video": "camera"}[modality],
                problem,
                "lipbus can still read lips alone." if "PyAudio" in problem else REMEDIES[modality],
            )
            for modality, problem in studio.problems.items()
        ]
        pieces, start_ns = [], time.monotonic_ns()
        if studio.modalities:
            print(f"Face the camera and talk for {seconds:g} seconds...", flush=True)
            timely = itertools.takewhile(
                lambda p: p.time_ns < start_ns + seconds * 1e9, studio.pieces()
            )
            pieces = [
                p._replace(time_ns=p.time_ns - start_ns) for p in timely if p.time_ns >= start_ns
            ]
    sounds = [piece for piece in pieces if isinstance(piece, Sound)]
    frames = [piece for piece in pieces if isinstance(piece, Frame)]
    take = make_take(sounds, frames, "face", AREAS["lower-face"])
    findings += checkup.sound_findings(take, sounds) if sounds else []
    findings += checkup.picture_findings(take, frames) if frames else []
    findings += [checkup.offset_finding(take)] if sounds and frames else []
    for subject, fact, remedy in findings:
        print(
            fit_to_show(
                f"FIX {subject}: {fact}\n    {remedy}" if remedy else f"ok  {subject}: {fact}"
            )
        )
    named = {"audio": microphone, "video": camera}
    is_named_missing = any(named[modality] is not None for modality in studio.problems)
    raise Exit(int(is_named_missing or not checkup.is_usable(findings)))
