from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from lipbus.commands import options
from lipbus.models.base.errors import InputError


def command(
    model: Annotated[str, Argument(help="A model. To leave speakers out, a recipe will also do.")],
    manifest: Annotated[Path, Argument(help="The clips to test on.")],
    noise: Annotated[
        list[str] | None,
        Option(
            help="white, pink, wind, machine, clatter, babble, talker, or a file, folder or "
            "manifest. May be repeated."
        ),
    ] = None,
    snr: Annotated[
        list[str] | None, Option(help="SNRs in dB, such as -10,0,10. [default: 0]")
    ] = None,
    snr_at_peaks: Annotated[
        bool,
        Option("--snr-at-peaks", help="The SNR compares the loudest 128 ms, not the mean powers."),
    ] = False,
    modality: Annotated[
        Literal["both", "audio", "video"] | None, Option(help="Test only this.")
    ] = None,
    weight: Annotated[
        list[str] | None, Option(help="auto, dispersion, or 0 to 1. May be repeated.")
    ] = None,
    sweep: Annotated[
        bool, Option("--sweep", help="Try every weight from 0 to 1 in tenths, too.")
    ] = False,
    no_reject: options.NoReject = False,
    isolated: Annotated[
        bool, Option("--isolated", help="Take each clip for exactly one utterance.")
    ] = False,
    leave_one_speaker_out: Annotated[
        bool,
        Option(
            "--leave-one-speaker-out", help="Test on each speaker after training on the others."
        ),
    ] = False,
    non_commands: Annotated[
        bool, Option("--non-commands", help="Take no clip for a command, whatever its text.")
    ] = False,
    each_speaker: Annotated[
        bool, Option("--each-speaker", help="Give each speaker's figures, too.")
    ] = False,
    each_clip: Annotated[
        bool, Option("--each-clip", help="List what was heard in each clip, too.")
    ] = False,
    grammar: options.Grammar = None,
    lexicon: options.Lexicon = None,
    roi: options.Roi = "face",
    as_json: Annotated[bool, Option("--json", help="Print the results as JSON.")] = False,
    plot: Annotated[
        Path | None,
        Option(help="Draw error against SNR, or against the weight, to this PNG or SVG."),
    ] = None,
    seed: options.Seed = 0,
    ray: options.Ray = None,
) -> None:
    """Measure errors in words and meanings, and false commands, in quiet and in noise."""
    from dataclasses import replace

    import msgspec

    from lipbus.api.recognizer import checked_weight
    from lipbus.clips.manifest import read_manifest, read_test_manifest
    from lipbus.evaluation.folds import CrossValidation, by_speaker, run_model
    from lipbus.evaluation.noises import find_noise
    from lipbus.evaluation.papers import SWEEP
    from lipbus.evaluation.report import describe
    from lipbus.evaluation.results import clip_results, speaker_results, summarise
    from lipbus.evaluation.runs import Plan
    from lipbus.models.base.files import check_output
    from lipbus.models.language.grammar import Grammar
    from lipbus.models.language.lexicon import read_lexicon
    from lipbus.models.model_file import load_model
    from lipbus.models.recipe import is_recipe, read_recipe

    if plot:
        check_output(plot, [manifest], "plot")
        if plot.suffix.lower() not in (".png", ".svg", ".pdf") or not (noise or snr or sweep):
            raise InputError("--plot needs a .png, .svg or .pdf file, and --noise or --sweep")
    if non_commands:
        clips = [replace(clip, words=()) for clip in read_manifest(manifest, needs_text=False)]
    else:
        clips = read_test_manifest(manifest)
    if each_speaker and not any(clip.speaker for clip in clips):
        raise InputError(f"--each-speaker needs a `speaker` column in {manifest}")
    sentences = Grammar.read(grammar) if grammar else None
    spelling = read_lexicon(lexicon) if lexicon else None
    loaded = None if leave_one_speaker_out and is_recipe(model) else load_model(model)
    recipe = loaded.recipe if loaded else read_recipe(model)
    streams = sorted(
        loaded.modalities if loaded and not leave_one_speaker_out else recipe.modalities
    )
    if modality not in (None, "both", *streams):
        raise InputError(f"the model was trained without {modality}")
    plan = Plan(
        modalities=[modality] if modality else ["both"] * (len(streams) > 1) + streams,
        noises=[find_noise(name, clips) for name in noise or ["white"] * bool(snr)],
        snrs=_numbers(snr or ["0"]),
        weights=[*([checked_weight(each) for each in weight or []] or [None]), *SWEEP * sweep],
        reject=not (no_reject or isolated),
        isolated=isolated,
        seed=seed,
        snr_at_peaks=snr_at_peaks,
    )
    if loaded and not leave_one_speaker_out:
        search = loaded.search_for(sentences or loaded.search.grammar, spelling)
        runs = run_model(loaded, search, clips, plan, ray)
    else:
        if loaded:
            roi, sentences = loaded.roi, sentences or loaded.search.grammar
        runs = CrossValidation(recipe, clips, plan, roi, sentences, spelling).run(
            by_speaker(clips), ray
        )
    if not (results := summarise(runs)):
        wanted = streams if modality in (None, "both") else [str(modality)]
        raise InputError(f"no clip of {manifest} has {' or '.join(wanted)}")
    speakers = speaker_results(runs) if each_speaker else []
    listed = clip_results(runs) if each_clip else []
    if as_json:
        parts = {"results": results, "speakers": speakers, "clips": listed}
        print(msgspec.json.encode({name: part for name, part in parts.items() if part}).decode())
    else:
        print(describe(results, len(clips), speakers, listed))
    if plot:
        from lipbus.evaluation import plots

        if sweep and (panels := plots.against_weight(results)):
            plots.draw(plot, panels, "the sound's weight")
        elif panels := plots.against_snr(results):
            plots.draw(plot, panels, "SNR, dB")


def _numbers(texts: list[str]) -> list[float]:
    try:
        numbers = [float(part) for text in texts for part in text.replace(",", " ").split()]
    except ValueError:
        numbers = []
    if not numbers or not all(abs(number) <= 100 for number in numbers):
        raise InputError(
            f"an SNR is a number of decibels from -100 to 100, not {' '.join(texts)!r}"
        )
    return list(dict.fromkeys(numbers))
