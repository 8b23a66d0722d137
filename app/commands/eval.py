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
    """Measure word and sentence error, in quiet and in noise."""
    import msgspec

    from lipbus.api.recognizer import checked_weight
    from lipbus.clips.manifest import read_manifest
    from lipbus.evaluation.folds import CrossValidation, by_speaker, measure_model
    from lipbus.evaluation.noises import find_noise
    from lipbus.evaluation.papers import SWEEP
    from lipbus.evaluation.results import describe
    from lipbus.evaluation.runs import Plan
    from lipbus.models.base.files import check_output
    from lipbus.models.language.grammar import Grammar
    from lipbus.models.language.lexicon import read_lexicon
    from lipbus.models.model_file import load_model
    from lipbus.models.recipe import is_recipe, read_recipe
    from lipbus.models.stages.decoder.search import Search
    from lipbus.models.training.train import streams_of

    if plot:
        check_output(plot, [manifest])
        if plot.suffix.lower() not in (".png", ".svg", ".pdf") or not (noise or snr or sweep):
            raise InputError("--plot needs a .png, .svg or .pdf file, and --noise or --sweep")
    clips, sentences = read_manifest(manifest), Grammar.read(grammar) if grammar else None
    loaded = None if leave_one_speaker_out and is_recipe(model) else load_model(model)
    recipe = loaded.recipe if loaded else read_recipe(model)
    streams = sorted(
        loaded.modalities if loaded and not leave_one_speaker_out else streams_of(recipe)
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
    )
    if loaded and not leave_one_speaker_out:
        search = Search(loaded.units, sentences) if sentences else loaded.search
        results = measure_model(loaded, search, clips, plan, ray)
    else:
        if loaded:
            roi, sentences = loaded.roi, sentences or loaded.search.grammar
        spelling = read_lexicon(lexicon) if lexicon else None
        results = CrossValidation(recipe, clips, plan, roi, sentences, spelling).run(
            by_speaker(clips), ray
        )
    print(msgspec.json.encode({"results": results}).decode() if as_json else describe(results))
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
