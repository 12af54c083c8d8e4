"""A static ONNX graph in LiteRT's operators.

No converter installs beside ppcore: onnx2tf pins other versions of NumPy and ONNX, and brings TensorFlow
on Python 3.11. LiteRT has the channels last, so a tensor is turned only where an operator needs that.
"""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType, Padding
from onnx import ModelProto, NodeProto, TensorProto, version_converter

from ppcore.errors import UserError
from ppcore.exporter.edge.litert_file import LiteRTFile
from ppcore.exporter.edge.network import Network, attributes_of
from ppcore.exporter.rewriting import cleaned, fits_half, with_shapes
from ppcore.runtime.bundle import LITERT
from ppcore.structures import Array

_OPSET = 20  # it has Gelu, and gives axes and bounds as inputs whatever the bundle's own is
_TO_LAST, _TO_FIRST = [0, 2, 3, 1], [0, 3, 1, 2]
_BYTE_SHIFT = 128  # LiteRT's bytes are signed

_UNARY = {
    "Abs": "ABS",
    "Cos": "COS",
    "Exp": "EXP",
    "Gelu": "GELU",
    "HardSwish": "HARD_SWISH",
    "Log": "LOG",
    "Neg": "NEG",
    "Relu": "RELU",
    "Sigmoid": "LOGISTIC",
    "Sin": "SIN",
    "Sqrt": "SQRT",
    "Tanh": "TANH",
}
_BINARY = {
    "Add": "ADD",
    "Div": "DIV",
    "GreaterOrEqual": "GREATER_EQUAL",
    "Max": "MAXIMUM",
    "Min": "MINIMUM",
    "Mul": "MUL",
    "Pow": "POW",
    "Sub": "SUB",
}
_OPTIONS = {"ADD": "Add", "DIV": "Div", "GELU": "Gelu", "MUL": "Mul", "SUB": "Sub"}
_REDUCTIONS = {
    "GlobalAveragePool": "MEAN",
    "ReduceMax": "REDUCE_MAX",
    "ReduceMean": "MEAN",
    "ReduceSum": "SUM",
}


def write_litert(folder: Path, model: ModelProto, half: bool) -> None:
    """Convert a static graph. Its image becomes [1, height, width, 3], and its outputs stay as they are."""
    network = Network.of(with_shapes(cleaned(version_converter.convert_version(model, _OPSET))))
    if unknown := sorted({node.op_type for node in network.nodes} - _RULES.keys()):
        raise _no_form(", ".join(unknown))
    (folder / LITERT).write_bytes(_Translation(network, half).to_bytes())


def _no_form(what: str) -> UserError:
    return UserError(f"This model needs {what}, for which ppcore has no LiteRT form. Try --format mnn.")


class Form(NamedTuple):
    """How a tensor is held."""

    is_channels_last: bool = False
    is_bytes: bool = False


_PLAIN, _IMAGE = Form(), Form(is_channels_last=True)


class _Translation:
    def __init__(self, network: Network, half: bool) -> None:
        self.network, self.half, self.file = network, half, LiteRTFile()
        self.shapes, self.constants, self.scales = network.shapes, network.constants, network.scales
        self.held: dict[str, dict[Form, int]] = defaultdict(dict)  # by ONNX's name; its first form is its own
        self.weights: dict[tuple[str, bool], int] = {}  # levels share them
        self.readers: dict[str, list[NodeProto | None]] = defaultdict(list)
        for node in network.nodes:
            for name in node.input:
                self.readers[name].append(node)
        for output in network.source.graph.output:
            self.readers[output.name].append(None)

    def to_bytes(self) -> bytes:
        graph = self.network.source.graph
        inputs = {value.name: self.new(value.name, _IMAGE) for value in graph.input}
        for node in self.network.nodes:
            if node.output[0] not in self.held:  # else it is an activation, inside the operator before it
                _RULES[node.op_type](self, node)
        return self.file.to_bytes(inputs, {value.name: self.get(value.name) for value in graph.output})

    # Tensors

    def new(self, name: str, form: Form = _PLAIN, dtype: Any = np.float32) -> int:
        shape = [self.shapes[name][axis] for axis in _TO_LAST] if form.is_channels_last else self.shapes[name]
        if form.is_bytes:
            step, zero = self.scales[name]
            self.held[name][form] = self.file.tensor(shape, np.int8, step, zero - _BYTE_SHIFT)
        else:
            self.held[name][form] = self.file.tensor(shape, dtype)
        return self.held[name][form]

    def get(self, name: str, form: Form = _PLAIN) -> int:
        """A tensor in this form, to which it is converted once for all of its readers."""
        if form in (held := self.held[name]):
            return held[form]
        if name in self.constants:
            values = self.constants[name]
            if form.is_channels_last:
                values = values.reshape((1,) * (4 - values.ndim) + values.shape).transpose(_TO_LAST)
            return held.setdefault(form, self.file.constant(values))
        own = next(iter(held))
        if form.is_bytes:
            return self.file.add(
                "QUANTIZE", [self.get(name, Form(form.is_channels_last))], self.new(name, form)
            )
        if own.is_channels_last == form.is_channels_last:
            return self.file.add("DEQUANTIZE", [held[own]], self.new(name, form))
        source, order = self.get(name, Form(own.is_channels_last)), _TO_LAST if form == _IMAGE else _TO_FIRST
        return self.file.add("TRANSPOSE", [source, order], self.new(name, form))

    def form_for(self, node: NodeProto) -> Form:
        """That of its inputs, for an operator that works in any."""
        names = [name for name in node.input if name and name not in self.constants]
        is_turned = any(next(iter(self.held[name])).is_channels_last for name in names)
        return Form(is_turned and all(len(self.shapes[name]) == 4 for name in (*names, node.output[0])))

    def form_for_moving(self, node: NodeProto) -> Form:
        """For an operator that passes bytes on only if they mean the same on both sides."""
        scales = {self.scales.get(name) for name in (node.input[0], node.output[0])}
        return Form(True, len(scales) == 1 and None not in scales)

    def axis(self, axis: int, name: str, form: Form) -> int:
        axis %= len(self.shapes[name])
        return _TO_FIRST[axis] if form.is_channels_last else axis

    def argument(self, node: NodeProto, place: int, default: Any = None) -> Any:
        name = node.input[place] if place < len(node.input) else ""
        if name and name not in self.constants:
            raise _no_form(f"a {node.op_type} whose settings are computed")
        return self.constants[name].tolist() if name else default

    def stored(self, values: Array) -> int:
        """A layer's float weights."""
        if not (self.half and fits_half(values)):
            return self.file.constant(values)
        narrow = self.file.constant(values.astype(np.float16))
        return self.file.add("DEQUANTIZE", [narrow], self.file.tensor(values.shape, np.float32))

    def compute(self, operator: str, *inputs: int | float, output: int | None = None) -> int:
        """One step of an operator that takes several. Its result has the shape of its first input."""
        numbers = [n if isinstance(n, int) else self.file.constant(np.array(n, np.float32)) for n in inputs]
        if output is None:
            output = self.file.tensor(self.file.shape(numbers[0]), np.float32)
        return self.file.add(operator, numbers, output, _OPTIONS.get(operator, ""))

    def with_activation(self, node: NodeProto) -> tuple[str, int]:
        """The name of a node's result once any ReLU after it is taken in, and the code for that."""
        reader, *others = self.readers[node.output[0]]
        if reader is not None and not others:
            if reader.op_type == "Relu":
                return reader.output[0], ActivationFunctionType.RELU
            if reader.op_type == "Clip" and (self.argument(reader, 1), self.argument(reader, 2)) == (0, 6):
                return reader.output[0], ActivationFunctionType.RELU6
        return node.output[0], ActivationFunctionType.NONE

    def windows(
        self, node: NodeProto, form: Form, kernel: Any, fill: float = 0.0
    ) -> tuple[int, dict[str, int]]:
        """The input of a convolution or a pool, and its settings. What LiteRT cannot pad is padded here."""
        source, settings = self.get(node.input[0], form), attributes_of(node)
        strides, dilations = (np.array(settings.get(key, [1, 1])) for key in ("strides", "dilations"))
        size, result = (np.array(self.shapes[name][2:]) for name in (node.input[0], node.output[0]))
        total = np.maximum((result - 1) * strides + (np.array(kernel) - 1) * dilations + 1 - size, 0)
        is_same = settings.get("auto_pad") == b"SAME_UPPER"
        before = total // 2 if is_same else np.array(settings.get("pads", [0, 0])[:2])
        padding = Padding.VALID
        if (result == -(-size // strides)).all() and (before == total // 2).all():
            padding = Padding.SAME
        elif (total + before).any():
            margins = np.array([[0, 0], *zip(before, np.maximum(total - before, 0), strict=True), [0, 0]])
            shape = (self.file.shape(source) + margins.sum(axis=1)).tolist()
            if form.is_bytes:
                step, zero = self.scales[node.input[0]]
                padded = self.file.tensor(shape, np.int8, step, zero - _BYTE_SHIFT)
            else:
                padded = self.file.tensor(shape, np.float32)
            value = [self.file.constant(np.array(fill, np.float32))] if fill else []
            source = self.file.add("PADV2" if fill else "PAD", [source, margins, *value], padded)
        return source, {"padding": padding, "strideH": int(strides[0]), "strideW": int(strides[1])}

    # Operators

    def convolution(self, node: NodeProto) -> None:
        source, name = node.input[:2]
        if name not in self.constants or (weight := self.constants[name]).ndim != 4:
            raise _no_form("a convolution that is not of images, or whose weights are computed")
        result, activation = self.with_activation(node)
        # A prediction has no scale, so the layer that gives it stays in float.
        form = Form(True, name in self.network.steps and result in self.scales)
        is_depthwise = weight.shape[1] == 1 < self.shapes[source][1]
        order, axis = ([1, 2, 3, 0], 3) if is_depthwise else (_TO_LAST, 0)
        if (key := (name, form.is_bytes)) not in self.weights:
            self.weights[key] = (
                self.file.constant(self.network.levels(name).transpose(order), self.network.steps[name], axis)
                if form.is_bytes
                else self.stored(weight.transpose(order))
            )
        bias = np.array(self.argument(node, 2, [0] * len(weight)))
        if form.is_bytes:
            steps = self.network.steps[name] * np.float32(self.scales[source].step)
            offsets = self.file.constant(np.rint(bias / steps).clip(-(2**30), 2**30).astype(np.int32), steps)
        else:
            offsets = self.file.constant(bias.astype(np.float32))
        image, settings = self.windows(node, form, weight.shape[2:])
        down, across = attributes_of(node).get("dilations", [1, 1])
        settings |= {
            "dilationHFactor": down,
            "dilationWFactor": across,
            "fusedActivationFunction": activation,
        }
        inputs, output = [image, self.weights[key], offsets], self.new(result, form)
        if is_depthwise:
            settings["depthMultiplier"] = len(weight) // self.shapes[source][1]
            self.file.add("DEPTHWISE_CONV_2D", inputs, output, "DepthwiseConv2D", **settings)
        else:
            self.file.add("CONV_2D", inputs, output, "Conv2D", **settings)

    def pool(self, node: NodeProto) -> None:
        kernel, is_max = attributes_of(node)["kernel_shape"], node.op_type == "MaxPool"
        image, settings = self.windows(
            node, _IMAGE, kernel, float(np.finfo(np.float32).min) if is_max else 0.0
        )
        settings |= {"filterHeight": kernel[0], "filterWidth": kernel[1]}
        operator = "MAX_POOL_2D" if is_max else "AVERAGE_POOL_2D"
        self.file.add(operator, [image], self.new(node.output[0], _IMAGE), "Pool2D", **settings)

    def resize(self, node: NodeProto) -> None:
        settings, form = attributes_of(node), self.form_for_moving(node)
        mode = settings["coordinate_transformation_mode"]
        kinds = {b"nearest": "ResizeNearestNeighbor", b"linear": "ResizeBilinear"}
        if settings["mode"] not in kinds:
            raise _no_form(f"a {settings['mode'].decode()} Resize")
        self.file.add(
            "RESIZE_BILINEAR" if settings["mode"] == b"linear" else "RESIZE_NEAREST_NEIGHBOR",
            [self.get(node.input[0], form), self.shapes[node.output[0]][2:]],
            self.new(node.output[0], form),
            kinds[settings["mode"]],
            alignCorners=mode == b"align_corners",
            halfPixelCenters=b"half_pixel" in mode,
        )

    def unary(self, node: NodeProto) -> None:
        form = self.form_for(node)
        self.compute(
            _UNARY[node.op_type], self.get(node.input[0], form), output=self.new(node.output[0], form)
        )

    def binary(self, node: NodeProto) -> None:
        form, operator, result = self.form_for(node), _BINARY[node.op_type], node.output[0]
        settings = {}
        if operator == "ADD":
            result, settings["fusedActivationFunction"] = self.with_activation(node)
            form = form._replace(is_bytes=self.scales.keys() >= {*node.input, result})
        inputs = [self.get(name, form) for name in node.input]
        output = self.new(result, form, bool if operator == "GREATER_EQUAL" else np.float32)
        self.file.add(operator, inputs, output, _OPTIONS.get(operator, ""), **settings)

    def clip(self, node: NodeProto) -> None:
        form, widest = self.form_for(node), float(np.finfo(np.float32).max)
        low, high = self.argument(node, 1, -widest), self.argument(node, 2, widest)
        raised = self.compute("MAXIMUM", self.get(node.input[0], form), low)
        self.compute("MINIMUM", raised, high, output=self.new(node.output[0], form))

    def reciprocal(self, node: NodeProto) -> None:
        form = self.form_for(node)
        self.compute("DIV", 1.0, self.get(node.input[0], form), output=self.new(node.output[0], form))

    def batch_norm(self, node: NodeProto) -> None:
        """One that follows no convolution, into which it would have been folded."""
        if len(self.shapes[node.input[0]]) != 4:
            raise _no_form("a BatchNormalization that is not of images")
        gain, shift, mean, variance = (np.array(self.argument(node, place)) for place in range(1, 5))
        slope = gain / np.sqrt(variance + attributes_of(node)["epsilon"])
        factors, terms = (
            self.file.constant(each.astype(np.float32)) for each in (slope, shift - slope * mean)
        )
        scaled = self.compute("MUL", self.get(node.input[0], _IMAGE), factors)
        self.compute("ADD", scaled, terms, output=self.new(node.output[0], _IMAGE))

    def hard_sigmoid(self, node: NodeProto) -> None:
        form, settings = self.form_for(node), attributes_of(node)
        sloped = self.compute("MUL", self.get(node.input[0], form), settings["alpha"])
        raised = self.compute("RELU", self.compute("ADD", sloped, settings["beta"]))
        self.compute("MINIMUM", raised, 1.0, output=self.new(node.output[0], form))

    def leaky_relu(self, node: NodeProto) -> None:
        form, alpha = self.form_for(node), attributes_of(node)["alpha"]
        source = self.get(node.input[0], form)
        self.file.add("LEAKY_RELU", [source], self.new(node.output[0], form), "LeakyRelu", alpha=alpha)

    def cast(self, node: NodeProto) -> None:
        if attributes_of(node)["to"] != TensorProto.FLOAT:
            raise _no_form("whole numbers")
        form = self.form_for(node)
        self.file.add("CAST", [self.get(node.input[0], form)], self.new(node.output[0], form))

    def concat(self, node: NodeProto) -> None:
        form = self.form_for(node)
        axis = self.axis(attributes_of(node)["axis"], node.output[0], form)
        inputs = [self.get(name, form) for name in node.input]
        self.file.add("CONCATENATION", inputs, self.new(node.output[0], form), "Concatenation", axis=axis)

    def split(self, node: NodeProto) -> None:
        form, start = self.form_for(node), 0
        axis = attributes_of(node).get("axis", 0)
        for name in node.output:
            if self.readers[name]:
                self._part(node.input[0], name, form, {axis: start})
            start += self.shapes[name][axis]

    def slice(self, node: NodeProto) -> None:
        starts, shape = self.argument(node, 1), self.shapes[node.input[0]]
        if set(self.argument(node, 4, [1])) != {1}:
            raise _no_form("a Slice with steps")
        pairs = zip(self.argument(node, 3, range(len(starts))), starts, strict=True)
        corner = {axis: slice(start, None).indices(shape[axis])[0] for axis, start in pairs}
        self._part(node.input[0], node.output[0], self.form_for(node), corner)

    def _part(self, whole: str, name: str, form: Form, corner: dict[int, int]) -> None:
        starts = [0] * len(self.shapes[whole])
        for axis, start in corner.items():
            starts[self.axis(axis, whole, form)] = start
        source, output = self.get(whole, form), self.new(name, form)
        self.file.add("SLICE", [source, starts, self.file.shape(output)], output)

    def reshape(self, node: NodeProto) -> None:
        inputs = [self.get(node.input[0]), self.shapes[node.output[0]]]
        self.file.add("RESHAPE", inputs, self.new(node.output[0]))

    def transpose(self, node: NodeProto) -> None:
        inputs = [self.get(node.input[0]), attributes_of(node)["perm"]]
        self.file.add("TRANSPOSE", inputs, self.new(node.output[0]))

    def reduce(self, node: NodeProto) -> None:
        source, result = node.input[0], node.output[0]
        form = self.form_for(node)
        every = range(2 if node.op_type == "GlobalAveragePool" else 0, len(self.shapes[source]))
        inputs = [
            self.get(source, form),
            [self.axis(axis, source, form) for axis in self.argument(node, 1, every)],
        ]
        keeps = len(self.shapes[result]) == len(self.shapes[source])
        self.file.add(_REDUCTIONS[node.op_type], inputs, self.new(result, form), "Reducer", keepDims=keeps)

    def softmax(self, node: NodeProto) -> None:
        self._require_last_axis(node)
        self.file.add("SOFTMAX", [self.get(node.input[0])], self.new(node.output[0]), "Softmax", beta=1.0)

    def layer_norm(self, node: NodeProto) -> None:
        self._require_last_axis(node)

        def mean(values: int) -> int:
            result = self.file.tensor([*self.file.shape(values)[:-1], 1], np.float32)
            return self.file.add("MEAN", [values, [-1]], result, "Reducer", keepDims=True)

        source, gain, shift = map(self.get, node.input)
        centred = self.compute("SUB", source, mean(source))
        variance = self.compute("ADD", mean(self.compute("SQUARE", centred)), attributes_of(node)["epsilon"])
        scaled = self.compute("MUL", self.compute("MUL", centred, self.compute("RSQRT", variance)), gain)
        self.compute("ADD", scaled, shift, output=self.new(node.output[0]))

    def _require_last_axis(self, node: NodeProto) -> None:
        if attributes_of(node).get("axis", -1) not in (-1, len(self.shapes[node.input[0]]) - 1):
            raise _no_form(f"a {node.op_type} that is not over the last axis")

    def product(self, node: NodeProto) -> None:
        first, second = node.input
        if (weight := self.constants.get(second)) is not None and weight.ndim <= 2:
            rows = self.stored(np.atleast_2d(weight.T))
            flat = self.file.tensor(
                [int(np.prod(self.shapes[first][:-1])), self.file.shape(rows)[0]], np.float32
            )
            self.file.add("FULLY_CONNECTED", [self.get(first), rows, -1], flat, "FullyConnected")
            self.file.add("RESHAPE", [flat, self.shapes[node.output[0]]], self.new(node.output[0]))
        else:
            inputs = [self.get(first), self.get(second)]
            self.file.add("BATCH_MATMUL", inputs, self.new(node.output[0]), "BatchMatMul")


_RULES: dict[str, Callable[[_Translation, NodeProto], None]] = {
    **dict.fromkeys(_UNARY, _Translation.unary),
    **dict.fromkeys(_BINARY, _Translation.binary),
    **dict.fromkeys(_REDUCTIONS, _Translation.reduce),
    **dict.fromkeys(("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), _Translation.reshape),
    **dict.fromkeys(("AveragePool", "MaxPool"), _Translation.pool),
    "BatchNormalization": _Translation.batch_norm,
    "Cast": _Translation.cast,
    "Clip": _Translation.clip,
    "Concat": _Translation.concat,
    "Conv": _Translation.convolution,
    "HardSigmoid": _Translation.hard_sigmoid,
    "LayerNormalization": _Translation.layer_norm,
    "LeakyRelu": _Translation.leaky_relu,
    "MatMul": _Translation.product,
    "Reciprocal": _Translation.reciprocal,
    "Resize": _Translation.resize,
    "Slice": _Translation.slice,
    "Softmax": _Translation.softmax,
    "Split": _Translation.split,
    "Transpose": _Translation.transpose,
}
