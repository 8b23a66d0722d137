"""Learning when to reject, how sure to be, and what error to expect, by decoding the trials."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.ticks import Modality
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.language.units import SILENCE
from lipbus.models.model import Model
from lipbus.models.stages.decoder.logistic import Logistic
from lipbus.models.stages.decoder.search import Search
from lipbus.models.training.calibrating.regression import Example, regress, regress_words
from lipbus.models.training.calibrating.trials import NOT_COMMANDS, Trial
from lipbus.models.training.calibrating.witness import Found, witness
from lipbus.models.training.data.scarcity import Scarcity

CLEAN_COUNTS = 3.0
"""How many times a clean command counts against one under hardship."""
STRICT_FALSE_COUNTS, LENIENT_FALSE_COUNTS = {False: 2.5, True: 0.4}, 0.2
"""The same for a false one, by whether lips are in view. Lips alone already refuse most."""
SHORT_TICKS, LONG_TICKS = 15, 35
"""Strictness costs long commands nothing, but a short one has little evidence to spare."""
NEAR_MISS_COUNTS = 0.7
NEAR_MISS_TRIALS = [("clean", "clean"), ("loud", "moved"), ("mouthed", "moved")]
"""Where the sound is poor, its phonemes cannot tell that a word is another, and the lips must."""
FEWEST_FALSE = 20
GARBAGE_MARGIN = 1.6
STILL_SHARE = 0.4
"""Lips are still below this share of their motion in the least lively utterances."""


class _Lessons(NamedTuple):
    """What decoding the trials gave."""

    sentences: dict[bool, list[Example]]
    """By whether the lips were in view."""
    words: list[Example]
    odd_words: list[Example]
    clean_pairs: dict[str, list[tuple[str, str]]]
    """For each modality: each word that was said, and what was recognized."""
    confusions: Counter[tuple[str, str]]

    def regression(self, has_lips: bool) -> Logistic:
        """With too few false commands of its own, one kind of sentence borrows the other's."""
        own = self.sentences[has_lips]
        if sum(not each.answer for each in own) >= FEWEST_FALSE:
            return regress(own)
        return regress(own + [e for kind in self.sentences.values() for e in kind if not e.answer])


def fit_rejector(
    model: Model, grammar: Grammar, trials: Sequence[Trial], scarcity: Scarcity
) -> Model:
    """The model with its rejector, and with the held-out errors in its report."""
    settings = replace(model.decoder.search, garbage_cost=_garbage_cost(model, trials))
    model = replace(model, decoder=replace(model.decoder, search=settings))
    lessons = _lessons(model, model.search_for(grammar), trials, scarcity)
    near, rejector = _near_misses(model, trials), model.decoder.rejector
    rejector = replace(
        rejector,
        without_lips=lessons.regression(False),
        with_lips=lessons.regression(True),
        odd_word=regress(lessons.odd_words + near) if near else rejector.odd_word,
        word=regress_words(lessons.words, rejector.limits),
        still_motion=still_motion(trials),
    )
    errors = {
        name: count_errors(pairs) / sum(bool(said) for said, _ in pairs)
        for name, pairs in lessons.clean_pairs.items()
    }
    confused = [(*pair, count) for pair, count in lessons.confusions.most_common(20)]
    report = replace(model.report, word_errors=errors, confusions=confused)
    return replace(model, decoder=replace(model.decoder, rejector=rejector), report=report)


def with_lips_in_view(model: Model, trials: Sequence[Trial]) -> Model:
    """The model with only those parts of its rejector learnt anew that the lips bear on."""
    grammar = model.search.grammar
    if any(grammar.parse(trial.words) is None for trial in trials):
        grammar = Grammar.of_phrases(dict.fromkeys(trial.words for trial in trials))
    lessons = _lessons(model, model.search_for(grammar), trials, Scarcity())
    rejector = replace(
        model.decoder.rejector,
        with_lips=lessons.regression(True),
        still_motion=still_motion(trials),
    )
    if len(near := _near_misses(model, trials)) >= FEWEST_FALSE:
        rejector = replace(rejector, odd_word=regress(lessons.odd_words + near))
    if sum(not each.answer for each in lessons.words) >= FEWEST_FALSE:
        rejector = replace(rejector, word=regress_words(lessons.words, rejector.limits))
    return replace(model, decoder=replace(model.decoder, rejector=rejector))


def _lessons(model: Model, search: Search, trials: Sequence[Trial], scarcity: Scarcity) -> _Lessons:
    lessons = _Lessons({False: [], True: []}, [], [], {}, Counter())
    false_counts = _false_counts(trials, scarcity)
    for trial in trials:
        for name, used in _ways_to_decode(trial):
            found = _decode(model, search, trial, used)
            if trial.sound in NOT_COMMANDS:
                for _, evidence in found:
                    has_lips = evidence.motion is not None
                    example = Example(evidence.sentence, False, false_counts[has_lips])
                    lessons.sentences[has_lips].append(example)
                continue
            pairs = pair_up(trial.words, [word for said, _ in found for word in said])
            if is_clean := (trial.sound, trial.lips) == ("clean", "clean"):
                lessons.clean_pairs.setdefault(name, []).extend(pairs)
            lessons.confusions.update(pair for pair in pairs if all(pair) and pair[0] != pair[1])
            for said, evidence in found:
                are_right = [one == other for one, other in pair_up(trial.words, said) if other]
                if np.mean(are_right) >= 0.5 or len(found) == 1:
                    lessons.words.extend(map(Example, evidence.words, are_right))
                if np.mean(are_right) > 0.5:
                    example = Example(evidence.sentence, True, CLEAN_COUNTS if is_clean else 1)
                    lessons.sentences[evidence.motion is not None].append(example)
                    lessons.odd_words.append(example._replace(cues=evidence.odd_word))
    return lessons


def _near_misses(model: Model, trials: Sequence[Trial]) -> list[Example]:
    """Trials of several words, decoded as if one of them were another."""
    random, examples = np.random.default_rng(0), []
    vocabulary = sorted({word for trial in trials for word in trial.words})
    for trial in trials:
        others = [word for word in vocabulary if word not in trial.words]
        if (trial.sound, trial.lips) in NEAR_MISS_TRIALS and len(trial.words) > 1 and others:
            words = list(trial.words)
            words[random.integers(len(words))] = str(random.choice(others))
            search = model.search_for(Grammar.of_phrases([words]))
            for _, used in _ways_to_decode(trial):
                found = _decode(model, search, trial, used)
                examples += [
                    Example(each.evidence.odd_word, False, NEAR_MISS_COUNTS) for each in found
                ]
    return examples


def _decode(model: Model, search: Search, trial: Trial, used: Collection[Modality]) -> list[Found]:
    return witness(
        model, search, (tick for m in used for tick in trial.posteriors(m, model.streams[m]))
    )


def still_motion(trials: Sequence[Trial]) -> float:
    motions = [
        trial.activity["video"][trial.labels != SILENCE].mean()
        for trial in trials
        if trial.lips == "clean"
        and "video" in trial.streams
        and trial.streams["video"].present.all()
    ]
    return STILL_SHARE * float(np.percentile(motions or [0], 5))


def _false_counts(trials: Sequence[Trial], scarcity: Scarcity) -> dict[bool, float]:
    """Lenient too with few takes, since those of one sitting are more alike than later commands."""
    ticks = np.median([np.count_nonzero(t.labels) for t in trials if t.sound == "clean"])
    leniency = max(scarcity.degree, float(LONG_TICKS - ticks) / (LONG_TICKS - SHORT_TICKS))
    return {
        has_lips: float(np.interp(leniency, [0, 1], [strict, LENIENT_FALSE_COUNTS]))
        for has_lips, strict in STRICT_FALSE_COUNTS.items()
    }


def _garbage_cost(model: Model, trials: Sequence[Trial]) -> float:
    """Well above what the right path gives up against the best unit, even on the weaker stream."""
    deficits = []
    for trial in trials:
        for modality, decided in trial.streams.items():
            is_fair = (
                trial.sound in ("clean", "noisy") if modality == "audio" else trial.lips == "clean"
            )
            labels = trial.labels[decided.present]
            if is_fair and len(spoken := np.flatnonzero(labels != SILENCE)):
                scores = model.streams[modality].machine.log_posteriors(decided.decisions)
                scores -= model.units.log_priors
                near = labels.take(spoken + np.array([[-1], [0], [1]]), mode="clip")
                deficits.append(
                    (scores[spoken].max(axis=1) - scores[spoken, near].max(axis=0)).mean()
                )
    return float(np.percentile(deficits or [1], 90)) + GARBAGE_MARGIN


def _ways_to_decode(trial: Trial) -> list[tuple[str, list[Modality]]]:
    """Both streams together, and each alone where it alone would have a chance."""
    alone: dict[Modality, bool] = {
        "audio": trial.sound in ("clean", "noisy", *NOT_COMMANDS) and trial.lips != "stranger",
        "video": trial.sound in ("clean", "loud", "backwards")
        and trial.lips in ("clean", "moved", "backwards"),
    }
    ways: list[tuple[str, list[Modality]]] = [(m, [m]) for m in trial.streams if alone[m]]
    is_mismatch = trial.lips == "unrelated" and trial.sound not in NOT_COMMANDS
    if len(trial.streams) == 2 and trial.lips != "none" and not is_mismatch:
        ways.append(("both", list(trial.streams)))
    return ways
