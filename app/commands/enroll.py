from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from lipbus.commands import options
from lipbus.models.base.errors import printable


def command(
    phrases: Annotated[Path, Argument(help="Your commands, one a line, or a JSGF grammar.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The model file to write. [default: PHRASES as .lipbus]"),
    ] = None,
    speaker: Annotated[
        str, Option(metavar="NAME", help="Whose takes these are. A new name adds a person.")
    ] = "",
    takes: Annotated[
        int | None,
        Option(
            min=1,
            max=50,
            help="How many times to say each phrase or word. [default: 2; English: 25 in all]",
        ),
    ] = None,
    language: Annotated[
        Literal["auto", "english", "other"], Option(help="What the commands are said in.")
    ] = "auto",
    folder: Annotated[
        Path | None, Option(help="Where takes are kept. [default: beside the model]")
    ] = None,
    camera: options.Camera = None,
    microphone: options.Microphone = None,
    roi: options.Roi = "face",
    seed: options.Seed = 0,
) -> None:
    """Record your commands and make a model. Run it again to resume, or add phrases or people."""
    from lipbus.models.base.files import check_output
    from lipbus.models.base.threads import one_thread
    from lipbus.models.language.grammar import Grammar
    from lipbus.teaching.enrolment import Enrolment
    from lipbus.teaching.keyboard import keys
    from lipbus.teaching.sitting import REDO, Sitting, how_long
    from lipbus.teaching.studio import Studio
    from lipbus.teaching.takes import Takes
    from lipbus.teaching.undoing import check_replaceable

    grammar, output = Grammar.read(phrases), output or phrases.with_suffix(".lipbus")
    check_output(output, [phrases], "model")
    check_replaceable(output)
    kept = Takes(folder or output.with_suffix(".takes"))
    enrolment = Enrolment(grammar, kept, speaker, takes, language)
    if enrolment.owed():
        try:
            with Studio(camera, microphone) as studio, one_thread(), keys() as typed:
                studio.insist()
                if "audio" not in studio.modalities and not kept.usable(grammar):
                    enrolment.language = "other"  # Lips alone are taught word by word.
                if enrolment.is_english:
                    print("English needs no enrolment, but it teaches your voice and your lips.")
                print(how_long([words for words, _ in enrolment.owed()]))
                print(printable(f"Takes are kept in {kept.manifest.parent}."))
                print(f"Press {REDO} to redo the last take. Ctrl-C stops; nothing is lost.")
                Sitting(studio, roi, enrolment, typed).run()
        except KeyboardInterrupt:
            print(
                f"\nStopped with {len(kept.clips)} takes kept. The same command goes on from here."
            )
            raise Exit(130) from None
    enrolment.teach(output, roi, seed)
    print(printable(f"Try it: lipbus listen --model {output} --monitor"))
