"""One ONNX file that goes from resized uint8 images to final boxes, for people with their own runtime."""

import json
import logging
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import onnx

from ppcore.errors import UserError
from ppcore.exporter.compare import Findings, Mismatch, compare_detections, thresholds_for
from ppcore.exporter.converters import opset_of
from ppcore.exporter.graph_builder import GraphBuilder, Value
from ppcore.exporter.nms_graph import MATRIX_CANDIDATES, Dense, rank_boxes
from ppcore.exporter.parity import SIZE_STEP, ParityChecker, Trial, nudged, run_trials
from ppcore.exporter.rewriting import value_info
from ppcore.ops.nms import MatrixNMS
from ppcore.processors.detection import DetectionProcessor
from ppcore.processors.transforms import Decode, NormalizeImage, Pad, PadBatch, Permute, Resize, colour_of
from ppcore.runtime.backends import Runtime, onnx_session
from ppcore.runtime.bundle import ONNX, ONNX_WITH_NMS, Bundle, TensorSpec, as_plain
from ppcore.structures import Array, Detections

log = logging.getLogger(__name__)

LEAST_OPSET = 14
INPUT = "images"
OUTPUTS: dict[str, TensorSpec] = {
    "boxes": {"dtype": "float32", "shape": ["batch", "kept", 4]},
    "scores": {"dtype": "float32", "shape": ["batch", "kept"]},
    "class_ids": {"dtype": "int64", "shape": ["batch", "kept"]},
    "counts": {"dtype": "int64", "shape": ["batch"]},
}


def require_graph_form(processor: Any) -> None:
    """Refuse, before any work, a model whose processing cannot be put in a graph."""
    if not isinstance(processor, DetectionProcessor):
        raise UserError("--with_nms is for detectors. Leave it out for this model.")
    for step in _steps(processor):
        if type(step) not in (Decode, Resize, NormalizeImage, Permute, Pad, PadBatch):
            raise UserError(f"{type(step).__name__} has no ONNX form. Export without --with_nms.")
    if processor.classes is not None:
        raise UserError("--with_nms reports every class. Export without it, or without classes.")
    if stretch := processor.stretch:
        log.warning(
            "%s takes 8-bit pixels: whoever runs it must stretch by %s first.", ONNX_WITH_NMS, stretch
        )
    if processor.slicing:
        log.warning(
            "%s takes tiles: whoever runs it must cut large images up, as its metadata says.", ONNX_WITH_NMS
        )
    rank_boxes(processor.find_boxes, GraphBuilder(LEAST_OPSET), Dense("boxes", "scores", "size", 0.0))


def write_with_nms(bundle: Bundle) -> None:
    onnx.save(build_with_nms(bundle), bundle.folder / ONNX_WITH_NMS)


def build_with_nms(bundle: Bundle, threshold: float = 0.0) -> onnx.ModelProto:
    """The bundle's network between its normalisation and its NMS. Boxes are in the given images' pixels."""
    processor, inputs = bundle.description.processor, bundle.description.inputs
    model = onnx.compose.add_prefix(onnx.load(bundle.file(ONNX)), "network.")
    graph = GraphBuilder(opset_of(model))
    if graph.opset < LEAST_OPSET:
        raise UserError(
            f"--with_nms needs ONNX opset {LEAST_OPSET}, not {graph.opset}. Export with a higher --opset."
        )

    size = graph.as_float(graph.Gather(graph.Shape(INPUT), [1, 2]))
    sizes = graph.Expand(size, graph.Concat(graph.length(INPUT, 0), [2], axis=0))
    batch = {
        "image": _preprocess(graph, processor),
        "im_shape": sizes,
        "scale_factor": graph.Div(sizes, sizes),
    }
    for name in inputs:
        graph.name_as(batch[name], f"network.{name}")
    graph.nodes += model.graph.node

    dense = Dense("network.boxes", "network.scores", graph.Gather(size, [1, 0, 1, 0]), threshold)
    ranked = rank_boxes(processor.find_boxes, graph, dense)
    is_found = graph.GreaterOrEqual(ranked.scores, threshold)
    graph.name_as(graph.Where(graph.Unsqueeze(is_found, [2]), ranked.boxes, 0.0), "boxes")
    graph.name_as(graph.Where(is_found, ranked.scores, 0.0), "scores")
    graph.name_as(graph.Where(is_found, ranked.class_ids, -1), "class_ids")
    graph.name_as(graph.ReduceSum(graph.as_int(is_found), [1], keepdims=0), "counts")

    pixels = value_info(INPUT, {"dtype": "uint8", "shape": ["batch", *inputs["image"]["shape"][2:], 3]})
    outputs = [value_info(name, spec) for name, spec in OUTPUTS.items()]
    constants = [*model.graph.initializer, *graph.constants]
    model.graph.CopyFrom(
        onnx.helper.make_graph(graph.nodes, bundle.description.name, [pixels], outputs, constants)
    )
    notes = {
        "class_names": processor.class_names,
        "threshold": processor.threshold,
        "resize": [step for step in _steps(processor) if isinstance(step, Resize)],
        **({"slicing": processor.slicing} if processor.slicing else {}),
    }
    onnx.helper.set_model_props(model, {key: json.dumps(as_plain(value)) for key, value in notes.items()})
    return model


def _steps(processor: DetectionProcessor) -> list[Any]:
    return [*processor.sample_transforms, *processor.batch_transforms]


def _preprocess(graph: GraphBuilder, processor: DetectionProcessor) -> Value:
    images = graph.as_float(graph.Transpose(INPUT, perm=[0, 3, 1, 2]))
    for step in _steps(processor):
        if isinstance(step, NormalizeImage):
            black, white = step.table[[0, 255]].reshape(2, 3, 1, 1)
            images = graph.Add(graph.Mul(images, (white - black) / 255), black)
        elif isinstance(step, PadBatch) and step.pad_to_stride:
            shortfall = graph.Mod(graph.Neg(graph.Gather(graph.Shape(images), [2, 3])), step.pad_to_stride)
            images = graph.Pad(images, graph.Concat([0] * 6, shortfall, axis=0))
        elif isinstance(step, Pad):
            size = graph.Gather(graph.Shape(images), [2, 3])
            room = graph.Sub(list(step.sides), size)
            room = graph.Where(graph.Less(room, 0), graph.Mod(graph.Neg(size), step.size_divisor), room)
            # The operator pads with one number only.
            colour = np.array(colour_of(step.fill_value), np.float32).reshape(3, 1, 1)
            padded = graph.Pad(graph.Sub(images, colour), graph.Concat([0] * 6, room, axis=0))
            images = graph.Add(padded, colour)
    return images


def run_with_nms(session: Any, images: Array) -> list[Detections]:
    """Each image's detections, from a session on such a file and [B, H, W, 3] uint8 RGB."""
    rows = zip(*session.run(list(OUTPUTS), {INPUT: images}), strict=True)
    return [Detections(boxes[:count], scores[:count], ids[:count]) for boxes, scores, ids, count in rows]


def check_with_nms(bundle: Bundle, checker: ParityChecker) -> str:
    """Compare the file with the model on the same resized images, and say what was measured."""
    processor = bundle.description.processor
    resizing = [step for step in _steps(processor) if isinstance(step, Decode | Resize)]
    rest = [step for step in _steps(processor) if not isinstance(step, Resize)]
    resize = replace(processor, sample_transforms=resizing, batch_transforms=()).preprocess
    unresized = replace(processor, sample_transforms=rest, batch_transforms=())
    is_exact = not isinstance(getattr(processor.find_boxes, "nms", None), MatrixNMS)
    written = onnx_session(bundle.file(ONNX_WITH_NMS), Runtime())

    @cache
    def stricter(threshold: float) -> Any:
        return onnx_session(build_with_nms(bundle, threshold).SerializeToString(), Runtime())

    def check(trial: Trial, attempt: int) -> Findings:
        images = nudged(resize([checker.samples[index] for index in trial.samples])["image"], attempt)
        if trial.is_resized:
            images = np.pad(images, [(0, 0), (0, SIZE_STEP), (0, 2 * SIZE_STEP), (0, 0)], mode="wrap")
        batch = unresized.preprocess([{"image": image} for image in images])
        expected = unresized.postprocess(checker.model.backend(batch), batch)
        findings = Findings()
        for wanted, given in zip(expected, run_with_nms(written, images), strict=True):
            if (floor := thresholds_for(wanted).get("many")) is not None:
                pair = wanted.above(floor), given.above(floor)
                findings.add(compare_detections(*pair, "many", *([] if is_exact else [0.0])))
            elif len(given) != len(wanted) and is_exact:
                raise Mismatch(f"it finds {len(given)} boxes and the model {len(wanted)}")
        if len(images) > 1:
            # Graphs with a higher threshold make the operators themselves meet one box, and none at all.
            for case, threshold in _sparse_cases(expected).items():
                for wanted, given in zip(expected, run_with_nms(stricter(threshold), images), strict=True):
                    findings.add(compare_detections(wanted.above(threshold), given, case))
        return findings

    findings = run_trials(ONNX_WITH_NMS, checker.trials, check)
    change = f". Its Matrix NMS sees only an image's best {MATRIX_CANDIDATES} candidates"
    return f"{findings}{'' if is_exact else change}"


def _sparse_cases(found: list[Detections]) -> dict[str, float]:
    """Thresholds that leave the whole batch with no box, and with one."""
    scores = -np.sort(-np.concatenate([each.scores for each in found]))
    thresholds = thresholds_for(Detections(np.zeros((len(scores), 4)), scores, np.zeros(len(scores), int)))
    return {case: threshold for case, threshold in thresholds.items() if case != "many"}
