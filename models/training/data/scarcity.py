"""A few takes of a word say little about how it varies, so they call for a broader model."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from lipbus.models.recipe import Recipe
from lipbus.models.training.data.takes import Take

FEW_TAKES, FEWEST_SPEAKERS = 5, 4


def is_crowd(takes: Sequence[Take]) -> bool:
    """Whether they are by several people, none of whom says a word often."""
    counts = Counter((take.speaker, word) for take in takes for word in take.words)
    n_speakers = len({speaker for speaker, _ in counts})
    return n_speakers >= FEWEST_SPEAKERS and counts.total() <= FEW_TAKES * len(counts)


class Scarcity(NamedTuple):
    """Everything that training does differently when takes are few."""

    degree: float = 0.0
    """1 with `FEW_TAKES` of each word or fewer, falling towards 0 with more."""
    is_one_sitting: bool = False
    """Whether they are by one person, with up to about twice `FEW_TAKES` of each word."""

    @classmethod
    def of(cls, takes: Sequence[Take]) -> "Scarcity":
        counts = Counter(word for take in takes for word in take.words)
        degree = min(1.0, FEW_TAKES * len(counts) / counts.total())
        return cls(degree, degree >= 0.5 and len({take.speaker for take in takes}) == 1)

    def broadened(self, recipe: Recipe) -> Recipe:
        """With a wider kernel, and longer states, each of which then has more examples."""
        sharpness = recipe.classifier.sharpness * (1 - 0.5 * self.degree)
        ticks_per_state = recipe.words.ticks_per_state * (1 + 0.2 * self.degree)
        return replace(
            recipe,
            classifier=replace(recipe.classifier, sharpness=sharpness),
            words=replace(recipe.words, ticks_per_state=ticks_per_state),
        )

    @property
    def extra_tempo(self) -> float:
        """The spread of log tempo that one sitting lacks."""
        return 0.11 * self.degree

    @property
    def revoiced_share(self) -> float:
        """How many scenes get another pitch, since one sitting has about one."""
        return 0.35 * self.degree

    @property
    def extra_clean_share(self) -> float:
        """More scenes stay quiet, or noise would drown the little that the takes say."""
        return 0.2 * self.degree
