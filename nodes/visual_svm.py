"""Features in, the lips' posteriors out."""

from lipbus.models.pipeline import new_classifier
from lipbus.models.stages.classifier.stage import Classifier
from lipbus.nodes.stage import StageNode
from lipbus.protocol.messages import Features, Posteriors


class VisualSvm(StageNode):
    takes = (Features,)
    gives = Posteriors

    def new_stage(self) -> Classifier:
        return new_classifier(self.context.model, "video")
