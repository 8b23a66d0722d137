"""Figures of error, or of accuracy as the papers draw it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from lipbus.evaluation.results import Result

Curves = Mapping[str, Sequence[tuple[float, Result]]]
"""For each line's label, its points."""
LABELS = {"both": "both streams", "audio": "sound", "video": "lips"}


def _as_text(label: str) -> str:
    return label.replace("$", r"\$")


def draw(path: Path, panels: Mapping[str, Curves], across: str, as_accuracy: bool = False) -> None:
    figure = Figure(figsize=(1 + 3.6 * len(panels), 3.6), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, curves) in zip(row, panels.items(), strict=True):
        for label, points in curves.items():
            places, results = zip(*sorted(points, key=lambda point: point[0]), strict=True)
            rates = [each.headline for each in results]
            middle, low, high = (
                [100 - r if as_accuracy else r for r in line] for line in zip(*rates, strict=True)
            )
            axes.plot(places, middle, marker="o", markersize=4, label=_as_text(label))
            axes.fill_between(places, low, high, alpha=0.15)
        axes.set(title=_as_text(title), xlabel=across)
        axes.grid(alpha=0.3)
    row[0].set_ylabel("word accuracy, %" if as_accuracy else f"{results[0].headline_name}, %")
    if not as_accuracy:
        row[0].set_yscale("symlog", linthresh=5)
        row[0].set_yticks(ticks := [0, 1, 2, 3, 5, 10, 20, 50, 100], map(str, ticks))
        row[0].set_ylim(0, 110)
    row[-1].legend()
    figure.savefig(path, dpi=100)


def against_snr(results: Sequence[Result]) -> dict[str, Curves]:
    panels: dict[str, dict[str, list[tuple[float, Result]]]] = {}
    for each in results:
        if each.snr is not None:
            label = LABELS[each.modality] + (
                "" if each.weight is None else f", weight {each.weight}"
            )
            panels.setdefault(each.noise, {}).setdefault(label, []).append((each.snr, each))
    return dict(panels)


def against_weight(results: Sequence[Result]) -> dict[str, Curves]:
    panels: dict[str, dict[str, list[tuple[float, Result]]]] = {}
    for each in results:
        if isinstance(each.weight, float):
            label = "no noise" if each.snr is None else f"{each.snr:g} dB"
            panels.setdefault(each.noise, {}).setdefault(label, []).append((each.weight, each))
    return dict(panels)
