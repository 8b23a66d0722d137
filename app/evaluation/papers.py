"""The two papers' experiments."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from lipbus.clips.manifest import Clip
from lipbus.evaluation import plots
from lipbus.evaluation.folds import CrossValidation, by_speaker, in_turn
from lipbus.evaluation.noises import find_noise
from lipbus.evaluation.report import with_interval
from lipbus.evaluation.results import Result, summarise, table
from lipbus.evaluation.runs import Plan
from lipbus.models.base.errors import InputError
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.recipe import Recipe, read_recipe
from lipbus.models.stages.fusion.stage import Weight

SNRS = (-10.0, 0.0, 10.0, 20.0, 30.0)
SWEPT_SNRS = (0.0, 10.0, 20.0)
SWEEP = [step / 10 for step in range(11)]
FOLDS_FOR_ONE_SPEAKER = 4


def balanced(
    clips: Sequence[Clip], words: Collection[str], speaker: str | None, each: int | None, seed: int
) -> list[Clip]:
    """The clips of those words by that speaker: at most `each` of a text by any one speaker."""
    groups = defaultdict(list)
    for number in np.random.default_rng(seed).permutation(len(clips)):
        clip = clips[number]
        if (not words or set(clip.words) <= set(words)) and speaker in (None, clip.speaker):
            groups[clip.speaker, clip.words].append(clip)
    if not groups:
        raise InputError("no clip is of those words by that speaker")
    return [clip for key in sorted(groups) for clip in groups[key][:each]]


def _accuracy(result: Result) -> str:
    error, low, high = result.headline
    return with_interval(100 - error, (100 - high, 100 - low))


@dataclass
class Experiment:
    clips: Sequence[Clip]
    folder: Path
    roi: Roi
    lexicon: Lexicon | None
    seed: int
    ray: str | None

    def _run(self, recipe: Recipe, plan: Plan) -> list[Result]:
        is_one_speaker = len({clip.speaker for clip in self.clips}) == 1
        folds = (
            in_turn(self.clips, FOLDS_FOR_ONE_SPEAKER) if is_one_speaker else by_speaker(self.clips)
        )
        plan.reject, plan.isolated, plan.seed = False, True, self.seed
        validation = CrossValidation(recipe, self.clips, plan, self.roi, None, self.lexicon)
        results = summarise(validation.run(folds, self.ray))
        if missing := set(plan.modalities) - {each.modality for each in results}:
            raise InputError(f"the experiment needs {missing.pop()}, which no clip has")
        return results

    def visual(self) -> str:
        """The first paper's comparison of pixels without and with their differences."""
        recipe, results = read_recipe("viseme-network"), []
        for deltas in (False, True):
            varied = replace(recipe, lips=replace(recipe.lips, deltas=deltas))
            results += self._run(varied, Plan(["video"]))
        curves = {"viseme network": list(zip((0.0, 1.0), results, strict=True))}
        plots.draw(
            self.folder / "deltas.png",
            {"Lips alone": curves},
            "without (0) and with (1) deltas",
            True,
        )
        rows = zip(("without deltas", "with deltas"), map(_accuracy, results), strict=True)
        return table(["features", "word accuracy %"], list(rows))

    def audio_visual(self) -> str:
        """The second paper's accuracy against white noise, and against the weight."""
        white = [find_noise("white", self.clips)]
        weights: list[Weight | None] = ["auto", "dispersion", *SWEEP]
        joint = self._run(read_recipe("hybrid-feature"), Plan(["both"], white, SNRS))
        apart = self._run(
            read_recipe("hybrid-decision"), Plan(noises=white, snrs=SNRS, weights=weights)
        )
        rows, alone, best = [], [each for each in apart if each.modality != "both"], []
        for fused in joint:
            own = [each for each in apart if each.snr == fused.snr]
            fixed = [each for each in own if isinstance(each.weight, float)]
            best.append(min(fixed, key=lambda each: each.headline[0]))
            named = {each.weight or each.modality: each for each in own if each not in fixed}
            figures = [
                named["audio"],
                named["video"],
                fused,
                best[-1],
                named["dispersion"],
                named["auto"],
            ]
            cells = [f"{100 - each.headline[0]:.1f}" for each in figures]
            rows.append(
                [
                    "none" if fused.snr is None else f"{fused.snr:g} dB",
                    *cells[:4],
                    best[-1].weight,
                    *cells[4:],
                ]
            )
        tuned = [replace(each, weight=None) for each in best]
        panels = {
            "Feature fusion": plots.against_snr(joint + alone)["white"],
            "Decision fusion, best weight": plots.against_snr(tuned + alone)["white"],
        }
        plots.draw(self.folder / "snr.png", panels, "white noise SNR, dB", True)
        swept = plots.against_weight([each for each in apart if each.snr in SWEPT_SNRS])
        plots.draw(
            self.folder / "weight.png",
            {"Decision fusion": swept["white"]},
            "the sound's weight",
            True,
        )
        header = [
            "white noise",
            "sound",
            "lips",
            "feature fusion",
            "best fixed",
            "at weight",
            "dispersion",
            "automatic",
        ]
        return table(header, rows)
