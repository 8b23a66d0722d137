import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from lipbus.api.defaults import DEFAULT_MODEL
from lipbus.commands import options
from lipbus.models.base.errors import InputError

if TYPE_CHECKING:
    from lipbus.protocol.messages import Words

log = logging.getLogger("lipbus")


def command(
    files: Annotated[list[str], Argument(help="Media files, or one MCAP recording.")],
    model: options.Model = DEFAULT_MODEL,
    speed: Annotated[float, Option(min=0, help="Times real time; 0 is flat out.")] = 1,
    record: options.Record = None,
    as_json: options.Json = False,
    modality: options.Modality = "both",
    no_reject: options.NoReject = False,
    grammar: options.Grammar = None,
    lexicon: options.Lexicon = None,
    wake: options.Wake = None,
    min_confidence: options.MinConfidence = None,
    pause: options.Pause = None,
    execs: options.Exec = None,
    mqtt: options.Mqtt = None,
    webhook: options.Webhook = None,
    weight: options.Weight = None,
    monitor: options.Monitor = False,
    record_from: options.RecordFrom = "capture",
    start: Annotated[
        Literal["features", "svm", "fusion", "decoder"] | None,
        Option("--from", help="The first stage to run again on a recording."),
    ] = None,
    compare: Annotated[
        bool, Option("--compare", help="Report where the words differ from the recording's.")
    ] = False,
    learn: options.Learn = None,
) -> None:
    """Play files or a recording through the graph."""
    from lipbus.api.recognizer import checked_weight, modalities_for
    from lipbus.console.graphs import run_graph
    from lipbus.launch.standard import add_actions, play_files, set_decoders, set_on, standard_graph
    from lipbus.models.base.ticks import MODALITIES
    from lipbus.models.model_file import load_model
    from lipbus.teaching.learning.process import learning, model_to_start_from

    model = model_to_start_from(model, learn)
    loaded, recording = load_model(model), None
    modalities = MODALITIES if learn and modality == "both" else modalities_for(loaded, modality)
    if any(file.lower().endswith(".mcap") for file in files):
        from lipbus.launch.playback import differences, playback_graph
        from lipbus.protocol.recordings import Recording

        if learn:
            raise InputError("--learn is for media files, not for .mcap recordings")
        if len(files) > 1 or modality != "both":
            raise InputError("a recording is replayed on its own, with every stream that it holds")
        recording = Recording(Path(files[0]))
        table = playback_graph(recording, model, loaded, start, speed)
    elif start or compare:
        raise InputError("--from and --compare are for .mcap recordings")
    else:
        table = standard_graph(model, modalities)
        play_files(table, files, speed)
    set_decoders(table, grammar, lexicon, wake, min_confidence, pause)
    set_on(table, ["decoder"], reject=not no_reject)
    set_on(table, ["fusion"], weight=checked_weight(weight))
    add_actions(table, execs, mqtt, webhook)
    heard: list[Words] = []
    with learning(table, loaded, learn):
        outcome = run_graph(
            table,
            as_json=as_json,
            record=record,
            record_from=record_from,
            monitor=monitor,
            follow=learn,
            on_words=heard.append if compare else None,
        )
        if outcome.was_stopped:
            raise Exit(130)
    if recording and compare:
        found = list(differences(recording, heard))
        for difference in found or ["the words are the same as the recording's"]:
            log.warning("%s", difference)
        outcome.failures += len(found)
    raise Exit(int(outcome.failures > 0))
