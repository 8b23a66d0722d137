"""Error rates with confidence intervals, from what was said and what was heard."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from lipbus.clips.manifest import Clip
from lipbus.evaluation.runs import Condition, Heard, Run
from lipbus.models.base.errors import printable
from lipbus.models.base.text import words_of
from lipbus.models.base.ticks import Slots
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.stages.fusion.stage import Weight

RESAMPLES = 1000
Interval = tuple[float, float]
Outcome = tuple[Clip, Heard]


class UnderCondition(Struct):
    noise: str
    snr: float | None
    modality: str
    weight: Weight | None


class Result(UnderCondition):
    """Rates are in percent, and None where no clip bears on them.

    Intervals are 95%, from resampling whole clips.
    """

    clips: int
    """Those that have the condition's streams. No others count."""
    speaker: str | None = None
    """None stands for all."""
    unanswered: int = 0
    """Commands with no final. All their words and slots count as errors."""
    mean_confidence: float | None = None
    """Over commands. When it is calibrated, it is near 100 less the sentence error."""
    words: int = 0
    word_error: float | None = None
    word_error_interval: Interval | None = None
    sentence_error: float | None = None
    sentence_error_interval: Interval | None = None
    confusions: list[tuple[str, str, int]] = []
    """What was said, what was heard, and how often; "" stands opposite a missed or added word."""
    meanings: int = 0
    """The clips whose intent or slots are labelled."""
    misunderstood: float | None = None
    """Those that did not give just one final, with that intent and with each of those slots."""
    misunderstood_interval: Interval | None = None
    intent_error: float | None = None
    slot_error: float | None = None
    slot_confusions: list[tuple[str, str, str, int]] = []
    """The slot, its label, what it held instead, and how often."""
    non_commands: int = 0
    non_command_seconds: float = 0.0
    accepted: float | None = None
    """The non-commands that gave a final."""
    accepted_interval: Interval | None = None
    false_commands: int = 0
    """The finals in non-commands."""
    false_commands_per_hour: float | None = None

    @property
    def headline_name(self) -> str:
        return "word error" if self.words else "misunderstood" if self.meanings else "accepted"

    @property
    def headline(self) -> tuple[float, float, float]:
        """That rate, and the ends of its interval."""
        name = self.headline_name.replace(" ", "_")
        low, high = getattr(self, f"{name}_interval")
        return getattr(self, name), low, high


class ClipResult(UnderCondition):
    path: str
    start: float | None
    speaker: str
    is_right: bool
    """Whether all that is labelled was heard; for a non-command, whether nothing was."""
    text: str
    intent: str
    slots: dict[str, str] | None
    heard: list[str]
    """The text of each final."""
    heard_intent: str
    heard_slots: Slots
    confidence: float
    rejections: list[tuple[str, str]]
    """The text and the reason of each rejected utterance."""


def _percent(part: float, whole: float) -> float:
    return round(float(100 * part / whole), 2)


def _rate(counts: Sequence[int], sizes: Sequence[int] | None = None) -> tuple[float, Interval]:
    """From each clip's errors, and its chances to make one: by default, one each."""
    errors, totals = np.array(counts), np.array(sizes or [1] * len(counts))
    if not errors.any():
        # The rule of three: resampling would claim certainty.
        return 0.0, (0.0, min(_percent(3, totals.sum()), 100.0))
    random = np.random.default_rng(0)
    picks = (random.integers(len(errors), size=len(errors)) for _ in range(RESAMPLES))
    rates = [errors[pick].sum() / totals[pick].sum() for pick in picks]
    low, high = np.percentile(rates, [2.5, 97.5])
    return _percent(errors.sum(), totals.sum()), (_percent(low, 1), _percent(high, 1))


def _meaning(heard: Heard) -> tuple[str, Slots]:
    """A clip holds one command, so several finals are no better than none."""
    return (heard.finals[0].intent, heard.finals[0].slots) if len(heard.finals) == 1 else ("", {})


def _has_wrong_intent(clip: Clip, heard: Heard) -> bool:
    return bool(clip.intent) and clip.intent.lower() != _meaning(heard)[0].lower()


def _wrong_slots(clip: Clip, heard: Heard) -> list[tuple[str, str, str]]:
    filled = {name.lower(): str(value) for name, value in _meaning(heard)[1].items()}
    pairs = (
        (name, label, filled.get(name.lower(), "")) for name, label in (clip.slots or {}).items()
    )
    return [(name, label, got) for name, label, got in pairs if words_of(label) != words_of(got)]


def _is_misunderstood(clip: Clip, heard: Heard) -> bool:
    is_wrong = _has_wrong_intent(clip, heard) or bool(_wrong_slots(clip, heard))
    return clip.has_meaning and (is_wrong or len(heard.finals) != 1)


def _score_words(result: Result, outcomes: Sequence[Outcome]) -> None:
    pairs = [pair_up(clip.words, heard.words) for clip, heard in outcomes]
    errors, lengths = list(map(count_errors, pairs)), [len(clip.words) for clip, _ in outcomes]
    result.words = sum(lengths)
    result.word_error, result.word_error_interval = _rate(errors, lengths)
    result.sentence_error, result.sentence_error_interval = _rate([n > 0 for n in errors])
    confusions = Counter(pair for each in pairs for pair in each if pair[0] != pair[1])
    result.confusions = [(*pair, count) for pair, count in confusions.most_common()]


def _score_meanings(result: Result, outcomes: Sequence[Outcome]) -> None:
    result.meanings = len(outcomes)
    wrong = [_is_misunderstood(*each) for each in outcomes]
    result.misunderstood, result.misunderstood_interval = _rate(wrong)
    if intents := sum(bool(clip.intent) for clip, _ in outcomes):
        result.intent_error = _percent(sum(_has_wrong_intent(*each) for each in outcomes), intents)
    if slots := sum(len(clip.slots or ()) for clip, _ in outcomes):
        confusions = Counter(slot for each in outcomes for slot in _wrong_slots(*each))
        result.slot_error = _percent(confusions.total(), slots)
        result.slot_confusions = [(*slot, count) for slot, count in confusions.most_common()]


def _score_non_commands(result: Result, heard: Sequence[Heard]) -> None:
    seconds = sum(each.seconds for each in heard)
    result.non_commands, result.non_command_seconds = len(heard), round(seconds, 2)
    result.accepted, result.accepted_interval = _rate([bool(each.finals) for each in heard])
    result.false_commands = sum(len(each.finals) for each in heard)
    result.false_commands_per_hour = round(3600 * result.false_commands / seconds, 2)


def summarise(runs: Sequence[Run], speaker: str | None = None) -> list[Result]:
    """A result for each condition that some clip could be tested in."""
    outcomes: dict[Condition, list[Outcome]] = defaultdict(list)
    # A clip with every stream comes first, so that the conditions keep the plan's order.
    for clip, run in sorted(runs, key=lambda each: -len(each[1])):
        for condition, heard in run.items():
            outcomes[condition].append((clip, heard))
    results = []
    for condition, tested in outcomes.items():
        result = Result(*condition, len(tested), speaker)
        if commands := [heard for clip, heard in tested if clip.is_command]:
            result.unanswered = sum(not heard.finals for heard in commands)
            confidence = sum(heard.confidence for heard in commands)
            result.mean_confidence = round(_percent(confidence, len(commands)), 1)
        if transcribed := [each for each in tested if each[0].words]:
            _score_words(result, transcribed)
        if labelled := [each for each in tested if each[0].has_meaning]:
            _score_meanings(result, labelled)
        if others := [heard for clip, heard in tested if not clip.is_command]:
            _score_non_commands(result, others)
        results.append(result)
    return results


def speaker_results(runs: Sequence[Run]) -> list[Result]:
    runs_of = defaultdict(list)
    for run in runs:
        runs_of[run[0].speaker].append(run)
    return [result for name in sorted(runs_of) for result in summarise(runs_of[name], name)]


def _is_right(clip: Clip, heard: Heard) -> bool:
    if not clip.is_command:
        return not heard.finals
    return clip.words in ((), tuple(heard.words)) and not _is_misunderstood(clip, heard)


def clip_results(runs: Sequence[Run]) -> list[ClipResult]:
    return [
        ClipResult(
            *condition,
            str(clip.path).encode(errors="replace").decode(),
            clip.start,
            clip.speaker,
            _is_right(clip, heard),
            " ".join(clip.words),
            clip.intent,
            clip.slots,
            [event.text for event in heard.finals],
            *_meaning(heard),
            round(heard.confidence, 3),
            [(event.text, event.reason) for event in heard.rejections],
        )
        for clip, run in runs
        for condition, heard in run.items()
    ]


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """In Markdown, padded so that it also reads well in a terminal."""
    cells = [[printable(str(cell)).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *(len(row[column]) for row in cells)) for column in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)
