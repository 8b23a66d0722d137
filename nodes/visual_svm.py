"""Features in, the lips' posteriors out."""

from lipbus.models.stages.classifier.stage import Classifier
from lipbus.nodes.stage import StageNode
from lipbus.protocol.messages import Features, Posteriors


class VisualSvm(StageNode):
    takes = (Features,)
    gives = Posteriors

    def new_stage(self) -> Classifier:
        return Classifier("video", self.context.model.video)
