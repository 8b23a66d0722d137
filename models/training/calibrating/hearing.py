"""What a model makes of a take that is already in memory."""

from collections.abc import Mapping

from lipbus.models.base.ticks import Event, Modality, tick_time
from lipbus.models.frontends.front_end import Block
from lipbus.models.model import Model
from lipbus.models.pipeline import DEFAULTS, Choices, Tail, new_decoder, new_fuser
from lipbus.models.stages.classifier.decider import decide_clip
from lipbus.models.stages.classifier.stage import posteriors_of
from lipbus.models.stages.decoder.search import Search


def verdicts(
    model: Model, search: Search, clip: Mapping[Modality, Block], choices: Choices = DEFAULTS
) -> list[Event]:
    """Its finals and rejections, by the streams that `clip` has."""
    tail, events = Tail(new_fuser(model), new_decoder(model, search, choices)), []
    for modality, block in clip.items():
        stream, times = model.streams[modality], [tick_time(n) for n in range(len(block.present))]
        decided = decide_clip(stream, clip)
        events += tail.push(
            posteriors_of(stream, modality, decided, times, block.activity.tolist())
        )
    return [event for event in events + tail.flush() if event.type != "partial"]


def finals(events: list[Event]) -> list[tuple[str, ...]]:
    return [tuple(event.text.split()) for event in events if event.type == "final"]
