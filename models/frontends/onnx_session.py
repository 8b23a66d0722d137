"""ONNX Runtime, on one thread and with nothing sent anywhere."""

import os
from typing import Any


def new_session(network: bytes) -> Any:
    """Any number of threads may share it."""
    # Its builds report their use to Microsoft, unless this is set before they load.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # It is slow to load, and only `features` needs it.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(network, options, ["CPUExecutionProvider"])
