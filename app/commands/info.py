import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lipbus.api.defaults import DEFAULT_MODEL
from lipbus.commands import options


def command(
    name: Annotated[
        str | None,
        Argument(
            metavar="[NAME]", help="A model, a grammar, a recording, or a shipped recipe or graph."
        ),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Describe a model or recording as JSON.")
    ] = False,
    grammar: options.Grammar = None,
    lexicon: options.Lexicon = None,
    model: Annotated[
        str | None, Option("--model", "-m", help="The model that will hear a grammar.")
    ] = None,
) -> None:
    """Describe a model or recording, show how a grammar is pronounced, or list what is bundled."""
    from lipbus.launch import graph
    from lipbus.models import model_file, recipe

    settings = {
        path.stem: path
        for folder in (recipe.SHIPPED, graph.SHIPPED)
        for path in folder.glob("*.toml")
    }
    if name and not grammar and _is_grammar(Path(name)):
        grammar, name = Path(name), None
    if grammar:
        _grammar(name or model or DEFAULT_MODEL, grammar, lexicon, as_json)
    elif name is None:
        for kind, paths in (
            ("models", model_file.BUNDLED.glob("*.lipbus")),
            ("recipes", recipe.SHIPPED.glob("*.toml")),
            ("graphs", graph.SHIPPED.glob("*.toml")),
        ):
            print(f"{kind}: {', '.join(sorted(path.stem for path in paths))}")
    elif name in settings and not Path(name).is_file():
        print(settings[name].read_text(encoding="utf-8"), end="")
    else:
        facts, notes = _recording(Path(name)) if name.lower().endswith(".mcap") else _model(name)
        lines = [
            f"{key}: {' '.join(value) if isinstance(value, list) else value}"
            for key, value in facts.items()
        ]
        print(json.dumps(facts) if as_json else "\n".join(lines + notes))


def _is_grammar(path: Path) -> bool:
    """Models and recordings are known by their endings, or by holding what no text does."""
    if not path.is_file() or path.suffix.lower() in (".lipbus", ".mcap"):
        return False
    with path.open("rb") as file:
        return not file.read(4).startswith(b"PK\x03\x04")


def _grammar(model: str, path: Path, lexicon: Path | None, as_json: bool) -> None:
    from lipbus.console.pronouncing import describe_grammar, grammar_facts
    from lipbus.models.language.grammar import Grammar
    from lipbus.models.language.lexicon import read_lexicon
    from lipbus.models.model_file import load_model

    facts = grammar_facts(
        load_model(model), Grammar.read(path), read_lexicon(lexicon) if lexicon else None
    )
    print(json.dumps(facts) if as_json else "\n".join(describe_grammar(facts)))


def _model(name: str) -> tuple[dict[str, object], list[str]]:
    from lipbus.console.summary import expectations
    from lipbus.models.model_file import BUNDLED, find_model, format_of, load_model

    model, path = load_model(name), find_model(name)
    facts: dict[str, object] = {
        "format": format_of(path),
        "recipe": model.recipe.name,
        "roi": model.roi,
        "streams": sorted(model.modalities),
        "units": len(model.units),
        "takes": model.report.takes,
        "seconds": model.report.seconds,
        "seed": model.report.seed,
        "adapted_takes": model.report.adapted_takes,
        "words": model.search.grammar.words if model.dictionary else sorted(model.units.spellings),
        "any_english_word": model.dictionary is not None,
    }
    if path.parent == BUNDLED:
        return facts, ["", path.with_suffix(".md").read_text(encoding="utf-8")]
    return facts, expectations(model.report)


def _recording(path: Path) -> tuple[dict[str, object], list[str]]:
    from collections import Counter

    from lipbus.protocol.recordings import FORMAT_VERSION, Recording

    recording = Recording(path)
    topics = [node.topic for node in recording.description.nodes.values() if node.recorded]
    frames = Counter(type(each).__name__.lower() for each in recording.messages(topics) if each)
    facts = {"format": FORMAT_VERSION, "topics": topics, "frames": dict(frames)}
    return facts | {"cut_short": recording.was_cut_short}, []
