"""What a node has made, on its way to the node's topic and its tap."""

from itertools import zip_longest

from lipbus.protocol.codec import encode
from lipbus.protocol.messages import End, Message, Picture, type_name
from lipbus.protocol.topics import Publisher, Tap


class Outbox:
    """Messages of other types than it `gives` go only to the tap.

    If it `joins`, a run of frames is delivered whole, and so wakes its reader once.
    """

    def __init__(
        self, output: Publisher, tap: Tap, gives: type[Message] | None, joins: bool
    ) -> None:
        self._output, self._tap, self._joined = output, tap, gives if joins else None
        self._published = {type_name(kind) for kind in (gives, End) if kind}
        self.messages: list[Message] = []
        self.is_read = self._is_tapped = True

    def find_readers(self) -> None:
        """From now on, pictures go only where they are read. Nothing else is costly to copy."""
        self._is_tapped = self._tap.is_read()
        self.is_read = self._output.is_read() or self._is_tapped

    def send(self) -> int:
        """Empty it, and count the frames of the topic."""
        if not self.messages:
            return 0
        published: list[Message] = []
        shown: list[Message] = []
        for message in self.messages:
            (published if type_name(type(message)) in self._published else shown).append(message)
        self.messages = []
        for message, following in zip_longest(published, published[1:]):
            if self.is_read or not isinstance(message, Picture):
                frame = self._output.send(message, type(message) is type(following) is self._joined)
                if self._is_tapped or not isinstance(message, Picture):
                    self._tap.send(frame)
        for message in shown:
            if self._is_tapped or not isinstance(message, Picture):
                self._tap.send(encode(message))
        return len(published)
