"""Turns MediaPipe's face networks into the ONNX files in models/frontends/face/.

Give it `face_detection_short_range.tflite` and `face_landmark.tflite`, from the `modules` folder of
mediapipe 0.10.21. It needs the `onnx` and `tflite` packages. The weights stay as they are, but for
the first layer's, which are summed over the colours so that it takes one grey channel.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import tflite
from onnx import helper, numpy_helper

FOLDER = Path(__file__).resolve().parent.parent / "models" / "frontends" / "face"
TYPES = {0: np.float32, 1: np.float16, 2: np.int32}
CHANNELS_FIRST, CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


class Converter:
    """Each of TFLite's operators is a method. A tensor's name is its number."""

    def __init__(self, path: Path) -> None:
        self.model = tflite.Model.GetRootAs(path.read_bytes())
        self.graph = self.model.Subgraphs(0)
        self.nodes, self.weights, self.aliases = [], [], {}

    def shape(self, tensor):
        return self.graph.Tensors(tensor).ShapeAsNumpy().tolist()

    def value(self, tensor):
        stored = self.graph.Tensors(self.aliases.get(tensor, tensor))
        data = self.model.Buffers(stored.Buffer()).DataAsNumpy()
        return data.view(TYPES[stored.Type()]).reshape(self.shape(tensor))

    def constant(self, array, dtype=np.float32):
        self.weights.append(
            numpy_helper.from_array(np.array(array, dtype), f"w{len(self.weights)}")
        )
        return self.weights[-1].name

    def add_node(self, kind, inputs, output, **attributes):
        self.nodes.append(helper.make_node(kind, [*map(str, inputs)], [str(output)], **attributes))

    def convolve(self, operator, kind, inputs, output, kernel, group):
        options = _options(operator, kind)
        assert not options.FusedActivationFunction()
        stride, pads = options.StrideH(), [0] * 4
        if options.Padding() == tflite.Padding.SAME:
            total = kernel.shape[-1] - stride
            pads = [total // 2] * 2 + [total - total // 2] * 2
        names = [inputs[0], self.constant(kernel), self.constant(self.value(inputs[2]))]
        self.add_node("Conv", names, output, strides=[stride] * 2, pads=pads, group=group)

    def conv_2d(self, operator, inputs, output):
        kernel = self.value(inputs[1]).astype(np.float32).transpose(CHANNELS_FIRST)
        if inputs[0] == self.graph.Inputs(0):
            kernel = kernel.sum(axis=1, keepdims=True)
        self.convolve(operator, tflite.Conv2DOptions, inputs, output, kernel, 1)

    def depthwise_conv_2d(self, operator, inputs, output):
        kernel = self.value(inputs[1]).transpose(3, 0, 1, 2)
        self.convolve(operator, tflite.DepthwiseConv2DOptions, inputs, output, kernel, len(kernel))

    def max_pool_2d(self, operator, inputs, output):
        self.add_node("MaxPool", inputs, output, kernel_shape=[2, 2], strides=[2, 2])

    def pad(self, operator, inputs, output):
        """Only channels are padded. As a convolution, it keeps ONNX Runtime's fast layout."""
        widen = np.eye(self.shape(output)[-1], self.shape(inputs[0])[-1])
        self.add_node("Conv", [inputs[0], self.constant(widen[:, :, None, None])], output)

    def add(self, operator, inputs, output):
        self.add_node("Add", inputs, output)

    def relu(self, operator, inputs, output):
        self.add_node("Relu", inputs, output)

    def prelu(self, operator, inputs, output):
        """ONNX Runtime's own PRelu would take longer than all the rest."""
        slopes = self.value(inputs[1]).astype(np.float32).reshape(-1, 1, 1, 1)
        positive, scaled, rest = (f"{output}{part}" for part in "psr")
        self.add_node("Relu", inputs[:1], positive)
        self.add_node("Conv", [inputs[0], self.constant(slopes)], scaled, group=len(slopes))
        self.add_node("Conv", [positive, self.constant(1 - slopes)], rest, group=len(slopes))
        self.add_node("Add", [scaled, rest], output)

    def reshape(self, operator, inputs, output):
        self.add_node("Transpose", inputs[:1], f"{output}t", perm=CHANNELS_LAST)
        self.add_node(
            "Reshape", [f"{output}t", self.constant(self.shape(output), np.int64)], output
        )

    def concatenation(self, operator, inputs, output):
        self.add_node("Concat", inputs, output, axis=1)

    def dequantize(self, operator, inputs, output):
        self.aliases[output] = inputs[0]

    def convert(self) -> onnx.ModelProto:
        for operator in map(self.graph.Operators, range(self.graph.OperatorsLength())):
            name = tflite.opcode2name(
                self.model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode()
            )
            getattr(self, name.lower())(
                operator, operator.InputsAsNumpy().tolist(), operator.Outputs(0)
            )
        first, floats = self.graph.Inputs(0), onnx.TensorProto.FLOAT
        picture = helper.make_tensor_value_info(str(first), floats, [1, 1, *self.shape(first)[1:3]])
        outputs = [
            helper.make_tensor_value_info(str(tensor), floats, None)
            for tensor in self.graph.OutputsAsNumpy()
        ]
        graph = helper.make_graph(self.nodes, "face", [picture], outputs, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def _options(operator, kind):
    options, table = kind(), operator.BuiltinOptions()
    options.Init(table.Bytes, table.Pos)
    return options


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        onnx.save(Converter(path).convert(), FOLDER / f"{path.stem}.onnx")
