"""Writing ONNX operators as Python calls."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx

Value: TypeAlias = str
"""The name of a tensor in a graph."""


class GraphBuilder:
    """`graph.Add(x, 1.0)` appends that operator and returns its output.

    An argument that is not a name becomes a constant: float32 or int64, as it is written.
    """

    def __init__(self, opset: int, prefix: str = "ppcore") -> None:
        self.opset, self.prefix = opset, prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        def append(*inputs: Any, outputs: int = 1, **attributes: Any) -> Any:
            name = f"{self.prefix}.{operator}.{len(self.nodes)}"
            results = [f"{name}.{index}" for index in range(outputs)]
            self.nodes.append(
                onnx.helper.make_node(operator, list(map(self._name, inputs)), results, name, **attributes)
            )
            return results if outputs > 1 else results[0]

        return append

    def name_as(self, value: Value, name: str) -> None:
        self.nodes.append(onnx.helper.make_node("Identity", [value], [name], f"{self.prefix}.{name}"))

    def reduce(self, operator: str, value: Value, axes: Sequence[int], keepdims: int = 0) -> Value:
        """A reduction whose axes were an attribute before opset 18."""
        append = getattr(self, operator)
        if self.opset < 18:
            return append(value, axes=axes, keepdims=keepdims)
        return append(value, axes, keepdims=keepdims)

    def as_float(self, value: Value) -> Value:
        return self.Cast(value, to=onnx.TensorProto.FLOAT)

    def as_int(self, value: Value) -> Value:
        return self.Cast(value, to=onnx.TensorProto.INT64)

    def length(self, value: Value, axis: int) -> Value:
        """[1] int64."""
        return self.Gather(self.Shape(value), [axis])

    def best(self, values: Value, count: int, axis: int) -> tuple[Value, Value]:
        """The largest values along an axis, and their indices. All of them if `count` is -1 or too many."""
        length = self.length(values, axis)
        return self.TopK(values, length if count < 0 else self.Min(length, [count]), axis=axis, outputs=2)

    def _name(self, value: Any) -> Value:
        if isinstance(value, Value):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(
            onnx.numpy_helper.from_array(array, f"{self.prefix}.constant.{len(self.constants)}")
        )
        return self.constants[-1].name
