from lipbus.commands import options
from lipbus.models.base.errors import InputError


def command(
    model: options.Model = "digits",
    camera: options.Camera = None,
    microphone: options.Microphone = None,
    modality: options.Modality = "both",
    monitor: options.Monitor = False,
    as_json: options.Json = False,
    no_reject: options.NoReject = False,
    grammar: options.Grammar = None,
    record: options.Record = None,
    record_from: options.RecordFrom = "capture",
) -> None:
    """Recognize commands from a camera and a microphone, until Ctrl-C."""
    from lipbus.api.recognizer import modalities_for
    from lipbus.console.graphs import run_graph
    from lipbus.launch.standard import CAPTURES, set_on, standard_graph
    from lipbus.models.model_file import load_model

    devices = {"audio": microphone, "video": camera}
    used = [each for each in modalities_for(load_model(model), modality) if devices[each] != "none"]
    if not used:
        raise InputError("that leaves no device that the model can use")
    table = standard_graph(model, used)
    for each in used:
        is_optional = devices[each] is None and len(used) > 1
        set_on(table, [CAPTURES[each]], device=devices[each], optional=is_optional)
    set_on(table, ["decoder"], reject=not no_reject, grammar=grammar and str(grammar))
    outcome = run_graph(
        table, as_json=as_json, record=record, record_from=record_from, monitor=monitor
    )
    if not outcome.was_stopped:
        raise InputError("neither a camera nor a microphone works; `lipbus doctor` says why")
