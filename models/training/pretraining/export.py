"""The trained encoder as ONNX, with 8-bit weights."""

import io
import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from lipbus.models.training.pretraining.network import BANDS, FRAMES, Encoder

BLOCK_TICKS = 3
"""Reading the weights costs more than using them, so each run serves this many ticks."""
OPSET, IR_VERSION = 20, 10


def export(encoder: Encoder) -> bytes:
    state, file = encoder.new_state(1), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # It says that the shapes are fixed.
        torch.onnx.export(
            encoder,
            (torch.zeros(1, BLOCK_TICKS, FRAMES, BANDS), *state),
            file,  # type: ignore[arg-type]
            input_names=["mels", *(f"state{number}" for number in range(len(state)))],
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    _quantize(model.graph)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.ir_version = IR_VERSION
    return bytes(model.SerializeToString())


def _quantize(graph: onnx.GraphProto) -> None:
    """Turns each product with a matrix, but for that of the log-mels, into one of 8-bit integers.

    The weights are unsigned, since with signed ones processors without VNNI can overflow.
    """
    constants = {each.name: each for each in graph.initializer}
    products = [
        node for node in graph.node if node.op_type == "MatMul" and node.input[1] in constants
    ]
    for node in products[1:]:
        name = node.input[1]
        weights = numpy_helper.to_array(constants[name])
        scales = np.abs(weights).max(axis=0) / 127 + np.float32(1e-12)
        levels = (np.rint(weights / scales) + 128).astype(np.uint8)
        constants[name].CopyFrom(numpy_helper.from_array(levels, name))
        graph.initializer.append(numpy_helper.from_array(scales, f"{name}/scales"))
        graph.initializer.append(numpy_helper.from_array(np.array(128, np.uint8), f"{name}/zero"))
        inputs = [*node.input, f"{name}/scales", f"{name}/zero"]
        node.CopyFrom(
            helper.make_node("DynamicQuantizeMatMul", inputs, node.output, domain="com.microsoft")
        )
