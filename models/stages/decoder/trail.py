"""The ticks since the search last started afresh, and where it has got to in them."""

from collections import deque
from typing import NamedTuple

import numpy as np

from lipbus.models.base.arrays import Floats
from lipbus.models.base.errors import InputError
from lipbus.models.base.ticks import MODALITIES, SILENT_LEVEL, Likelihoods, Modality
from lipbus.models.language.units import SILENCE
from lipbus.models.stages.decoder.search import FREE_SPEECH, GARBAGE, Path, Role, Search
from lipbus.models.stages.decoder.viterbi import Tokens


class Tick(NamedTuple):
    time_ns: int
    scores: Floats
    """Each unit's score below the best unit's, and then those of garbage and free speech."""
    best: float
    audio_weight: float
    motion: float | None
    level: float
    phonemes: Floats | None
    is_missing: bool
    streams: Floats | None = None
    """The sound's and the lips' log posteriors, if there are both."""

    @property
    def is_speech(self) -> bool:
        return bool(self.scores[SILENCE] < self.scores[GARBAGE])


class Trail:
    def __init__(self, search: Search) -> None:
        self.search, settings = search, search.settings
        self._missing = np.full(len(search.units) + 2, -settings.missing_cost, np.float32)
        self._missing[SILENCE] = 0
        self.ticks: list[Tick] = []
        self.earlier: deque[Tick] = deque(maxlen=settings.earlier_ticks)
        """The last ticks before `ticks`."""
        self.command_end_ns: int | None = None
        """The time of the last command's last tick."""
        self.restart(0)

    def add(self, tick: Likelihoods) -> None:
        scores, best, settings = self._missing, 0.0, self.search.settings
        if tick.scores is not None:
            n_units = len(self.search.units)
            streams_fit = tick.streams is None or tick.streams.shape == (2, n_units)
            if len(tick.scores) != n_units or not streams_fit:
                raise InputError("the scores are not for this model's units")
            best, scores = float(tick.scores.max()), np.empty_like(scores)
            np.subtract(tick.scores, best, out=scores[:GARBAGE])
            scores[GARBAGE] = -settings.garbage_cost
            speech = 0 if scores[SILENCE] else scores[SILENCE + 1 : GARBAGE].max()
            scores[FREE_SPEECH] = speech - settings.garbage_cost * settings.wildcard_share
        level, is_missing = SILENT_LEVEL if tick.level is None else tick.level, tick.scores is None
        self.ticks.append(
            Tick(
                tick.time_ns,
                scores,
                best,
                tick.audio_weight,
                tick.motion,
                level,
                tick.phonemes,
                is_missing,
                tick.streams,
            )
        )

    def pad(self, count: int) -> None:
        """Add missing ticks, at the time of the last one."""
        last = self.ticks[-1]
        for _ in range(count):
            self.add(Likelihoods(last.time_ns, None, last.audio_weight, None))

    def forget_lips(self) -> None:
        """Score each tick by its sound alone, and search afresh as far as before."""
        fused, searched, self.ticks = self.ticks, len(self.history), []
        for tick in fused:
            self.add_alone(tick, "audio")
        self.restart(0)
        for _ in range(searched):
            self.advance()

    def add_alone(self, tick: Tick, modality: Modality) -> None:
        """Add a tick of this or another trail, with all the weight on one stream if it has both."""
        if tick.streams is None:
            self.ticks.append(tick)
        else:
            scores = tick.streams[MODALITIES.index(modality)] - self.search.units.log_priors
            rest = tick.motion, tick.level, tick.phonemes, tick.streams
            self.add(Likelihoods(tick.time_ns, scores, float(modality == "audio"), *rest))

    def restart(self, start: int) -> None:
        """Forget the ticks before `start`, and search those after it afresh."""
        self.earlier.extend(self.ticks[:start])
        del self.ticks[:start]
        self.history: list[Tokens] = []
        self.role, self.lasted = Role.SILENCE_BEFORE, 0
        """Where the best path stands, and for how many ticks it has."""
        self._is_blank = True
        """Whether no tick that has been searched was speech."""

    @property
    def unsearched(self) -> int:
        return len(self.ticks) - len(self.history)

    def advance(self) -> None:
        """Search one more tick."""
        search, tick = self.search, self.ticks[len(self.history)]
        self._is_blank = self._is_blank and not tick.is_speech
        if self._may_rest(tick):
            tokens = search.at_rest(self.history)
        else:
            tokens = search.step(self.history, tick.scores)
        self.history.append(tokens)
        self._best = int(tokens.scores.argmax())
        role = self.search.roles[tokens.states[self._best]]
        self.role, self.lasted = role, self.lasted + 1 if role == self.role else 1

    def _may_rest(self, tick: Tick) -> bool:
        lead, settling = self.search.settings.sure_silence, self.search.settings.settling_ticks
        if lead is None or not self._is_blank or self.role != Role.SILENCE_BEFORE:
            return False
        has_settled = self.lasted >= min(len(self.history), settling)
        return has_settled and bool(tick.scores[SILENCE + 1 : GARBAGE].max() <= -lead)

    def best_path(self) -> Path:
        return self.search.path(self.history, self._best)

    def best_target(self) -> int | None:
        """The node that the best path is heading for."""
        if not self.history:
            return None
        trellis = self.search.trellis
        return trellis.chains[int(trellis.chain_of[self.history[-1].states[self._best]])].target

    def speech(self) -> list[Tick]:
        return [tick for tick in self.ticks if tick.is_speech]

    def before(self, index: int) -> list[Tick]:
        """All the ticks that are still known before that one."""
        return [*self.earlier, *self.ticks[:index]]

    def is_after_command(self, tick: Tick) -> bool:
        return self.command_end_ns is None or tick.time_ns > self.command_end_ns
