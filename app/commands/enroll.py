from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from lipbus.commands import options


def command(
    phrases: Annotated[Path, Argument(help="Your commands, one a line, or a JSGF grammar.")],
    output: options.Output,
    takes: Annotated[
        int, Option(min=1, max=50, help="How many times to say each phrase or word.")
    ] = 5,
    folder: Annotated[
        Path | None, Option(help="Where takes are kept. [default: beside the model]")
    ] = None,
    camera: options.Camera = None,
    microphone: options.Microphone = None,
    roi: options.Roi = "face",
    seed: options.Seed = 0,
) -> None:
    """Record your own commands and train a model. Run it again to resume, or to add phrases."""
    from lipbus.models.base.files import check_output
    from lipbus.models.base.threads import one_thread
    from lipbus.models.language.grammar import Grammar
    from lipbus.models.recipe import read_recipe
    from lipbus.teaching.enrolment import Takes, record_takes
    from lipbus.teaching.studio import Studio
    from lipbus.teaching.training import train_and_save

    grammar = Grammar.read(phrases)
    check_output(output, [phrases], "model")
    kept = Takes(folder or output.with_suffix(".takes"))
    if owed := kept.owed(grammar, takes):
        try:
            with Studio(camera, microphone) as studio, one_thread():
                studio.insist()
                print(f"Takes are kept in {kept.manifest.parent}. Ctrl-C stops; nothing is lost.")
                record_takes(studio, roi, kept, owed)
        except KeyboardInterrupt:
            print(
                f"\nStopped with {len(kept.clips)} takes kept. The same command goes on from here."
            )
            raise Exit(130) from None
    train_and_save(kept.usable(grammar), output, read_recipe("default"), roi, grammar, seed=seed)
    print(f"Try it: lipbus listen --model {output} --monitor")
