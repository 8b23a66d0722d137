"""A first guess at where in a take the speech lies."""

from collections.abc import Sequence

import numpy as np

from lipbus.models.base.arrays import Floats
from lipbus.models.base.ticks import Modality
from lipbus.models.frontends.front_end import Block
from lipbus.models.language.units import SILENCE
from lipbus.models.stages.classifier.machine import Machine
from lipbus.models.training.data.takes import Take

LOUD_DECIBELS, LIVELY_SHARE = 20, 0.45
"""Speech is at first taken to be this near the loudest tick, or this share of the most motion."""
STIRRING_SHARE, TRIMMED_SHARE = 0.25, 0.6
"""A silent take is trimmed to its word if the lips stir, by the first share, over the second."""
MOST_LOG_ODDS = 5


def speech_span(clips: dict[Modality, Block], lively_share: float = LIVELY_SHARE) -> range:
    """Where a take is loud or, without sound, where its lips move."""
    if "audio" in clips and clips["audio"].present.any():
        levels = clips["audio"].activity
        active = levels >= max(
            levels.max() - LOUD_DECIBELS, (levels.max() + np.percentile(levels, 10)) / 2
        )
    else:
        motions = np.convolve(clips["video"].activity, np.ones(5), "same")
        active = motions >= lively_share * motions.max()
    return range(int(active.argmax()), len(active) - int(active[::-1].argmax()))


def trimmed_words(
    takes: Sequence[Take], plain: Sequence[dict[Modality, Block]]
) -> list[list[range]] | None:
    """Where each take's word lies, if all are of one word, silent, and hold little else."""
    if any(take.has("audio") or len(take.words) > 1 for take in takes):
        return None
    spans = [speech_span(each, STIRRING_SHARE) for each in plain]
    shares = [len(span) / take.ticks for span, take in zip(spans, takes, strict=True)]
    return [[span] for span in spans] if np.median(shares) >= TRIMMED_SHARE else None


def speech_odds(phonemes: Machine, clip: Block) -> Floats:
    """Each tick's log odds of speech. Unlike loudness, they mark a word's faint edges too."""
    rows = clip.features.astype(np.float32)
    silence = np.exp(phonemes.log_posteriors(phonemes.decisions(rows))[:, SILENCE])
    odds: Floats = np.log((1 - silence + 1e-9) / silence).clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)
    return odds * clip.present
