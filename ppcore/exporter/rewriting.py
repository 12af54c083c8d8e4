"""An ONNX graph with the same answers: cleaned, of one size, or with weights of half the size."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ppcore.errors import UserError
from ppcore.exporter import ExportError
from ppcore.runtime.backends import simplified_graph
from ppcore.runtime.bundle import TensorSpec
from ppcore.structures import Array

_WEIGHT_PLACES = {"Conv": 1, "ConvTranspose": 1, "DeformConv": 1, "MatMul": 1, "Gemm": 1, "Gather": 0}
_RECURRENT = ("LSTM", "GRU")
_LEAST_HALVED = 256  # values; fewer would save less than the Cast takes


def cleaned(model: ModelProto) -> ModelProto:
    """With constants folded, each bias inside its convolution, and no node that does nothing."""
    try:
        clean = onnx.load_from_string(simplified_graph(model.SerializeToString()))
    except UserError as error:  # the graph is a converter's, and no file of the user's
        raise ExportError(str(error)) from None
    graph = clean.graph
    _assign(graph.node, nodes_behind(graph.node, [output.name for output in graph.output]))
    read = {name for node in graph.node for name in names_read(node)} | {each.name for each in graph.output}
    _assign(graph.initializer, [tensor for tensor in graph.initializer if tensor.name in read])
    _assign(graph.output, model.graph.output)  # with their axes' names
    _assign(clean.opset_import, model.opset_import)
    del graph.value_info[:]
    return clean


def made_static(model: ModelProto, inputs: Mapping[str, TensorSpec]) -> ModelProto:
    """For inputs of just these shapes, so that all arithmetic on shapes is done here and now."""
    static = ModelProto()
    static.CopyFrom(model)
    _assign(static.graph.input, [value_info(name, spec) for name, spec in inputs.items()])
    for output in static.graph.output:
        output.type.tensor_type.ClearField("shape")
    return with_shapes(cleaned(static))


def with_shapes(model: ModelProto) -> ModelProto:
    """With the shape of every tensor declared, as compilers like it."""
    return onnx.shape_inference.infer_shapes(model, data_prop=True)


def halved(model: ModelProto) -> ModelProto:
    """With its weights stored as float16. An engine widens them as it loads, and computes as before."""
    half = ModelProto()
    half.CopyFrom(model)
    weights = {name for node in half.graph.node for name in _weights_of(node)}
    casts = []
    for tensor in half.graph.initializer:
        if tensor.name in weights and tensor.data_type == TensorProto.FLOAT:
            name, values = tensor.name, numpy_helper.to_array(tensor)
            if values.ndim > 1 and values.size >= _LEAST_HALVED and fits_half(values):
                tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
                casts.append(helper.make_node("Cast", [tensor.name], [name], name, to=TensorProto.FLOAT))
    _assign(half.graph.node, [*casts, *half.graph.node])
    return half


def fits_half(values: Array) -> bool:
    return bool(np.abs(values).max() <= np.finfo(np.float16).max)


def is_halved(model: ModelProto) -> bool:
    return any(tensor.data_type == TensorProto.FLOAT16 for tensor in model.graph.initializer)


def is_int8(model: ModelProto) -> bool:
    return any(tensor.data_type == TensorProto.INT8 for tensor in model.graph.initializer)


def value_info(name: str, spec: TensorSpec) -> onnx.ValueInfoProto:
    """The declaration of a graph's input or output."""
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(spec["dtype"]))
    return helper.make_tensor_value_info(name, kind, list(spec["shape"]))


def shapes_in(model: ModelProto) -> dict[str, list[int]]:
    """By tensor, its declared shape. An axis whose length is not known has 0."""
    graph = model.graph
    return {tensor.name: list(tensor.dims) for tensor in graph.initializer} | {
        value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.value_info, *graph.output)
    }


def nodes_behind(nodes: Sequence[NodeProto], names: Iterable[str]) -> list[NodeProto]:
    """The nodes that these tensors are computed by, in their order."""
    needed, kept = set(names), []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            kept.append(node)
            needed.update(names_read(node))
    return kept[::-1]


def names_read(node: NodeProto) -> Iterator[str]:
    """Also by the bodies of branches and loops, which see the outer graph's tensors."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from names_read(inner)


def _weights_of(node: NodeProto) -> Sequence[str]:
    if node.op_type in _RECURRENT:
        return node.input[1:3]
    return [node.input[_WEIGHT_PLACES[node.op_type]]] if node.op_type in _WEIGHT_PLACES else []


def _assign(field: Any, items: Iterable[object]) -> None:
    items = list(items)
    del field[:]
    field.extend(items)
