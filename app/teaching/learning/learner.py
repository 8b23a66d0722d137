"""Turning commands into a better model file. It knows no socket."""

import dataclasses
import logging
from pathlib import Path

from msgspec.structs import replace

from lipbus.models.base.errors import InputError
from lipbus.models.language.grammar import Grammar
from lipbus.models.language.lexicon import Lexicon
from lipbus.models.model import Model
from lipbus.models.model_file import save_model
from lipbus.models.training.adapting.adapt import adapt
from lipbus.models.training.data.takes import Take
from lipbus.teaching.learning.checks import count_faults, is_clear
from lipbus.teaching.undoing import keep_previous

FEWEST_TAKES, STEP_TAKES, STEP_SHARE = 8, 10, 1 / 3
"""It learns again once `STEP_TAKES` commands are new, and that share of all that it has."""
MOST_TAKES = 250
"""Then it forgets them, and goes on from the model that they gave."""
HELD_BACK_EVERY, MOST_HELD_BACK = 4, 20

log = logging.getLogger("lipbus")


class Learner:
    """Each lesson starts from the same model, which also judges what is clear enough to learn."""

    def __init__(self, model: Model, path: Path, grammar: Grammar, lexicon: Lexicon | None) -> None:
        self._path, self._grammar = path, grammar
        self._first = replace(model, units=model.units_for(grammar.words, lexicon))
        self._start = self._best = self._first
        self._search = self._first.search_for(grammar)
        self._taught: list[Take] = []
        self._held_back: list[Take] = []
        self._n_new = 0
        self.n_clear = 0
        self.has_written = False

    def add(self, take: Take) -> None:
        if is_clear(self._first, self._search, take):
            self.n_clear, self._n_new = self.n_clear + 1, self._n_new + 1
            is_held_back = self.n_clear % HELD_BACK_EVERY == 0
            (self._held_back if is_held_back else self._taught).append(take)
            if len(self._held_back) > MOST_HELD_BACK:
                self._taught.append(self._held_back.pop(0))

    @property
    def is_due(self) -> bool:
        return self._n_new >= max(STEP_TAKES, STEP_SHARE * len(self._taught))

    @property
    def has_news(self) -> bool:
        return self._n_new > 0 and self.n_clear >= FEWEST_TAKES

    def learn(self) -> None:
        """The file is replaced only by a model that does as well on the commands held back."""
        self._n_new, count = 0, len(self._taught)
        # Without their words, adapting leaves out each word that it is unsure of.
        takes = [dataclasses.replace(take, words=()) for take in self._taught]
        try:
            self._offer(adapt(self._start, takes, grammar=self._grammar), count)
        except (InputError, OSError) as error:
            log.warning("nothing was learnt from %d commands: %s", count, error)
        if count >= MOST_TAKES:
            self._start, self._taught = self._best, []

    def _offer(self, model: Model, count: int) -> None:
        tried = self._held_back
        old, new = (count_faults(each, self._search, tried) for each in (self._best, model))
        result = (
            f"on {len(tried)} others, faults went from {old.in_quiet} to {new.in_quiet} in quiet, "
            f"and from {old.in_noise} to {new.in_noise} in noise"
        )
        if not new.are_no_worse_than(old, len(tried)):
            log.info("what %d commands taught is not kept: %s", count, result)
            return
        if not self.has_written:
            keep_previous(self._path)
        save_model(model, self._path)
        self._best, self.has_written = model, True
        log.info("learnt %s from %d commands: %s", self._path, count, result)
