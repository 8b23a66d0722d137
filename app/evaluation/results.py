"""Error rates with confidence intervals, from what was said and what was heard."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from lipbus.evaluation.runs import Condition, Heard
from lipbus.models.base.arrays import Floats
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.recipe import Weight

RESAMPLES = 1000


class Result(Struct):
    """Rates are in percent. Intervals are 95%, from resampling whole clips."""

    noise: str
    snr: float | None
    modality: str
    weight: Weight | None
    clips: int
    words: int
    word_error: float
    word_error_interval: tuple[float, float]
    sentence_error: float
    sentence_error_interval: tuple[float, float]
    unanswered: int
    """Clips with no final. All their words count as errors."""
    mean_confidence: float
    """In percent. When it is calibrated, it is near 100 less the sentence error."""
    confusions: list[tuple[str, str, int]]
    """What was said, what was heard, and how often; "" stands opposite a missed or added word."""


def _rate(errors: Floats, totals: Floats) -> tuple[float, tuple[float, float]]:
    random = np.random.default_rng(0)
    picks = (random.integers(len(errors), size=len(errors)) for _ in range(RESAMPLES))
    low, high = np.percentile(
        [errors[pick].sum() / totals[pick].sum() for pick in picks], [2.5, 97.5]
    )
    if not errors.any():
        high = min(3 / totals.sum(), 1)  # The rule of three: resampling would claim certainty.
    return round(float(100 * errors.sum() / totals.sum()), 2), (
        round(float(100 * low), 2),
        round(float(100 * high), 2),
    )


def summarise(
    said: Sequence[Sequence[str]], runs: Sequence[dict[Condition, Heard]]
) -> list[Result]:
    results = []
    lengths = np.array([len(words) for words in said], float)
    for condition in runs[0]:
        heard = [run[condition] for run in runs]
        pairs = [pair_up(words, each.words) for words, each in zip(said, heard, strict=True)]
        errors = np.array([count_errors(each) for each in pairs], float)
        confusions = Counter(pair for each in pairs for pair in each if pair[0] != pair[1])
        results.append(
            Result(
                *condition,
                len(said),
                int(lengths.sum()),
                *_rate(errors, lengths),
                *_rate(np.minimum(errors, 1), np.ones(len(said))),
                sum(not each.words for each in heard),
                round(100 * float(np.mean([each.confidence for each in heard])), 1),
                [(*pair, count) for pair, count in confusions.most_common()],
            )
        )
    return results


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """In Markdown, padded so that it also reads well in a terminal."""
    cells = [[str(cell).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *(len(row[column]) for row in cells)) for column in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)


def with_interval(rate: float, interval: tuple[float, float]) -> str:
    return f"{rate:.1f} ({interval[0]:.1f}-{interval[1]:.1f})"


def describe(results: Sequence[Result], most_confusions: int = 15) -> str:
    header = ["noise", "SNR", "streams", "weight", "word error %", "sentence error %", "unanswered"]
    rows = [
        [
            each.noise,
            "" if each.snr is None else f"{each.snr:g}",
            each.modality,
            "" if each.weight is None else each.weight,
            with_interval(each.word_error, each.word_error_interval),
            with_interval(each.sentence_error, each.sentence_error_interval),
            each.unanswered,
        ]
        for each in results
        if each.modality != "video" or each.snr is None
    ]
    totals: Counter[tuple[str, str]] = Counter()
    for each in results:
        if (each.modality, each.weight) == (results[0].modality, results[0].weight):
            totals.update({(said, heard): count for said, heard, count in each.confusions})
    confused = [
        [a or "(nothing)", b or "(nothing)", n] for (a, b), n in totals.most_common(most_confusions)
    ]
    return "\n\n".join(
        [
            f"{results[0].clips} clips, {results[0].words} words; 95% intervals in brackets",
            table(header, rows),
            f"Commonest confusions ({results[0].modality}, all conditions)",
            table(["said", "heard", "times"], confused),
        ]
    )
