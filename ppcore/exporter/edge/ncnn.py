"""ncnn's two files, by its converter pnnx, with the scales of an INT8 bundle put into them."""

import importlib.util
import struct
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto

from ppcore.errors import UserError
from ppcore.exporter import ExportError
from ppcore.exporter.converters import opset_of, run_program
from ppcore.exporter.edge.network import Network, attributes_of
from ppcore.exporter.graph_builder import GraphBuilder
from ppcore.exporter.rewriting import nodes_behind, shapes_in, with_shapes
from ppcore.runtime.bundle import NCNN_GRAPH, NCNN_WEIGHTS

_FLOAT_TAG, _INT8_TAG = struct.pack("<I", 0), struct.pack("<I", 0x000D4B38)  # before a layer's weights
# By layer: its setting for the number of weights, and the one that says that scales follow them.
_SETTINGS = {"Convolution": ("6", "8=2"), "ConvolutionDepthWise": ("6", "8=1"), "InnerProduct": ("2", "8=2")}
_FIRST_MARK = 1e6
_STEEP = 1e12  # a ramp so steep is a step
_TRIAL = """
import sys, ncnn, numpy
graph, weights, outputs, *shape = sys.argv[1:]
net, image = ncnn.Net(), numpy.zeros(list(map(int, shape)), "float32")
net.opt.num_threads = 1
assert not (net.load_param(graph) or net.load_model(weights))
with net.create_extractor() as extractor:
    extractor.input("in0", ncnn.Mat(image).clone())
    assert not any(extractor.extract(f"out{index}")[0] for index in range(int(outputs)))
"""


def write_ncnn(folder: Path, model: ModelProto, half: bool) -> None:
    """Convert a static graph. Its input becomes `in0` and its outputs `out0` and on, with no batch axis."""
    network = Network.of(model)
    lines, weights = _in_int8(network) if network.steps else _convert(model, half)
    (folder / NCNN_GRAPH).write_text("\n".join([*lines, ""]), encoding="utf-8")
    (folder / NCNN_WEIGHTS).write_bytes(weights)


def _convert(model: ModelProto, half: bool) -> tuple[list[str], bytes]:
    package = importlib.util.find_spec("pnnx")  # importing it would need PyTorch, which its program does not
    assert package and package.origin
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        onnx.save(_for_pnnx(model), work / "model.onnx")
        program = Path(package.origin).with_name("pnnx")
        status, last_lines = run_program([str(program), "model.onnx", f"fp16={half:d}"], work)
        if status or not (work / NCNN_GRAPH).is_file():
            raise ExportError("\n".join([f"pnnx could not write {NCNN_GRAPH}. Its last words:", *last_lines]))
        lines = (work / NCNN_GRAPH).read_text(encoding="utf-8").splitlines()
        # What it cannot convert keeps a name such as torch.topk or aten::erf.
        if unknown := sorted({kind for line in lines[2:] if not (kind := line.split()[0]).isalnum()}):
            raise UserError(f"ncnn has no {', '.join(unknown)}, which this model needs. Try --format mnn.")
        # What it converts wrongly can crash ncnn, and that should not be in this process.
        image = map(str, shapes_in(model)["image"][1:])
        trial = [sys.executable, "-c", _TRIAL, NCNN_GRAPH, NCNN_WEIGHTS, str(len(model.graph.output)), *image]
        if status := run_program(trial, work)[0]:
            raise ExportError(
                f"ncnn cannot run what pnnx made of this model (status {status}). Try --format mnn."
            )
        return lines, (work / NCNN_WEIGHTS).read_bytes()


def _for_pnnx(model: ModelProto) -> ModelProto:
    """The same, without the operators that pnnx gets wrong or ncnn lacks."""
    network, graph = Network.of(model), GraphBuilder(opset_of(model), "for_pnnx")
    shapes, comparisons = shapes_in(with_shapes(model)), dict[str, Sequence[str]]()
    for node in network.nodes:
        source, result = node.input[0], node.output[0]
        if node.op_type == "ReduceSum" and len(axes := _axes_of(node, network)) == 1:
            # pnnx forgets the axis of a sum that has just one.
            graph.name_as(graph.Reshape(_sum(graph, source, shapes[source], axes[0]), shapes[result]), result)
        elif node.op_type == "Cast" and source in comparisons:  # ncnn has no booleans
            slope = graph.Mul(graph.Sub(*comparisons[source]), _STEEP)
            graph.name_as(graph.Clip(graph.Add(slope, 1.0), 0.0, 1.0), result)
        elif node.op_type == "Resize" and attributes_of(node)["mode"] == b"linear":
            # pnnx knows it only with this setting, which has no effect on it.
            settings = attributes_of(node) | {"nearest_mode": "floor"}
            graph.nodes.append(onnx.helper.make_node("Resize", node.input, node.output, **settings))
        else:
            graph.nodes.append(node)
        if node.op_type == "GreaterOrEqual":
            comparisons[result] = node.input
    nodes = nodes_behind(graph.nodes, [output.name for output in model.graph.output])
    rewritten = replace(network, nodes=nodes).as_model()
    rewritten.graph.initializer.extend(graph.constants)
    return rewritten


def _axes_of(node: NodeProto, network: Network) -> list[int]:
    return network.constants[node.input[1]].tolist() if len(node.input) > 1 else []


def _sum(graph: GraphBuilder, source: str, shape: Sequence[int], axis: int) -> str:
    """As a product with ones, which leaves the summed axis last."""
    order = list(range(len(shape)))
    order.append(order.pop(axis))
    turned = source if order == sorted(order) else graph.Transpose(source, perm=order)
    return graph.MatMul(turned, np.ones((shape[axis], 1)))


def _in_int8(network: Network) -> tuple[list[str], bytes]:
    """ncnn's own quantizer is in no wheel, and would choose other scales than those that were scored.

    pnnx renames every layer, and levels share weights. So each convolution goes in with weights that are
    marked as its own, and those are then replaced.
    """
    marked = Network.of(network.source)
    marks: list[tuple[NodeProto, bytes]] = []
    for node, copy in zip(network.nodes, marked.nodes, strict=True):
        if node.op_type == "Conv":
            weight = network.constants[node.input[1]].copy()
            weight.flat[0] = _FIRST_MARK + len(marks)
            copy.input[1] = f"marked.{len(marks)}"
            marked.constants[copy.input[1]] = weight
            marks.append((node, _FLOAT_TAG + weight.tobytes()))
    lines, old = _convert(marked.as_model(), half=False)
    places = sorted((old.find(mark), index) for index, (_, mark) in enumerate(marks))
    layers = ((number, line.split()) for number, line in enumerate(lines))
    new, done = bytearray(), 0
    for start, index in places:
        node, mark = marks[index]
        weight = network.constants[node.input[1]]
        number, words = next((pair for pair in layers if _holds(pair[1], weight.size)), (0, []))
        if start < 0 or not words:
            raise ExportError("pnnx has rewritten a convolution, so it cannot be given its INT8 weights.")
        end = start + len(mark)
        new += old[done:start]
        if not _can_be_int8(node, network):
            new += _FLOAT_TAG + weight.tobytes()
            done = end
            continue
        done = end + (4 * len(weight) if ("1=1" if words[0] == "InnerProduct" else "5=1") in words else 0)
        new += _INT8_TAG + network.levels(node.input[1]).tobytes() + bytes(-weight.size % 4) + old[end:done]
        # ncnn's activations have no zero point, so they span as much below 0 as above.
        step, zero = network.scales[node.input[0]]
        factors = [*(1 / network.steps[node.input[1]]), 127 / (step * max(zero, 255 - zero))]
        new += np.array(factors, np.float32).tobytes()
        lines[number] += f" {_SETTINGS[words[0]][1]}"
    return lines, bytes(new + old[done:])


def _holds(words: list[str], count: int) -> bool:
    return words[0] in _SETTINGS and f"{_SETTINGS[words[0]][0]}={count}" in words


def _can_be_int8(node: NodeProto, network: Network) -> bool:
    """ncnn has one scale for each group, which is for each channel only if the layer is depthwise."""
    steps = network.steps.get(node.input[1])
    return steps is not None and attributes_of(node).get("group", 1) in (1, len(steps))
