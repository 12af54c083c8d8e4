"""A static graph as the converters want it: float operators, with any rounding to INT8 noted beside them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from ppcore.exporter.rewriting import names_read, shapes_in
from ppcore.structures import Array


class ByteScale(NamedTuple):
    """A byte, from 0 to 255, stands for `(byte - zero) * step`."""

    step: float
    zero: int


@dataclass(frozen=True)
class Network:
    """Only layers whose weights are in `steps` are in INT8."""

    source: ModelProto
    nodes: list[NodeProto]
    constants: dict[str, Array]
    scales: dict[str, ByteScale]  # of the activations that are rounded
    steps: dict[str, Array]  # of the weights that are, for each output channel

    @classmethod
    def of(cls, model: ModelProto) -> "Network":
        """Take the QuantizeLinear and DequantizeLinear nodes out of a graph that has its shapes."""
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        network, unrounded = cls(model, [], constants, {}, {}), dict[str, str]()
        for node in model.graph.node:
            inputs, output = [unrounded.get(name, name) for name in node.input], node.output[0]
            if node.op_type == "QuantizeLinear":
                network.scales[inputs[0]] = ByteScale(*(constants[name].item() for name in inputs[1:]))
                unrounded[output] = inputs[0]
            elif node.op_type == "DequantizeLinear" and inputs[0] in constants:
                levels, steps = constants[inputs[0]], constants[inputs[1]]
                trailing = levels.ndim - attributes_of(node)["axis"] - 1
                constants[output] = levels.astype(np.float32) * steps.reshape([-1] + [1] * trailing)
                network.steps[output] = steps
            elif node.op_type == "DequantizeLinear":
                unrounded[output] = inputs[0]
            else:
                network.nodes.append(helper.make_node(node.op_type, inputs, node.output, node.name))
                network.nodes[-1].attribute.extend(node.attribute)
        return network

    @cached_property
    def shapes(self) -> dict[str, list[int]]:
        return shapes_in(self.source)

    def levels(self, weight: str) -> Array:
        """A convolution's weights as the INT8 numbers that they stand for."""
        return np.rint(self.constants[weight] / self.steps[weight].reshape(-1, 1, 1, 1)).astype(np.int8)

    def as_model(self) -> ModelProto:
        """The graph in float."""
        read, like = {name for node in self.nodes for name in names_read(node)}, self.source
        tensors = [
            numpy_helper.from_array(self.constants[name], name) for name in sorted(read & {*self.constants})
        ]
        graph = helper.make_graph(self.nodes, "network", like.graph.input, like.graph.output, tensors)
        return helper.make_model(graph, opset_imports=like.opset_import, ir_version=like.ir_version)


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
