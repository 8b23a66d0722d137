import logging
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from lipbus.api.defaults import DEFAULT_MODEL
from lipbus.commands import options
from lipbus.models.base.errors import InputError


def command(
    wyoming: Annotated[
        str, Option(metavar="URI", help="Where to listen: tcp://HOST:PORT or unix://PATH.")
    ] = "tcp://127.0.0.1:10300",
    model: options.Model = DEFAULT_MODEL,
    grammar: options.Grammar = None,
    lexicon: options.Lexicon = None,
    wake: options.Wake = None,
    min_confidence: options.MinConfidence = None,
    pause: options.Pause = None,
    language: Annotated[str, Option(help="The language to offer clients, as a code.")] = "en",
    as_json: options.Json = False,
) -> None:
    """Be a speech-to-text service for Home Assistant, until Ctrl-C."""
    if not find_spec("wyoming"):
        raise InputError("serve needs the extra `wyoming`: `pip install wyoming`")
    import asyncio

    from lipbus.api.recognizer import load
    from lipbus.console.output import show
    from lipbus.service.server import listening, serve
    from lipbus.service.session import Session, describe

    recognizer = load(
        model,
        grammar=grammar,
        modality="audio",
        lexicon=lexicon,
        wake=wake or "",
        min_confidence=min_confidence,
        pause=pause,
    )
    new_session = partial(Session, recognizer, describe(Path(model).stem, [language]))
    with listening(wyoming) as (listener, address):
        on_ready = partial(logging.getLogger("lipbus").info, "ready: Wyoming at %s", address)
        asyncio.run(serve(listener, new_session, on_ready, partial(show, as_json=as_json)))
