"""Learning when to reject, how sure to be, and what error to expect, by decoding the trials."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace

from lipbus.models.base.ticks import Modality
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.language.units import SILENCE
from lipbus.models.model import Model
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
FEWEST_FALSE = 20
GARBAGE_MARGIN = 1.6
STILL_SHARE = 0.4
"""Lips are still below this share of their motion in the least lively utterances."""


def fit_rejector(
    model: Model, grammar: Grammar, trials: Sequence[Trial], scarcity: Scarcity
) -> Model:
    """The model with its rejector, and with the held-out errors in its report."""
    settings = replace(model.decoder.search, garbage_cost=_garbage_cost(model, trials))
    model = replace(model, decoder=replace(model.decoder, search=settings))
    search = model.search_for(grammar)
    sentences: dict[bool, list[Example]] = {False: [], True: []}
    words: list[Example] = []
    tallies: dict[str, list[tuple[str, str]]] = {}
    confusions: Counter[tuple[str, str]] = Counter()
    odd_words: list[Example] = []
    false_counts = _false_counts(trials, scarcity)
    for trial in trials:
        for name, used in _ways_to_decode(trial):
            found = _decode(model, search, trial, used)
            if trial.sound in NOT_COMMANDS:
                for _, evidence in found:
                    has_lips = evidence.motion is not None
                    sentences[has_lips].append(
                        Example(evidence.sentence, False, false_counts[has_lips])
                    )
                continue
            pairs = pair_up(trial.words, [word for said, _ in found for word in said])
            if is_clean := (trial.sound, trial.lips) == ("clean", "clean"):
                tallies.setdefault(name, []).extend(pairs)
            confusions.update(pair for pair in pairs if all(pair) and pair[0] != pair[1])
            for said, evidence in found:
                are_right = [one == other for one, other in pair_up(trial.words, said) if other]
                if np.mean(are_right) >= 0.5 or len(found) == 1:
                    words += map(Example, evidence.words, are_right)
                if np.mean(are_right) > 0.5:
                    example = Example(evidence.sentence, True, CLEAN_COUNTS if is_clean else 1)
                    sentences[evidence.motion is not None].append(example)
                    odd_words.append(example._replace(cues=evidence.odd_word))
    # With too few false commands of its own, one kind of sentence borrows the other's.
    false = [each for kind in sentences.values() for each in kind if not each.answer]
    without_lips, with_lips = (
        regress(own if sum(not each.answer for each in own) >= FEWEST_FALSE else own + false)
        for own in sentences.values()
    )
    rejector = replace(
        model.decoder.rejector,
        without_lips=without_lips,
        with_lips=with_lips,
        odd_word=regress(odd_words + near)
        if (near := _near_misses(model, trials))
        else model.decoder.rejector.odd_word,
        word=regress_words(words, model.decoder.rejector.limits),
        still_motion=still_motion(trials),
    )
    errors = {
        name: count_errors(pairs) / sum(bool(said) for said, _ in pairs)
        for name, pairs in tallies.items()
    }
    confused = [(*pair, count) for pair, count in confusions.most_common(20)]
    report = replace(model.report, word_errors=errors, confusions=confused)
    return replace(model, decoder=replace(model.decoder, rejector=rejector), report=report)


def _near_misses(model: Model, trials: Sequence[Trial]) -> list[Example]:
    """Clean trials of several words, decoded as if one of them were another."""
    random, examples = np.random.default_rng(0), []
    vocabulary = sorted({word for trial in trials for word in trial.words})
    for trial in trials:
        others = [word for word in vocabulary if word not in trial.words]
        if (trial.sound, trial.lips) == ("clean", "clean") and len(trial.words) > 1 and others:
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
