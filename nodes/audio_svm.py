"""Features in, the sound's posteriors out."""

from lipbus.nodes.svm import Svm


class AudioSvm(Svm):
    modality = "audio"
