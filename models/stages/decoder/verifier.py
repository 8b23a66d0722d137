"""A small network that asks of each word of a sentence whether another was said in its place.

It has learnt which phonemes accents and noise exchange, and how short each can be, which a gap to
the likeliest phoneme does not tell. Its units are silence and then two states of each phoneme.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from lipbus.models.base.arrays import Floats, Ints, Stored
from lipbus.models.base.settings import Positive


class ClaimScales(Struct, frozen=True):
    logs: Positive = 4.0
    """Logarithms are divided by this, to bring them near the other cues' sizes."""
    typical_ticks: tuple[Positive, Positive] = (8.0, 32.0)
    """Of a word, and of a sentence."""


class Claim(NamedTuple):
    """That these words were said. Several sentences may be joined, for training."""

    fits: Floats
    """Ticks by cues: how well the claimed phoneme fits, and for how long."""
    phonemes: Floats
    """Ticks by twice the phonemes: which were heard, and which is claimed."""
    of_word: Floats
    """Words by ticks: the weights of a mean over the word."""
    of_sentence: Floats
    """The same for the word's sentence."""
    lengths: Floats
    """Words by 2: the word's and its sentence's, as multiples of the typical."""
    log_lengths: Floats

    @property
    def fit(self) -> float:
        """The mean scaled log posterior of the claimed phonemes."""
        return float(self.fits[:, 0].mean())


def phonemes_of_units(n_units: int) -> Ints:
    """Each unit's phoneme, where 0 is silence."""
    return (np.arange(n_units) + 1) // 2


def claim_of(
    units: Ints, log_posteriors: Floats, scores: Floats, lengths: Sequence[int], scales: ClaimScales
) -> Claim:
    """`units` are each tick's, `scores` its scaled log likelihoods, and `lengths` each word's."""
    phoneme_of = phonemes_of_units(scores.shape[1])
    one_hot, ticks = np.eye(phoneme_of[-1] + 1), np.arange(len(units))
    claimed, heard = phoneme_of[units], np.exp(log_posteriors) @ one_hot[phoneme_of]
    begins = np.append(True, (claimed[1:] != claimed[:-1]) | (units[1:] < units[:-1]))
    places = begins.cumsum() - 1
    own, duration = np.log(heard[ticks, claimed]) / scales.logs, np.bincount(places)[places]
    at_best = np.maximum.reduceat(own, np.flatnonzero(begins))[places]
    fits = [
        own,
        heard[ticks, claimed],
        log_posteriors[ticks, units] / scales.logs,
        np.where(phoneme_of == claimed[:, None], scores, -np.inf).max(axis=1) / scales.logs,
        at_best,
        at_best / duration,
        1 / duration,
        np.log(duration),
        np.log(heard.max(axis=1)),
        heard[:, 0],
    ]
    of_word = np.repeat(np.diag(1 / np.array(lengths)), lengths, axis=1)
    relative = np.array([(length, len(units)) for length in lengths]) / scales.typical_ticks
    parts = (
        np.column_stack(fits),
        np.hstack((np.sqrt(heard), one_hot[claimed])),
        of_word,
        np.full_like(of_word, 1 / len(units)),
        relative,
        np.log(relative),
    )
    return Claim(*(part.astype(np.float32) for part in parts))


def log_odds_against(claim: Claim, weights: Mapping[str, Any]) -> Any:
    """Words by 1. The arrays may all be PyTorch's instead."""
    hidden = claim.fits @ weights["fits"] + claim.phonemes @ weights["phonemes"]
    ticks = (hidden + weights["tick_bias"]).clip(min=0) @ weights["tick_output"]
    words = claim.of_word @ ticks
    hidden = (
        words @ weights["word_mean"]
        + (words * claim.lengths[:, :1]) @ weights["word_sum"]
        + (claim.of_sentence @ ticks) @ weights["sentence_mean"]
        + claim.log_lengths @ weights["lengths"]
    )
    return (hidden + weights["word_bias"]).clip(min=0) @ weights["output"] + weights["bias"]


class Verifier(Struct, frozen=True):
    weights: dict[str, Stored]
    odds: float
    """Those expected of a sentence with another word in it, against a true one."""
    by_length: tuple[tuple[int, float], ...] = ((1, 1.0),)
    """Numbers of words, each with what it multiplies those odds by. Others are interpolated."""

    def __call__(self, claim: Claim) -> float:
        """The probability that every word was said."""
        against = np.exp(log_odds_against(claim, self.weights).clip(max=50)).mean()
        factor = np.interp(len(claim.lengths), *np.transpose(self.by_length))
        return 1 / (1 + self.odds * float(factor * against))
