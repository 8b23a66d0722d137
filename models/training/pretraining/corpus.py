"""Speech whose phonemes have been placed in time, by PocketSphinx's forced alignment."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lipbus.models.base.arrays import Floats, Ints
from lipbus.models.language.dictionary import PHONEMES, Dictionary

FRAME, FRAME_EDGE = 160, 125
"""PocketSphinx's frames are this many samples apart, and the first gives way to the next there."""
PEAK = 0.7 * 32767
HELD_OUT_EVERY = 14


class Recording(NamedTuple):
    speaker: str
    words: tuple[str, ...]
    samples: Floats
    """At 16 kHz."""


class Utterance(NamedTuple):
    speaker: str
    samples: NDArray[np.int16]
    phonemes: Ints
    """Each as its place in `PHONEMES`, counted from 1; 0 is a pause."""
    edges: Ints
    """The sample at which each phoneme starts, and then where the last one ends."""
    words: Ints
    """Words by 2: each one's first phoneme, and the one after its last."""
    text: tuple[str, ...]

    @property
    def is_held_out(self) -> bool:
        """Whole speakers are kept from the encoder, for the rejector to learn from."""
        return zlib.crc32(self.speaker.encode()) % HELD_OUT_EVERY == 0


def align_recordings(recordings: Iterable[Recording], dictionary: Dictionary) -> list[Utterance]:
    """Those that do not fit their transcripts are left out."""
    decoder, aligned = _new_decoder(), []
    for speaker, text, samples in recordings:
        pcm = (samples * (PEAK / np.abs(samples).max(initial=1e-4))).astype(np.int16)
        try:
            words = _align(decoder, pcm.tobytes(), text, dictionary)
        except RuntimeError:  # It is left in the middle of an utterance.
            decoder, words = _new_decoder(), []
        if words and len((made := utterance_of(speaker, pcm, words, text)).words) == len(text):
            aligned.append(made)
    return aligned


def utterance_of(
    speaker: str,
    pcm: NDArray[np.int16],
    words: Sequence[Sequence[tuple[str, int, int]]],
    text: tuple[str, ...],
) -> Utterance:
    """`words` has each word's or pause's phonemes, with their first frames and lengths."""
    phonemes: list[int] = []
    frames, spans = [], []
    for word in words:
        if word[0][0].lower() in PHONEMES:
            spans.append((len(phonemes), len(phonemes) + len(word)))
            phonemes += [PHONEMES.index(name.lower()) + 1 for name, _, _ in word]
            frames += [start for _, start, _ in word]
        elif not phonemes or phonemes[-1]:
            phonemes.append(0)
            frames.append(word[0][1])
    frames.append(sum(words[-1][-1][1:]))
    edges = np.minimum(np.array(frames) * FRAME + FRAME_EDGE, len(pcm))
    return Utterance(speaker, pcm, np.array(phonemes), edges, np.array(spans), text)


def _new_decoder() -> Any:
    from pocketsphinx import Decoder

    wide = {"beam": 1e-80, "wbeam": 1e-60, "pbeam": 1e-80}
    return Decoder(lm=None, loglevel="FATAL", bestpath=False, **wide)


def _align(
    decoder: Any, pcm: bytes, text: Sequence[str], dictionary: Dictionary
) -> list[list[tuple[str, int, int]]]:
    for word in text:
        if not decoder.lookup_word(word):
            if not (ways := dictionary.pronounce(word)):
                return []
            decoder.add_word(word, " ".join(ways[0]).upper(), False)
    # One pass finds the words, and a second their phonemes.
    for prepare in (lambda: decoder.set_align_text(" ".join(text)), decoder.set_alignment):
        prepare()
        decoder.start_utt()
        decoder.process_raw(pcm, full_utt=True)
        decoder.end_utt()
    return [[(p.name, p.start, p.duration) for p in word] for word in decoder.get_alignment()]
