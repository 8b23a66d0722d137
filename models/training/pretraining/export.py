"""The trained encoder as ONNX, in 8-bit integers."""

import copy
import io
import warnings

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor, nn

from lipbus.models.training.pretraining.network import BANDS, FRAMES, Encoder

BLOCK_TICKS = 3
"""Reading the weights costs more than using them, so each run serves at least this many ticks."""
OPSET, IR_VERSION = 20, 10
WEIGHT_LEVELS = 63
"""With more, processors without VNNI can overflow."""
RANGE_SHARES = np.linspace(0.3, 1.2, 10)
"""The shares of an input's range that are tried as the range of its 256 levels."""


@torch.no_grad()
def export(encoder: Encoder, mels: Tensor) -> bytes:
    """`mels` is a batch of varied sound, as `Encoder` takes, to set each product's range by.

    The ranges are fixed, so that a tick's features do not depend on which others share its run.
    """
    encoder = copy.deepcopy(encoder)
    _balance(encoder, mels)
    inputs = list(_inputs(encoder, mels).values())
    encoder.block, state, file = BLOCK_TICKS, encoder.new_state(1), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # It says that some shapes are fixed.
        torch.onnx.export(
            encoder,
            (torch.zeros(1, 2 * BLOCK_TICKS, FRAMES, BANDS), *state),
            file,  # type: ignore[arg-type]
            input_names=["mels", *(f"state{number}" for number in range(len(state)))],
            dynamic_axes={"mels": {1: "ticks"}},
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    _quantize(model.graph, inputs)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    model.ir_version = IR_VERSION
    return bytes(model.SerializeToString())


def _inputs(encoder: Encoder, mels: Tensor) -> dict[nn.Module, Tensor]:
    """What each linear layer is given, as rows, in the order in which they run."""
    inputs: dict[nn.Module, Tensor] = {}

    def keep(linear: nn.Module, given: tuple[Tensor]) -> None:
        inputs[linear] = given[0].flatten(0, -2)

    linears = [each for each in encoder.modules() if isinstance(each, nn.Linear)]
    hooks = [linear.register_forward_pre_hook(keep) for linear in linears]
    encoder(mels, *encoder.new_state(len(mels)))
    for hook in hooks:
        hook.remove()
    return inputs


def _balance(encoder: Encoder, mels: Tensor) -> None:
    """Moves the size of a few huge features from each norm into the weights (SmoothQuant)."""
    inputs = _inputs(encoder, mels)
    for layer in encoder.each_layer():
        for norm, linear in (
            (layer.attention_norm, layer.query_key_value),
            (layer.feed_norm, layer.widen),
        ):
            sizes = (inputs[linear].abs().amax(0) / linear.weight.abs().amax(0) + 1e-6).sqrt()
            norm.weight.div_(sizes)
            norm.bias.div_(sizes)
            linear.weight.mul_(sizes)


def _levels(rows: Tensor) -> tuple[float, int]:
    """The step and the zero of the 256 levels that fit the rows with the least squared error."""
    low, high = min(float(rows.min()), 0), max(float(rows.max()), 1e-6)
    zero = round(255 * low / (low - high))

    def error(step: float) -> float:
        return float(((rows / step).round().clamp(-zero, 255 - zero) * step - rows).square().sum())

    return min((float(share) * (high - low) / 255 for share in RANGE_SHARES), key=error), zero


def _quantize(graph: onnx.GraphProto, inputs: list[Tensor]) -> None:
    """Turns each linear layer, but for that of the log-mels, into a product of integers."""
    constants, nodes = {each.name: each for each in graph.initializer}, list(graph.node)
    products = [node for node in nodes if node.op_type == "MatMul" and node.input[1] in constants]
    for node, rows in list(zip(products, inputs, strict=True))[1:]:
        given, name = node.input
        weights, (step, zero) = numpy_helper.to_array(constants[name]), _levels(rows)
        scales = np.abs(weights).max(axis=0) / WEIGHT_LEVELS + np.float32(1e-12)
        levels = np.rint(weights / scales).astype(np.int8)
        constants[name].CopyFrom(numpy_helper.from_array(levels, name))
        added = {
            f"{name}/step": np.array(step, np.float32),
            f"{name}/scales": scales,
            f"{name}/zero": np.array(zero, np.uint8),
        }
        graph.initializer.extend(numpy_helper.from_array(v, key) for key, v in added.items())
        (addition,) = (each for each in nodes if node.output[0] in each.input)
        (bias,) = set(addition.input) - {node.output[0]}
        levelled = [given, f"{name}/step", f"{name}/zero"]
        node.CopyFrom(helper.make_node("QuantizeLinear", levelled, node.output))
        addition.CopyFrom(
            helper.make_node(
                "MatMulIntegerToFloat",
                [node.output[0], name, *added, "", bias],
                addition.output,
                domain="com.microsoft",
            )
        )
