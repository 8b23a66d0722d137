"""A recipe: the settings that say which system to train. docs/recipes.md describes each one."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from lipbus.models.base.errors import InputError
from lipbus.models.base.settings import convert, read_table, tidy, tidy_keys, unknown
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.front_end import LipSettings, SoundSettings
from lipbus.models.frontends.kinds import KINDS
from lipbus.models.frontends.timeline.mouth_track import AREAS, Area
from lipbus.models.stages.classifier.machine import Kernel
from lipbus.models.stages.fusion.stage import Weight

SHIPPED = Path(__file__).with_name("recipes")
PRETRAINED = "english"
"""As a recipe's sound features: the speech encoder of the bundled model of this name."""


class ClassifierSettings(Struct, frozen=True):
    loss: Literal["smooth-hinge", "hinge"] = "smooth-hinge"
    strategy: Literal["one-against-all", "one-against-one"] = "one-against-all"
    kernel: Kernel = "rbf"
    degree: Annotated[int, Meta(ge=1, le=6)] = 3
    sharpness: Annotated[float, Meta(gt=0, le=100)] = 1.0
    cost: Annotated[float, Meta(gt=0, le=1e6)] = 10.0
    vectors: Annotated[int, Meta(ge=50, le=20_000)] = 3000
    steps: Annotated[int, Meta(ge=0, le=10_000)] = 100


class WordSettings(Struct, frozen=True):
    units: Literal["states", "visemes"] = "states"
    ticks_per_state: Annotated[float, Meta(ge=1, le=30)] = 1.5
    transitions: Literal["learnt", "equal"] = "learnt"
    prior_scale: Annotated[float, Meta(ge=0, le=1)] = 0.9


class TrainingSettings(Struct, frozen=True):
    augment: bool = True
    voices: Annotated[float, Meta(ge=0, le=0.4)] = 0.04
    ticks: Annotated[int, Meta(ge=1000, le=5_000_000)] = 300_000


class Recipe(Struct, frozen=True):
    name: str = "default"
    fusion: Literal["decision", "feature"] = "decision"
    weight: Weight = "auto"
    sound: SoundSettings = SoundSettings()
    lips: LipSettings = LipSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    words: WordSettings = WordSettings()
    training: TrainingSettings = TrainingSettings()
    visemes: dict[str, list[str]] = field(default_factory=dict)
    """The visemes that each phoneme may look like."""

    @property
    def modalities(self) -> set[str]:
        features = {"audio": self.sound.features, "video": self.lips.features}
        return {modality for modality, name in features.items() if name != "none"}

    @property
    def area(self) -> Area:
        return AREAS[self.lips.area]


SECTIONS: dict[str, type[Struct]] = {
    "sound": SoundSettings,
    "lips": LipSettings,
    "classifier": ClassifierSettings,
    "words": WordSettings,
    "training": TrainingSettings,
}


def is_recipe(name: str) -> bool:
    return name.lower().endswith(".toml") or (SHIPPED / f"{tidy(name)}.toml").exists()


def recipe_path(name: str | Path) -> Path:
    shipped = {path.stem: path for path in SHIPPED.glob("*.toml")}
    if Path(name).is_file():
        return Path(name)
    if tidy(str(name)) not in shipped:
        raise unknown("recipe or recipe file", str(name), shipped)
    return shipped[tidy(str(name))]


def _tidy_values(table: object) -> dict[str, object]:
    return {k: tidy(v) if isinstance(v, str) else v for k, v in tidy_keys(table).items()}


def _check_features(name: str, modality: Modality, others: list[str]) -> None:
    known = [tag for tag, kind in KINDS.items() if kind.modality == modality] + [*others, "none"]
    if name not in known:
        raise unknown("kind of features", name, known)


def read_recipe(name: str | Path) -> Recipe:
    """A shipped recipe by name, or a file. What it leaves out is as in the default recipe."""
    path = recipe_path(name)
    table = read_table(path)
    try:
        table = {"name": path.stem} | _tidy_values(table)
        for section in table.keys() & SECTIONS.keys():
            table[section] = convert(_tidy_values(table[section]), SECTIONS[section])
        table["visemes"] = {
            phoneme: looks.lower().split() if isinstance(looks, str) else looks
            for phoneme, looks in tidy_keys(table.get("visemes", {})).items()
        }
        recipe = convert(table, Recipe)
        if (
            recipe.classifier.loss == "smooth-hinge"
            and recipe.classifier.strategy != "one-against-all"
        ):
            raise InputError('one-against-one needs `loss = "hinge"`')
        _check_features(recipe.sound.features, "audio", [PRETRAINED])
        _check_features(recipe.lips.features, "video", [])
        if recipe.sound.features == recipe.lips.features:
            raise InputError("it uses neither sound nor lips")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return recipe
