"""Builds an ONNX graph layer by layer, with weights drawn from a fixed seed."""

from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper, numpy_helper


class Network:
    """A value is its name. Weights are scaled so that activations neither fade nor grow with depth."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.rng = np.random.default_rng(0)
        self.inputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.channels: dict[str, int] = {}

    def input(self, name: str, dtype: int, shape: list[int]) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def constant(self, value: npt.ArrayLike, dtype: npt.DTypeLike = np.float32) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, shape: list[int], std: float, mean: float = 0.0) -> str:
        return self.constant(self.rng.standard_normal(shape, np.float32) * std + mean)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        self.channels[name] = self.channels.get(inputs[0], 0)
        return name

    def reshape(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.constant(shape, np.int64))

    def dense(self, x: str, inputs: int, outputs: int, gain: float = 1.0) -> str:
        product = self.op("MatMul", x, self.weight([inputs, outputs], (gain / inputs) ** 0.5))
        return self.op("Add", product, self.weight([outputs], 0.02))

    def image(self, height: int, width: int) -> str:
        """An RGB input with its channels last, as the layers' channels-first value."""
        pixels = self.input("image", onnx.TensorProto.FLOAT, [1, height, width, 3])
        x = self.op("Transpose", pixels, perm=[0, 3, 1, 2])
        self.channels[x] = 3
        return x

    def conv(self, x: str, outputs: int, size: int = 1, stride: int = 1, groups: int = 1, relu6: bool = True) -> str:
        inputs = self.channels[x] // groups
        kernel = self.weight([outputs, inputs, size, size], ((2 if relu6 else 1) / (inputs * size * size)) ** 0.5)
        bias = self.weight([outputs], 0.05)
        y = self.op("Conv", x, kernel, bias, strides=[stride, stride], group=groups, auto_pad="SAME_UPPER")
        self.channels[y] = outputs
        return self.op("Clip", y, self.constant(0), self.constant(6)) if relu6 else y

    def separable(self, x: str, outputs: int, stride: int = 1, relu6: bool = True) -> str:
        depthwise = self.conv(x, self.channels[x], 3, stride, groups=self.channels[x])
        return self.conv(depthwise, outputs, relu6=relu6)

    def channels_last(self, x: str) -> str:
        return self.op("Transpose", x, perm=[0, 2, 3, 1])

    def finish(self, **outputs: str) -> onnx.ModelProto:
        nodes = self.nodes + [helper.make_node("Identity", [value], [name]) for name, value in outputs.items()]
        results = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(nodes, self.name, self.inputs, results, self.constants)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
