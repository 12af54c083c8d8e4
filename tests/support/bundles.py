"""A trained detector, its bundle, and comparing what they find."""

import shutil
from dataclasses import dataclass, replace

import numpy as np
import onnx

import ppcore
from ppcore.ops.nms import MatrixNMS, MultiClassNMS
from ppcore.processors.postprocess import BBoxPostProcess, DensePostProcess, DETRPostProcess, YOLOBox
from ppcore.processors.shapes import MaskPostProcess
from ppcore.processors.transforms import Decode, NormalizeImage, Pad, Permute, Resize
from ppcore.runtime.bundle import Bundle
from ppcore.structures import Detections
from tests.support.objects import every_field
from tests.support.stored import STORED

FIXTURES = STORED / "shapes"
CHECKPOINT, FIXTURE, SCENE = FIXTURES / "shapes.pdparams", FIXTURES / "v1", FIXTURES / "scene.png"
RELEASED = STORED / "bundles"

POST_PROCESSES = {
    "clipped": DensePostProcess(MultiClassNMS(0.02, 1000, 100, 0.55), clip=True),
    "few": DensePostProcess(MultiClassNMS(0.02, 12, 5, 0.7, normalized=False)),
    "unlimited": DensePostProcess(MultiClassNMS(0.05, -1, -1, 0.3)),
    "yolo": BBoxPostProcess(YOLOBox(), MultiClassNMS(0.02, 1000, 100, 0.45)),
    "matrix": BBoxPostProcess(YOLOBox(clip_bbox=False), MatrixNMS(0.02, 0.02, background_label=-1)),
    "gaussian": DensePostProcess(
        MatrixNMS(0.02, 0.03, 30, 10, use_gaussian=True, normalized=True, background_label=0)
    ),
    "detr": DETRPostProcess(20),
    "rtdetr": DETRPostProcess(20, use_focal_loss=True),
}


@ppcore.register
@dataclass(frozen=True)
class FindsEveryField:
    """A post-process for tests."""

    def __call__(self, decoded, batch):
        return [every_field()] * len(decoded["boxes"])


def with_processor(folder, **changes):
    """The version 1 bundle at `folder`, with parts of its processor replaced."""
    description = Bundle.open(shutil.copytree(FIXTURE, folder)).description
    replace(description, processor=replace(description.processor, **changes)).write(folder)
    return folder


def with_letterbox(folder):
    """It pads with a colour, as YOLOX's readers do: to a height that fits, and a width that does not."""
    steps = [
        Decode(),
        Resize(128, True),
        Pad((160, 32), fill_value=(114, 60, 9)),
        NormalizeImage(),
        Permute(),
    ]
    return with_processor(folder, sample_transforms=steps, batch_transforms=[])


def with_masks(folder, **changes):
    """The network gets the photo's colours for prototypes, and codes that differ from box to box."""
    bundle = with_processor(folder, find_boxes=MaskPostProcess(POST_PROCESSES["clipped"].nms), **changes)
    model, node = onnx.load(bundle / "model.onnx"), onnx.helper.make_node
    weights = np.random.default_rng(0).normal(0, 0.02, (4, 3 + 5 * 5)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "to_codes"))
    model.graph.node.extend(
        [
            node("AveragePool", ["image"], ["pooled"], kernel_shape=[4, 4], strides=[4, 4]),
            node("Sin", ["pooled"], ["maps"]),
            node("MatMul", ["boxes", "to_codes"], ["angles"]),
            node("Sin", ["angles"], ["codes"]),
        ]
    )
    added = {"codes": ["batch", "N", 28], "maps": ["batch", 3, "h", "w"]}
    model.graph.output.extend(onnx.helper.make_tensor_value_info(name, 1, added[name]) for name in added)
    onnx.save(model, bundle / "model.onnx")
    description = Bundle.open(bundle).description
    outputs = {name: {"dtype": "float32", "shape": shape} for name, shape in added.items()}
    replace(description, outputs={**description.outputs, **outputs}).write(bundle)
    return bundle


def detections(record):
    boxes = np.reshape(record["boxes"], (-1, 4))
    return Detections(boxes, np.array(record["scores"]), np.array(record["class_ids"]))


def assert_same_boxes(expected, actual, pixels=0.05, score=1e-3):
    assert len(actual) == len(expected)
    partners = (
        (expected.class_ids[:, None] == actual.class_ids)
        & (np.abs(expected.scores[:, None] - actual.scores) < score)
        & (np.abs(expected.boxes[:, None] - actual.boxes) < pixels).all(axis=2)
    )
    assert partners.any(axis=0).all() and partners.any(axis=1).all()
