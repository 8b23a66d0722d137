import logging
from pathlib import Path
from typing import Annotated

from typer import Argument

from lipbus.api.defaults import DEFAULT_MODEL
from lipbus.commands import options
from lipbus.models.base.errors import InputError


def command(
    commands: Annotated[
        Path | None, Argument(metavar="[GRAMMAR]", help="What to listen for, as --grammar.")
    ] = None,
    model: options.Model = DEFAULT_MODEL,
    camera: options.Camera = None,
    microphone: options.Microphone = None,
    modality: options.Modality = "both",
    monitor: options.Monitor = False,
    as_json: options.Json = False,
    no_reject: options.NoReject = False,
    grammar: options.Grammar = None,
    lexicon: options.Lexicon = None,
    wake: options.Wake = None,
    min_confidence: options.MinConfidence = None,
    pause: options.Pause = None,
    muted: options.Muted = False,
    execs: options.Exec = None,
    mqtt: options.Mqtt = None,
    webhook: options.Webhook = None,
    record: options.Record = None,
    record_from: options.RecordFrom = "capture",
    learn: options.Learn = None,
) -> None:
    """Recognize commands from a microphone and a camera, until Ctrl-C."""
    from lipbus.api.recognizer import modalities_for
    from lipbus.console.graphs import run_graph
    from lipbus.launch.standard import CAPTURES, add_actions, set_decoders, set_on, standard_graph
    from lipbus.models.base.ticks import MODALITIES
    from lipbus.models.model_file import load_model
    from lipbus.teaching.learning.process import learning, model_to_start_from

    if commands and grammar:
        raise InputError("give the grammar once: as GRAMMAR or with --grammar")
    model = model_to_start_from(model, learn)
    devices, loaded = {"audio": microphone, "video": camera}, load_model(model)
    wanted = MODALITIES if learn and modality == "both" else modalities_for(loaded, modality)
    used = [each for each in wanted if devices[each] != "none"]
    if not used:
        raise InputError("that leaves no device that the model can use")
    if camera not in (None, "none") and "video" not in loaded.modalities and not learn:
        logging.getLogger("lipbus").warning("%s reads no lips, so the camera stays off", model)
    table = standard_graph(model, used)
    for each in used:
        is_optional = devices[each] is None and len(used) > 1 and not learn
        set_on(table, [CAPTURES[each]], device=devices[each], optional=is_optional)
    set_decoders(table, commands or grammar, lexicon, wake, min_confidence, pause)
    set_on(table, ["decoder"], reject=not no_reject, muted=muted)
    add_actions(table, execs, mqtt, webhook)
    with learning(table, loaded, learn):
        outcome = run_graph(
            table,
            as_json=as_json,
            record=record,
            record_from=record_from,
            monitor=monitor,
            follow=learn,
            says_grammar=True,
        )
    if not outcome.was_stopped:
        raise InputError("neither a camera nor a microphone works; `lipbus doctor` says why")
