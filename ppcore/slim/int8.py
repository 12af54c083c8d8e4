"""Rewriting a float ONNX graph with INT8 weights. Free of Paddle.

Convolutional models get fixed scales, written as QuantizeLinear and DequantizeLinear pairs (QDQ), which
an engine fuses with the operator between them. Other models get scales that each run works out for itself.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ppcore.console import show_progress
from ppcore.runtime.backends import Runtime, onnx_session, simplified_graph
from ppcore.slim.drift import drift
from ppcore.slim.scales import WEIGHT_LIMIT, Learnt, Scale, rounded_by_kernel, weight_steps
from ppcore.structures import Array

Feed = Mapping[str, Array]

_LEAST_SIDE = 8  # a narrower matrix is a last layer or a constant of the decoding: precise, and cheap
_MOVERS = ("MaxPool", "Resize")  # they pass bytes on unchanged
_JOINERS = ("Add", "Concat")
_SENSITIVITY_FEEDS = 8
_LEAST_PATCH = 4


class Quantizer:
    """One calibrated graph, which can be written with any of its `layers` in INT8.

    Args:
        feeds: Typical inputs, one sample each.
        learnt: From quantization-aware training. Just these layers are then quantized, with their own scales.
    """

    def __init__(
        self, path: Path, feeds: Sequence[Feed], runtime: Runtime, learnt: Sequence[Learnt] = ()
    ) -> None:
        self.model, self.feeds, self.runtime = onnx.load_from_string(simplified_graph(path)), feeds, runtime
        self.nodes = list(self.model.graph.node)
        self.constants = {
            tensor.name: numpy_helper.to_array(tensor) for tensor in self.model.graph.initializer
        }
        self.readers: dict[str, list[NodeProto]] = defaultdict(list)
        for index, node in enumerate(self.nodes):
            node.name = f"{node.op_type}_{index}"
            for name in node.input if node.op_type != "Shape" else ():
                self.readers[name].append(node)

        weights = {node.name: weight for node in self.nodes if (weight := self._weight(node)) is not None}
        # The converter renames every tensor, so a layer is known by its numbers.
        by_value = {layer.weight.tobytes(): layer for layer in learnt}
        self.learnt = {name: by_value[key] for name, w in weights.items() if (key := w.tobytes()) in by_value}
        worthwhile = [name for name, w in weights.items() if w.ndim > 2 or min(w.shape) >= _LEAST_SIDE]
        convolutions = [node for node in self.nodes if node.op_type == "Conv"]
        self.is_dynamic = not learnt and len(convolutions) <= 1 and all(map(_cuts_patches, convolutions))
        if self.is_dynamic:
            worthwhile = [name for name in worthwhile if weights[name].ndim == 2]
        self.layers = list(self.learnt) if learnt else worthwhile
        self.passed_over = [name for name in weights if name not in self.layers]  # they always stay float
        self.scales = {} if self.is_dynamic or not self.layers else self._calibrate()

    def quantized(self, layers: Collection[str]) -> bytes:
        """The ONNX file with these layers in INT8, and the rest in float."""
        writer = _Writer(self.constants)
        if self.is_dynamic:
            self._write_dynamic(writer, layers)
        else:
            self._write_static(writer, layers)
        return writer.finish(self.model)

    def by_sensitivity(self) -> list[str]:
        """The layers, starting with the one that alone moves the predictions most."""
        whole = self._outputs(self.model.SerializeToString())
        moved = {
            name: sum(map(drift, whole, self._outputs(self.quantized([name]))))
            for name in show_progress(self.layers, "ranking the layers")
        }
        return sorted(moved, key=moved.__getitem__, reverse=True)

    def _outputs(self, model: bytes) -> list[dict[str, Array]]:
        session, names = (
            onnx_session(model, self.runtime),
            [output.name for output in self.model.graph.output],
        )
        feeds = self.feeds[:: max(len(self.feeds) // _SENSITIVITY_FEEDS, 1)]
        return [dict(zip(names, session.run(names, feed), strict=True)) for feed in feeds]

    def _weight(self, node: NodeProto) -> Array | None:
        name = node.input[node.op_type != "Gather"] if node.op_type in ("Conv", "MatMul", "Gather") else None
        weight = self.constants.get(name or "")
        if weight is None or weight.dtype != np.float32 or (node.op_type != "Conv" and weight.ndim != 2):
            return None
        picks_columns = node.op_type == "Gather" and any(attribute.i for attribute in node.attribute)
        return None if picks_columns else weight

    def _byte_tensors(self, layers: Collection[str]) -> tuple[set[str], set[str]]:
        """Every layer's input, and the tensors that stay bytes on their way from one of `layers`.

        What leads to no further layer is a prediction, and keeps its precision.
        """
        inputs = {
            node.input[0] for node in self.nodes if node.name in self.layers and node.op_type != "Gather"
        }
        upstream = set(inputs)
        for node in reversed(self.nodes):
            if node.op_type != "Shape" and upstream.intersection(node.output):
                upstream.update(node.input)
        carried: set[str] = set()
        for node in self.nodes:
            sources = node.input[:1] if node.op_type in _MOVERS else node.input
            passes_on = node.op_type in (*_MOVERS, *_JOINERS) and carried.issuperset(sources)
            if (passes_on or (node.op_type == "Conv" and node.name in layers)) and node.output[0] in upstream:
                carried.add(self._after_clamp(node.output[0]))
        return inputs, carried

    def _after_clamp(self, tensor: str) -> str:
        """Rounding clamps too, so a ReLU that follows costs nothing."""
        readers = self.readers[tensor]
        return (
            readers[0].output[0] if len(readers) == 1 and readers[0].op_type in ("Relu", "Clip") else tensor
        )

    def _calibrate(self) -> dict[str, Scale]:
        names = sorted(set.union(*self._byte_tensors(self.layers)))
        probe = _Writer(self.constants)
        probe.nodes += self.nodes
        ends = [probe.add(kind, name, keepdims=0) for name in names for kind in ("ReduceMin", "ReduceMax")]
        session = onnx_session(probe.finish(self.model, ends), self.runtime)
        extremes = np.array([session.run(ends, feed) for feed in self.feeds]).reshape(-1, len(names), 2)
        scales = {name: Scale.covering(extremes[:, index]) for index, name in enumerate(names)}

        fixed = {
            node.input[0]: self.learnt[node.name].input for node in self.nodes if node.name in self.learnt
        }
        scales |= fixed
        for node in self.nodes:
            ends = [*node.input[:1], node.output[0]]
            if node.op_type in _MOVERS and scales.keys() >= set(ends):
                shared = scales[ends[ends[1] in fixed]]
                scales |= {name: shared for name in ends if name not in fixed}
        return scales

    def _write_static(self, writer: "_Writer", layers: Collection[str]) -> None:
        _, carried = self._byte_tensors(layers)
        for node in self.nodes:
            if node.name in layers and node.op_type == "Gather":
                writer.look_up(node)
                continue
            inputs = list(node.input)
            for place, name in enumerate(node.input):
                if name in carried or (place == 0 and node.name in layers):
                    as_bytes, as_floats = writer.rounded(name, self.scales[name])
                    inputs[place] = as_bytes if node.op_type == "Shape" else as_floats
            if node.name in layers:
                axis = 0 if node.op_type == "Conv" else 1
                learnt, weight = self.learnt.get(node.name), node.input[1]
                steps = learnt.weight_steps if learnt else weight_steps(self.constants[weight], axis)
                # Quantization-aware training has fitted the weights to plain rounding.
                rounding = rounded_by_kernel if node.op_type == "Conv" and not learnt else np.rint
                integers = writer.integers(weight, steps, axis, rounding)
                inputs[1] = writer.restored(integers, steps, np.int8, axis)
                is_fused = self._after_clamp(node.output[0]) in carried
                if is_fused and inputs[2:] and inputs[2] in self.constants:
                    inputs[2] = writer.bias(inputs[2], steps * np.float32(self.scales[node.input[0]].step))
            writer.copy(node, inputs)

    def _write_dynamic(self, writer: "_Writer", layers: Collection[str]) -> None:
        for node in self.nodes:
            if node.name not in layers:
                writer.nodes.append(node)
            elif node.op_type == "Gather":
                writer.look_up(node)
            else:
                writer.dynamic_product(node)


class _Writer:
    """Gathers the nodes and constants of a new graph."""

    def __init__(self, constants: Mapping[str, Array]) -> None:
        self.constants = dict(constants)
        self.nodes: list[NodeProto] = []
        self._made: dict[str, Any] = {}  # by the float tensor, which is converted once for all its readers

    def add(self, kind: str, *inputs: str | Array, output: str | None = None, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = f"q{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output or name], name, **attributes))
        return output or name

    def constant(self, value: Array) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = value
        return name

    def copy(self, node: NodeProto, inputs: Sequence[str]) -> None:
        self.nodes.append(helper.make_node(node.op_type, inputs, node.output, node.name, domain=node.domain))
        self.nodes[-1].attribute.extend(node.attribute)

    def rounded(self, tensor: str, scale: Scale) -> tuple[str, str]:
        """An activation as bytes, and as the floats that those stand for."""
        if tensor not in self._made:
            step = self.constant(np.array(scale.step, np.float32))
            zero = self.constant(np.array(scale.zero, np.uint8))
            as_bytes = self.add("QuantizeLinear", tensor, step, zero)
            self._made[tensor] = as_bytes, self.add("DequantizeLinear", as_bytes, step, zero)
        return self._made[tensor]

    def integers(
        self, weight: str, steps: Array, axis: int, rounding: Callable[[Array], Array] = np.rint
    ) -> str:
        if (key := f"{weight}/{axis}") not in self._made:
            values = self.constants[weight]
            levels = rounding(values / steps.reshape([-1] + [1] * (values.ndim - axis - 1)))
            self._made[key] = self.constant(levels.clip(-WEIGHT_LIMIT, WEIGHT_LIMIT).astype(np.int8))
        return self._made[key]

    def restored(self, integers: str | Array, steps: Array, dtype: type, axis: int) -> str:
        return self.add("DequantizeLinear", integers, steps, np.zeros(len(steps), dtype), axis=axis)

    def bias(self, name: str, steps: Array) -> str:
        levels = np.rint(self.constants[name].astype(float) / steps).clip(-(2**30), 2**30)
        return self.add("DequantizeLinear", levels.astype(np.int32), steps, axis=0)

    def look_up(self, node: NodeProto) -> None:
        """An embedding with a step for each row. Only the rows that are read become floats again."""
        table, rows = node.input
        steps = weight_steps(self.constants[table], 0)
        found = self.add(
            "Cast", self.add("Gather", self.integers(table, steps, 0), rows), to=TensorProto.FLOAT
        )
        self.add("Mul", found, self.add("Gather", steps[:, None], rows), output=node.output[0])

    def dynamic_product(self, node: NodeProto) -> None:
        x, weight = node.input
        if x not in self._made:
            self._made[x] = [f"{x}/{part}" for part in ("bytes", "step", "zero")]
            self.nodes.append(helper.make_node("DynamicQuantizeLinear", [x], self._made[x], f"{x}/round"))
        (as_bytes, step, zero), steps = self._made[x], weight_steps(self.constants[weight], 1)
        zeros = np.zeros(len(steps), np.int8)
        product = self.add("MatMulInteger", as_bytes, self.integers(weight, steps, 1), zero, zeros)
        floats = self.add("Cast", product, to=TensorProto.FLOAT)
        self.add("Mul", floats, self.add("Mul", step, steps), output=node.output[0])

    def finish(self, like: onnx.ModelProto, other_outputs: Sequence[str] = ()) -> bytes:
        read = _names_read(self.nodes)
        tensors = [
            numpy_helper.from_array(value, name) for name, value in self.constants.items() if name in read
        ]
        outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, []) for name in other_outputs]
        graph = helper.make_graph(self.nodes, "int8", like.graph.input, outputs or like.graph.output, tensors)
        domains = {"", *(node.domain for node in self.nodes)}
        opsets = [opset for opset in like.opset_import if opset.domain in domains]
        return helper.make_model(graph, opset_imports=opsets, ir_version=like.ir_version).SerializeToString()


def _cuts_patches(convolution: NodeProto) -> bool:
    """Whether it is the first layer of a vision transformer, which is not a convolutional model for that."""
    sizes = {attribute.name: list(attribute.ints) for attribute in convolution.attribute}
    return min(sizes.get("strides", [1])) >= _LEAST_PATCH


def _names_read(nodes: Sequence[NodeProto]) -> set[str]:
    inner = [
        _names_read(attribute.g.node) for node in nodes for attribute in node.attribute if attribute.g.node
    ]
    return {name for node in nodes for name in node.input}.union(*inner)
