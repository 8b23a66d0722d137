"""Opening a model of format 1, which left many of its parameters in the code.

The numbers here are those of that code. They must not follow later changes of the defaults.
What format 1 had no counterpart of is left to the defaults, which a test holds still.
"""

import hashlib
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from lipbus.models.base.arrays import Floats
from lipbus.models.frontends.timeline.mouth_track import Area
from lipbus.models.language.grammar.format1 import upgraded
from lipbus.models.model import Model, fingerprint

Json = dict[str, Any]
BANDS = {"lowest": 50.0, "highest": 7800.0}
SOUNDS: dict[str, Json] = {
    "spectrum": {
        "window": 756,
        "bands": BANDS | {"n_bands": 40, "n_terms": 28, "fft_size": 512},
        "frame_size": 400,
        "frame_starts": [0, 178, 356],
        "compression": 0.12,
    },
    "mfcc": {
        "window": 1067,
        "bands": BANDS | {"n_bands": 26, "n_terms": 13, "fft_size": 2048},
        "floor": 1e-8,
    },
}
AREAS: dict[str, Json] = {
    "lower-face": {"drop": 0.3, "span": 1.4},
    "mouth": {"drop": 0.22, "span": 0.85},
}
FLOW = {"rows": 10, "columns": 8, "damping": 0.05, "gain": 1.2}
DOUBT = {"doubt_ticks": 60, "clear_excess": 0.15}
GATE = {
    "cues": {
        "memories": [1, 5, 25, 120], "noise_rise": 0.1, "most_snr": 30.0, "most_motion": 4.0,
        "prior_speech": 0.01, "prior_sureness": 0.004, "prior_agreement": 0.005, "most_share": 1.5,
    },
    "sharpness": 20.0,
}  # fmt: skip
LAG = {"memory_ticks": 900, "ratio": 1.25, "evidence": 1.0}
SEARCH = {
    "garbage_entry_cost": 1.0, "pause_cost": 0.1, "abandon_cost": 25.0, "word_cost": 0.0,
    "missing_cost": 3.0, "beam": 45.0, "most_tokens": 500,
}  # fmt: skip
ENDPOINTER = {
    "after_silence": 2, "after_garbage": 10, "if_may_continue": 15, "longest_pause": 36,
    "quiet": 15, "idle": 120, "longest_background": 480, "longest_utterance": 1800, "overlap": 12,
    "shortest_speech": 8,
}  # fmt: skip
LIMITS = {
    "most_margin": 25.0, "most_speechiness": 8.0, "most_intrusion": 4.0, "nearby_ticks": 10,
    "visible_share": 0.8, "fade_decibels": 0.4, "apart_decibels": 20.0, "short_ticks": 15,
}  # fmt: skip
SENTENCE_CUES = ["fit", "worst_word_fit", "likelihood", "speechiness", "quiet_around", "apartness"]


def migrate(old: Json, fetch: Callable[[str], Floats]) -> Json:
    """`old` is the file's model as plain JSON, and `fetch` gives an array by its name."""
    recipe, judge = old["recipe"], old["judge"]
    # The last cue was stored as its opposite, crowding.
    without_lips, with_lips = fetch(judge["command"]) * np.array([1, 1, 1, 1, 1, -1, 1])
    rejector = {
        "without_lips": _logistic(SENTENCE_CUES, without_lips),
        "with_lips": _logistic(SENTENCE_CUES, with_lips),
        "word": _logistic(["margin", "fit"], fetch(judge["word"])),
        "still_motion": judge["still_motion"],
        "limits": LIMITS,
    }
    search = SEARCH | {"garbage_cost": judge["garbage_cost"]}
    return {
        "recipe": recipe,
        "roi": old["roi"],
        "grammar": upgraded(old["grammar"]),
        "units": _units(old["units"]),
        "audio": old["audio"] and _stream(old["audio"], recipe),
        "video": old["video"] and _stream(old["video"], recipe),
        "fusion": {
            "weight": recipe["weight"],
            "gate": old["gate"] and old["gate"] | GATE,
            "lag": LAG | {"start": old["lag"]},
        },
        "decoder": {"search": search, "endpointer": ENDPOINTER, "rejector": rejector},
        "report": old["report"],
    }


def features_fingerprint(model: Model) -> str | None:
    """What a recording made with format 1 says of these features, if they are of its kind."""
    recipe = msgspec.to_builtins(model.recipe)
    for modality, front_end in model.front_ends.items():
        parameters = _parameters(modality, recipe) | {"delay": 0, "block": 1}
        if fingerprint(parameters) != fingerprint(front_end.parameters()):
            return None
    settings = msgspec.json.encode([recipe["sound"], recipe["lips"], model.roi])
    return hashlib.sha256(settings).hexdigest()[:16]


def _logistic(names: list[str], values: Floats) -> Json:
    *weights, bias = values.tolist()
    return {"weights": dict(zip(names, weights, strict=True)), "bias": bias}


def _units(old: Json) -> Json:
    parts = [name.rpartition("/") for name in old["names"]]
    return old | {
        "symbols": [symbol or state for symbol, _, state in parts],
        "states": [int(state) if symbol else 0 for symbol, _, state in parts],
        "skip": np.full(len(parts), -np.inf, np.float32),
    }


def _parameters(modality: str, recipe: Json) -> Json:
    sound, lips = recipe["sound"], recipe["lips"]
    if modality == "audio":
        return SOUNDS.get(sound["features"], {}) | {"kind": sound["features"]}
    own = {name: lips[name] for name in ("width", "height") if lips["features"] == "pixels"}
    area = msgspec.to_builtins(Area(**AREAS[lips["area"]], size=48, margin=3))
    return own | {"kind": lips["features"], "area": area, "flow": FLOW}


def _stream(old: Json, recipe: Json) -> Json:
    inputs: list[Json] = []
    for front in old["fronts"]:
        front_end = _parameters(front["modality"], recipe) | {
            "context": front | {"trusted_ticks": 10}
        }
        if old["mouth_check"] and not inputs:
            front_end["check"] = old["mouth_check"] | DOUBT
        projection = {"centre": front["centre"], "weights": front["projection"]}
        inputs.append({"front_end": front_end, "projection": projection})
    return {"inputs": inputs, "machine": old["machine"], "unit_centres": old["unit_centres"]}
