"""One camera's pictures and one microphone's sound in, ticks of the 30 Hz grid out."""

from collections.abc import Iterable, Iterator

from lipbus.models.base import ticks
from lipbus.models.base.errors import InputError
from lipbus.models.pipeline import new_extractor
from lipbus.models.stages.features import FeatureExtractor
from lipbus.nodes.node import Context, Node
from lipbus.protocol.messages import End, Features, Message, Picture, Sound

LIVE_PATIENCE_NS = 300_000_000
MODALITY_OF: dict[type[Message], ticks.Modality] = {Sound: "audio", Picture: "video"}


class FeaturesNode(Node):
    takes = (Picture, Sound)
    gives = Features
    needs_model = True

    stream: str = ""
    """The name that results carry. The default is the file's path, or "live"."""

    def check(self, context: Context) -> None:
        if len(set(context.inputs.values())) < len(context.inputs):
            raise InputError("it takes one camera and one microphone; add a node for each pair")

    def open(self, context: Context) -> None:
        self._context = context
        for front_end in context.model.front_ends.values():
            front_end.describer()  # One that cannot run must stop the graph, not each message.
        self._modality = {topic: MODALITY_OF[kind] for topic, kind in context.inputs.items()}
        self._takes: dict[int, tuple[FeatureExtractor, End]] = {}
        self._next_take = dict.fromkeys(context.inputs, 0)

    def handle(self, message: Message, topic: str) -> Iterator[Message]:
        if message.take < self._next_take[topic]:
            return  # A restarted source is catching up.
        yield from self._end_takes_before(message.take, topic)
        extractor, end = self._take(message)
        if isinstance(message, Sound):
            made = extractor.push(ticks.Sound(message.time_ns, message.samples, message.rate))
        else:
            assert isinstance(message, Picture)
            made = extractor.push(ticks.Frame(message.time_ns, message.pixels))
            if made and extractor.mouth is not None:
                yield Picture(stream=end.stream, time_ns=message.time_ns, pixels=extractor.mouth)
        yield from self._publish(made, end)

    def end(self, message: End, topic: str) -> Iterator[Message]:
        if message.take >= self._next_take[topic]:
            end = self._take(message)[1]
            end.error = end.error or message.error
            yield from self._end_takes_before(message.take + 1, topic)
        if self._context.live:
            self._next_take[topic] = 0  # A device that was stopped may start again.

    def holds(self, topic: str) -> bool:
        """Only the input that lags is read, so that nothing piles up waiting for the other."""
        take = min(self._next_take.values())
        if self._next_take[topic] > take:
            return True
        both_here = list(self._next_take.values()) == [take, take] and take in self._takes
        return both_here and self._takes[take][0].lagging() != self._modality[topic]

    def _take(self, message: Message) -> tuple[FeatureExtractor, End]:
        if message.take not in self._takes:
            model = self._context.model
            coming = [m for t, m in self._modality.items() if self._next_take[t] <= message.take]
            extractor = new_extractor(model, coming, LIVE_PATIENCE_NS)
            end = End(stream=self.stream or message.stream, take=message.take)
            self._takes[message.take] = extractor, end
        return self._takes[message.take]

    def _end_takes_before(self, take: int, topic: str) -> Iterator[Message]:
        for number in sorted(self._takes):
            if self._next_take[topic] <= number < take:
                extractor, end = self._takes[number]
                yield from self._publish(extractor.end(self._modality[topic]), end)
                if extractor.lagging() is None:
                    del self._takes[number]
                    yield end
        self._next_take[topic] = take

    def _publish(self, made: list[ticks.Features], end: End) -> Iterable[Message]:
        return (Features(stream=end.stream, take=end.take, **tick._asdict()) for tick in made)
