"""`Words` on the bus, as the events that users see."""

import json

import msgspec

from lipbus.models.base.ticks import Event
from lipbus.protocol.messages import Words


def event_of(words: Words) -> Event:
    fields = msgspec.to_builtins(words) | {"type": words.status, "source": words.stream}
    return msgspec.convert(fields, Event)


def to_json(event: Event) -> str:
    """One line of ASCII."""
    return json.dumps(msgspec.to_builtins(event))
