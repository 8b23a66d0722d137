"""What one stream makes of a sentence by itself.

Lips that come a little early or late draw the fused path off each stream's own boundaries, and
either would then seem to hold other words.
"""

from lipbus.models.base.ticks import Modality
from lipbus.models.language.grammar import WILDCARD, Grammar
from lipbus.models.stages.decoder.cues import Evidence
from lipbus.models.stages.decoder.search import Path, Search, Span
from lipbus.models.stages.decoder.trail import Trail


def by_ear(trail: Trail, path: Path, evidence: Evidence, reach: int) -> Evidence:
    """With the same words aligned anew, up to `reach` ticks beyond where they were."""
    if WILDCARD in path.words:
        return evidence
    search = Search(trail.search.units, Grammar.of_phrases([path.words]), trail.search.settings)
    found = search_alone(trail, path, "audio", reach, search)
    if found is None:
        return evidence
    columns = search.trellis.column[found.states].tolist()
    spoken = [
        (columns[index - found.start], trail.ticks[index])
        for _, start, stop in found.spans
        for index in range(start, stop)
    ]
    return evidence._replace(spoken=spoken, spans=found.spans)


def search_alone(
    trail: Trail, path: Path, modality: Modality, reach: int, search: Search
) -> Path | None:
    """That stream's best sentence within `reach` ticks of the path, counted in the trail's."""
    first = max(path.spans[0].start - reach, 0)
    alone = Trail(search)
    for tick in trail.ticks[first : min(path.spans[-1].stop + reach, len(trail.history))]:
        alone.add_alone(tick, modality)
    forced = search.force([tick.scores for tick in alone.ticks], allows_garbage=True)
    if forced is None:
        return None
    found = forced[1]
    spans = [Span(word, first + start, first + stop) for word, start, stop in found.spans]
    return Path(first + found.start, found.states, spans)
