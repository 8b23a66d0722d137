"""What can be wrong with the bytes that we are given. Each message names the cause."""


class MalformedFrameError(ValueError):
    """A frame is not a message of this protocol version."""


class RecordingError(ValueError):
    """A recording cannot be read."""


class OtherModelError(RuntimeError):
    """The far end of a link runs another model."""

    def __init__(self, who: str, its_hash: str, own_hash: str) -> None:
        super().__init__(
            f"{who} has another model ({its_hash}) than this host ({own_hash}); "
            "copy one model file to every host"
        )
