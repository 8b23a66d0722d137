"""Counting word errors."""

from collections.abc import Sequence
from itertools import zip_longest

import jiwer


def pair_up(said: Sequence[str], recognized: Sequence[str]) -> list[tuple[str, str]]:
    """Words side by side at the least edit distance, with "" opposite an insertion or deletion."""
    if not said or not recognized:
        return list(zip_longest(said, recognized, fillvalue=""))
    chunks = jiwer.process_words(" ".join(said), " ".join(recognized)).alignments[0]
    return [
        pair
        for chunk in chunks
        for pair in zip_longest(
            said[chunk.ref_start_idx : chunk.ref_end_idx],
            recognized[chunk.hyp_start_idx : chunk.hyp_end_idx],
            fillvalue="",
        )
    ]


def count_errors(pairs: Sequence[tuple[str, str]]) -> int:
    return sum(said != recognized for said, recognized in pairs)
