"""Learning when to reject, how sure to be, and what error to expect, by decoding the trials."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.base.ticks import Modality
from lipbus.models.language.scoring import count_errors, pair_up
from lipbus.models.language.units import SILENCE
from lipbus.models.model import Model
from lipbus.models.pipeline import Tail
from lipbus.models.stages.decoder.judge import (
    MOST_MARGIN,
    SHORT_TICKS,
    UTTERANCE_SIGNS,
    WORD_SIGNS,
    Evidence,
    Judge,
)
from lipbus.models.stages.decoder.search import Search
from lipbus.models.stages.decoder.stage import Decoder
from lipbus.models.stages.fusion.stage import Fuser
from lipbus.models.training.trials import NOT_COMMANDS, Trial

CLEAN_COUNTS = 3.0
"""How many times a clean command counts against one under hardship."""
FALSE_COUNTS = {False: (2.5, 0.2), True: (0.4, 0.2)}
"""The same for a false one, by whether lips are in view: when strict, and when lenient."""
LONG_TICKS = 35
FEWEST_FALSE = 20
GARBAGE_MARGIN = 1.6
STILL_SHARE = 0.4
"""Lips are still below this share of their motion in the least lively utterances."""
TRUSTING = Judge(2.5, np.zeros((2, 7), np.float32), np.zeros(3, np.float32), 0.0)


class Example(NamedTuple):
    cues: Floats
    answer: bool
    counts: float = 1.0


def _decode(
    model: Model, search: Search, trial: Trial, used: Collection[Modality]
) -> list[tuple[list[str], Evidence]]:
    decoder = Decoder(model, search, reject=False)
    evidence: list[Evidence] = []
    decoder.on_evidence = evidence.append
    tail = Tail(decoder, Fuser(model, None, None))
    streams = {"audio": model.audio, "video": model.video}
    events = [e for m in used if (s := streams[m]) for e in tail.push(trial.posteriors(m, s))]
    finals = [event.text.split() for event in events + tail.flush() if event.type == "final"]
    return list(zip(finals, evidence, strict=True))


def garbage_cost(model: Model, trials: Sequence[Trial]) -> float:
    """Well above what the right path gives up against the best unit, even on the weaker stream."""
    deficits = []
    for trial in trials:
        for modality, stream in (("audio", model.audio), ("video", model.video)):
            is_fair = (
                trial.sound in ("clean", "noisy") if modality == "audio" else trial.lips == "clean"
            )
            if stream and modality in trial.streams and is_fair:
                scores = stream.machine.log_posteriors(trial.streams[modality].decisions)
                scores -= model.units.log_priors
                spoken = np.flatnonzero(trial.labels != SILENCE)
                near = trial.labels.take(spoken + np.array([[-1], [0], [1]]), mode="clip")
                if len(spoken):
                    deficits.append(
                        (scores[spoken].max(axis=1) - scores[spoken, near].max(axis=0)).mean()
                    )
    return float(np.percentile(deficits or [1], 90)) + GARBAGE_MARGIN


def fit_judge(model: Model, search: Search, trials: Sequence[Trial], scarcity: float) -> Model:
    """The model with its judge, and with the held-out errors in its report."""
    model = replace(model, judge=replace(TRUSTING, garbage_cost=garbage_cost(model, trials)), lag=0)
    utterances: dict[bool, list[Example]] = {False: [], True: []}
    words: list[Example] = []
    tallies: dict[str, list[tuple[str, str]]] = {}
    confusions: Counter[tuple[str, str]] = Counter()
    # Strictness costs long commands nothing, but a short one has little evidence to spare. And few
    # takes from one sitting are more alike than later commands will be.
    ticks = np.median([np.count_nonzero(t.labels) for t in trials if t.sound == "clean"])
    leniency = max(scarcity, float(LONG_TICKS - ticks) / (LONG_TICKS - SHORT_TICKS))
    for trial in trials:
        for name, used in _ways_to_decode(trial):
            found = _decode(model, search, trial, used)
            if trial.sound in NOT_COMMANDS:
                for _, each in found:
                    counts = float(np.interp(leniency, [0, 1], FALSE_COUNTS[each.has_lips]))
                    utterances[each.has_lips].append(Example(each.utterance, False, counts))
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
                    counts = CLEAN_COUNTS if is_clean else 1
                    utterances[evidence.has_lips].append(Example(evidence.utterance, True, counts))
    # Whatever the trials held, a tie is as often wrong as right, and a landslide is right.
    tie, landslide = np.array([0, -1.0]), np.array([MOST_MARGIN**0.5, 0])
    words += [Example(tie, False), Example(tie, True), Example(landslide, True)]
    motions = [
        trial.streams["video"].activity[trial.labels != SILENCE].mean()
        for trial in trials
        if trial.lips == "clean"
        and "video" in trial.streams
        and trial.streams["video"].present.all()
    ]
    # With too few false commands of its own, one kind of utterance borrows the other's.
    false = [each for kind in utterances.values() for each in kind if not each.answer]
    kinds = [
        own if sum(not each.answer for each in own) >= FEWEST_FALSE else own + false
        for own in utterances.values()
    ]
    judge = replace(
        model.judge,
        command=np.array([_regress(own, UTTERANCE_SIGNS) for own in kinds]),
        word=_regress(words, WORD_SIGNS),
        still_motion=STILL_SHARE * float(np.percentile(motions or [0], 5)),
    )
    report = replace(
        model.report,
        word_errors={
            name: count_errors(pairs) / sum(bool(said) for said, _ in pairs)
            for name, pairs in tallies.items()
        },
        confusions=[(*pair, count) for pair, count in confusions.most_common(20)],
    )
    return replace(model, judge=judge, report=report)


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


def _regress(examples: Sequence[Example], signs: Ints) -> Floats:
    """Logistic weights and offset. Each weight has its sign, or is 0."""
    if len({each.answer for each in examples}) < 2:
        return np.append(np.zeros(len(signs)), 3).astype(np.float32)
    cues, answers, counts = map(np.array, zip(*examples, strict=True))
    centre, spread = cues.mean(axis=0), cues.std(axis=0) + 0.1
    fitted = LogisticRegression().fit((cues - centre) / spread, answers, counts)
    weights = fitted.coef_[0] / spread
    # A cue that points the wrong way has been fitted to a quirk of the trials.
    if (is_wrong := (weights * signs < 0)).any():
        return _regress(
            [each._replace(cues=each.cues * ~is_wrong) for each in examples], signs * ~is_wrong
        )
    return np.append(weights, fitted.intercept_[0] - centre @ weights).astype(np.float32)
