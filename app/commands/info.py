import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def command(
    name: Annotated[
        str | None,
        Argument(metavar="[NAME]", help="A model, a recording, or a shipped recipe or graph."),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Describe a model or recording as JSON.")
    ] = False,
) -> None:
    """Describe a model or recording, or list what is bundled."""
    from lipbus.launch import graph
    from lipbus.models import model_file, recipe

    settings = {
        path.stem: path
        for folder in (recipe.SHIPPED, graph.SHIPPED)
        for path in folder.glob("*.toml")
    }
    if name is None:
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


def _model(name: str) -> tuple[dict[str, object], list[str]]:
    from lipbus.console.summary import expectations
    from lipbus.models.model_file import BUNDLED, FORMAT_VERSION, find_model, load_model

    model, path = load_model(name), find_model(name)
    facts: dict[str, object] = {
        "format": FORMAT_VERSION,
        "recipe": model.recipe.name,
        "roi": model.roi,
        "streams": sorted(model.modalities),
        "units": len(model.units),
        "takes": model.report.takes,
        "seconds": model.report.seconds,
        "seed": model.report.seed,
        "adapted_takes": model.report.adapted_takes,
        "words": sorted(model.units.spellings),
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
