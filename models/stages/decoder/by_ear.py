"""Where a sentence lies by the sound alone.

Lips that come a little early or late draw the fused path off the sound's own boundaries, and the
sound would then seem to hold other words.
"""

from lipbus.models.language.grammar import WILDCARD, Grammar
from lipbus.models.stages.decoder.cues import Evidence
from lipbus.models.stages.decoder.search import Path, Search, Span
from lipbus.models.stages.decoder.trail import Trail


def by_ear(trail: Trail, path: Path, evidence: Evidence, reach: int) -> Evidence:
    """With the same words aligned anew, up to `reach` ticks beyond where they were."""
    if WILDCARD in path.words:
        return evidence
    units, first = trail.search.units, max(path.spans[0].start - reach, 0)
    ticks = trail.ticks[first : min(path.spans[-1].stop + reach, len(trail.history))]
    search = Search(units, Grammar.of_phrases([path.words]), trail.search.settings)
    heard = Trail(search)
    for tick in ticks:
        heard.add_heard(tick)
    forced = search.force([tick.scores for tick in heard.ticks], allows_garbage=True)
    if forced is None:
        return evidence
    found = forced[1]
    spans = [Span(word, first + start, first + stop) for word, start, stop in found.spans]
    columns = search.trellis.column[found.states].tolist()
    spoken = [
        (columns[index - found.start], ticks[index])
        for _, start, stop in found.spans
        for index in range(start, stop)
    ]
    return evidence._replace(spoken=spoken, spans=spans)
