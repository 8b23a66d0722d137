from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from lipbus.commands import options


def command(
    which: Annotated[
        Literal["visual", "audio-visual"], Argument(help="The first paper, or the second.")
    ],
    manifest: Annotated[Path, Argument(help="Clips of one word each, with their speakers.")],
    output: Annotated[Path, Option("--output", "-o", help="A folder for the table and figures.")],
    words: Annotated[str, Option(help="Use only these words, such as one,two,three.")] = "",
    speaker: Annotated[str | None, Option(help="Use only this speaker, in four folds.")] = None,
    each: Annotated[
        int | None, Option(min=1, help="Use at most this many clips of a word by a speaker.")
    ] = None,
    exclude: Annotated[Path | None, Option(help="A manifest whose files must not be used.")] = None,
    roi: options.Roi = "face",
    lexicon: options.Lexicon = None,
    seed: options.Seed = 0,
    ray: options.Ray = None,
) -> None:
    """Repeat a paper's experiment, leaving one speaker out at a time."""
    from lipbus.clips.manifest import read_manifest, speaker_name
    from lipbus.evaluation.papers import Experiment, balanced
    from lipbus.models.base.text import words_of
    from lipbus.models.language.lexicon import read_lexicon

    barred = (
        {clip.path.resolve() for clip in read_manifest(exclude, needs_text=False)}
        if exclude
        else set()
    )
    clips = [clip for clip in read_manifest(manifest) if clip.path.resolve() not in barred]
    clips = balanced(clips, words_of(words), speaker and speaker_name(speaker), each, seed)
    output.mkdir(parents=True, exist_ok=True)
    experiment = Experiment(
        clips, output, roi, read_lexicon(lexicon) if lexicon else None, seed, ray
    )
    results = experiment.visual() if which == "visual" else experiment.audio_visual()
    speakers = len({clip.speaker for clip in clips})
    report = f"Word accuracy in percent; clips: {len(clips)}; speakers: {speakers}\n\n{results}\n"
    (output / f"{which}.md").write_text(report, encoding="utf-8")
    print(report, f"The table and figures are in {output}", sep="\n")
