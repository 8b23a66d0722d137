"""Testing a model on a manifest, or a recipe on each part of one after training on the rest."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from lipbus.clips.manifest import Clip
from lipbus.clips.takes import check_clips, load_takes
from lipbus.console.progress import counted
from lipbus.evaluation.runs import Condition, Heard, Plan, Run, run_clip
from lipbus.launch.pool import spread
from lipbus.models.base.errors import InputError
from lipbus.models.frontends.timeline.mouth_track import Roi
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.model import Model
from lipbus.models.recipe import Recipe
from lipbus.models.stages.decoder.search import Search
from lipbus.models.training.data.takes import Take
from lipbus.models.training.train import train


def run_model(
    model: Model, search: Search, clips: Sequence[Clip], plan: Plan, ray: str | None = None
) -> list[Run]:
    check_clips(clips)
    numbered = [(number, clip.absolute()) for number, clip in enumerate(clips)]
    runs = spread(partial(run_clip, model, search, plan), numbered, ray)
    return list(zip(clips, list(counted(runs, len(clips), "Testing clips")), strict=True))


def by_speaker(clips: Sequence[Clip]) -> list[list[int]]:
    speakers = sorted({clip.speaker for clip in clips})
    if len(speakers) < 2 or "" in speakers:
        raise InputError("leaving a speaker out needs two or more, and a `speaker` in every row")
    return [[n for n, clip in enumerate(clips) if clip.speaker == speaker] for speaker in speakers]


def in_turn(clips: Sequence[Clip], folds: int) -> list[list[int]]:
    """Each text's clips dealt out over the folds."""
    order = sorted(range(len(clips)), key=lambda number: clips[number].words)
    return [order[fold::folds] for fold in range(min(folds, len(clips)))]


@dataclass
class CrossValidation:
    recipe: Recipe
    clips: Sequence[Clip]
    plan: Plan
    roi: Roi = "face"
    grammar: Grammar | None = None
    lexicon: Lexicon | None = None

    def run(self, folds: Sequence[list[int]], ray: str | None = None) -> list[Run]:
        if not any(clip.words for clip in self.clips):
            raise InputError("training on a manifest needs rows with a `text`")
        takes = load_takes(self.clips, self.roi, self.recipe.area, ray)
        self.clips = [clip.absolute() for clip in self.clips]
        runs = counted(spread(partial(self._fold, takes), folds, ray), len(folds), "Folds")
        tested = [self.clips[number] for fold in folds for number in fold]
        return list(zip(tested, [run for fold in runs for run in fold], strict=True))

    def _fold(self, takes: Sequence[Take], fold: list[int]) -> list[dict[Condition, Heard]]:
        left_out = set(fold)
        kept = [take for number, take in enumerate(takes) if take.words and number not in left_out]
        grammar = self.grammar or Grammar.of_phrases(take.words for take in kept)
        model = train(kept, self.recipe, self.roi, grammar, self.lexicon, self.plan.seed)
        return [run_clip(model, model.search, self.plan, (n, self.clips[n])) for n in fold]
