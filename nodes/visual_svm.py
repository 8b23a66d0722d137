"""Features in, the lips' posteriors out."""

from lipbus.nodes.svm import Svm


class VisualSvm(Svm):
    modality = "video"
