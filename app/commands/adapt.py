import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lipbus.commands import options
from lipbus.models.base.errors import printable


def command(
    model: Annotated[str, Argument(help="The model to start from. It is left as it is.")],
    output: options.Output,
    files: Annotated[
        list[Path] | None,
        Argument(help="Clips, or manifests of them. Without any, it records some."),
    ] = None,
    count: Annotated[int, Option(min=1, max=500, help="How many utterances to record.")] = 20,
    camera: options.Camera = None,
    microphone: options.Microphone = None,
    grammar: options.Grammar = None,
    seed: options.Seed = 0,
) -> None:
    """Learn a person's voice and lips, from utterances that need no transcripts."""
    from lipbus.clips.manifest import Clip, read_manifest
    from lipbus.clips.takes import load_takes
    from lipbus.models.base.files import check_output
    from lipbus.models.base.threads import cores
    from lipbus.models.base.ticks import Sound
    from lipbus.models.frontends.timeline.sound_track import RATE
    from lipbus.models.language.grammar import Grammar
    from lipbus.models.model_file import find_model, load_model, save_model
    from lipbus.models.training.adapting.adapt import adapt
    from lipbus.models.training.data.takes import make_take
    from lipbus.teaching.sitting import ask
    from lipbus.teaching.studio import Studio
    from lipbus.teaching.undoing import check_replaceable, keep_previous

    old = load_model(model)
    check_output(output, [find_model(model), *(files or [])], "model")
    check_replaceable(output)
    sentences = Grammar.read(grammar) if grammar else old.search.grammar
    old.search_for(sentences)  # One that the model cannot hear is refused before any recording.
    clips = [
        clip
        for file in files or []
        for clip in (
            read_manifest(file, False) if file.suffix.lower() in (".csv", ".tsv") else [Clip(file)]
        )
    ]
    takes = load_takes(clips, old.roi, old.area)
    if not files:
        with Studio(camera, microphone) as studio:
            studio.insist()
            for number in range(1, count + 1):
                said = ask(
                    studio, old.roi, f"[{number}/{count}] Say any command, a new one if you can"
                )
                takes.append(
                    make_take([Sound(0, said.samples, RATE)], said.frames, old.roi, old.area)
                )
    new = adapt(old, takes, seed, cores(), logging.getLogger("lipbus").info, sentences)
    keep_previous(output)
    save_model(new, output)
    used = new.report.adapted_takes - old.report.adapted_takes
    origin = f"the {used} of {len(takes)} clips that held a command"
    print(printable(f"Wrote {output}, from {origin}"))
