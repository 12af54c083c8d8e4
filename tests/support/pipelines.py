"""Networks that are written by hand, so that the right answer of a pipeline is known.

A sign is a row of coloured squares on white. Red, green and blue read as R, G and B.
"""

import numpy as np
import onnx
import pytest
import yaml
from onnx import TensorProto, helper, numpy_helper

import ppcore
from ppcore.processors.classification import ImageClassProcessor
from ppcore.processors.transforms import Decode, NormalizeImage, Permute, Resize
from ppcore.runtime.bundle import ONNX, Description

COLOURS = {"R": (255, 0, 0), "G": (0, 255, 0), "B": (0, 0, 255)}
SIDE, GAP = 24, 8


def paint_sign(image, text, left, top):
    """Return the sign's xyxy box. Its squares are parted by black."""
    right = left + len(text) * (SIDE + GAP) - GAP
    image[top : top + SIDE, left:right] = 0
    for place, letter in enumerate(text):
        image[top : top + SIDE, left + place * (SIDE + GAP) :][:, :SIDE] = COLOURS[letter]
    return [left, top, right, top + SIDE]


def photo_of(*signs, size=(256, 384)):
    """From (text, left, top) for each sign."""
    image = np.full((*size, 3), 255, np.uint8)
    for sign in signs:
        paint_sign(image, *sign)
    return image


def write_graph(path, nodes, weights, shapes, names=("x", "y"), **metadata):
    ends = [
        helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in zip(names, shapes, strict=True)
    ]
    tensors = [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()]
    graph = helper.make_graph(nodes, "toy", ends[:1], ends[1:], tensors)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def write_detector(path):
    """In the form of PaddleOCR's. It marks what is not white, less a rim, as DB marks a line's core."""
    nodes = [
        helper.make_node("ReduceMin", ["x"], ["darkest"], axes=[1]),
        helper.make_node("MaxPool", ["darkest"], ["inner"], kernel_shape=[1, 33], pads=[0, 16, 0, 16]),
        helper.make_node("MaxPool", ["inner"], ["core"], kernel_shape=[33, 1], pads=[16, 0, 16, 0]),
        helper.make_node("Mul", ["core", "gain"], ["logits"]),
        helper.make_node("Sigmoid", ["logits"], ["y"]),
    ]
    return write_graph(path, nodes, {"gain": -4}, [["n", 3, "h", "w"], ["n", 1, "h", "w"]])


def write_recogniser(path, **metadata):
    """Likewise. It takes BGR, and its classes are the blank, R, G, B and the space."""
    mix = np.zeros((3, 5))
    mix[:, 1:4] = 10 * (2 * np.eye(3)[::-1] - 1) + 5 * np.eye(3)[::-1]
    nodes = [
        helper.make_node("AveragePool", ["x"], ["columns"], kernel_shape=[48, 4], strides=[48, 4]),
        helper.make_node("ReduceMean", ["columns"], ["row"], axes=[2], keepdims=0),
        helper.make_node("Transpose", ["row"], ["steps"], perm=[0, 2, 1]),
        helper.make_node("MatMul", ["steps", "mix"], ["mixed"]),
        helper.make_node("Add", ["mixed", "bias"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["y"], axis=2),
    ]
    weights = {"mix": mix, "bias": [9, 0, 0, 0, -50]}
    return write_graph(path, nodes, weights, [["n", 3, 48, "w"], ["n", "t", 5]], **metadata)


def write_classifier(folder):
    """A bundle that names an image's strongest channel."""
    shapes, names = [["batch", 3, 8, 8], ["batch", 3]], ["red", "green", "blue"]
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("Mul", ["means", "gain"], ["logits"]),
    ]
    write_graph(folder / ONNX, nodes, {"gain": 20}, shapes, ("image", "logits"))
    steps = [Decode(), Resize(8, False, 3), NormalizeImage(norm_type="none"), Permute()]
    image, logits = ({"dtype": "float32", "shape": shape} for shape in shapes)
    Description(
        "colour",
        ImageClassProcessor(steps, [], names),
        {"image": image},
        {"logits": logits},
        {"kind": "image"},
        {"name": "ImageClassificationTask"},
        {"class_names": names},
        files=[ONNX],
    ).write(folder)


def write_pipeline(path, *stages):
    plain = [
        {key: str(value) if key == "weights" else value for key, value in each.items()} for each in stages
    ]
    path.write_text(yaml.safe_dump({"stages": plain}, sort_keys=False))
    return path


@pytest.fixture(scope="session")
def toys(made_once):
    """A folder with the bundles `signs`, which is a pipeline of `line` and `text`, and `colour`."""

    def fill(folder):
        files = (
            write_detector(folder / "det.onnx"),
            write_recogniser(folder / "rec.onnx", character="R\nG\nB"),
        )
        ppcore.convert(files, output=folder / "signs")
        write_classifier(folder / "colour")

    return made_once("toys", fill)
