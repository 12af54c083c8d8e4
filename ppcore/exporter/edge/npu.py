"""What the compilers of Rockchip, Hailo and TensorRT start from: a graph, calibration images and commands.

An accelerator rounds every tensor to 8 bits, which a box's coordinates do not survive. So the graph is cut
after its last layers, and the decoding is a second graph for the CPU.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import yaml
from onnx import ModelProto
from onnx.utils import Extractor

from ppcore.errors import UserError
from ppcore.exporter.parity import part_of
from ppcore.exporter.rewriting import nodes_behind
from ppcore.media.image import write_image
from ppcore.processors.base import Processor
from ppcore.processors.transforms import NormalizeImage
from ppcore.runtime.backends import Runtime, one_at_a_time, onnx_session
from ppcore.runtime.bundle import NPU, Description
from ppcore.runtime.predictor import Backend
from ppcore.structures import Array, Batch, Sample
from ppcore.templates import templates

CALIBRATION_IMAGES = 100
NETWORK, DECODING = "network.onnx", "decode.onnx"


def require_npu_form(processor: Processor) -> None:
    """Refuse, before any work, a model whose pixels an accelerator cannot normalise."""
    _normalisation(processor)


def write_npu(folder: Path, model: ModelProto, description: Description, real: Sequence[Sample]) -> None:
    """Add the folder to a bundle. The graph and the description are the static ones."""
    (kit := folder / NPU).mkdir()
    for name, part in zip((NETWORK, DECODING), _cut(model), strict=True):
        onnx.save(part, kit / name)

    mean, deviation = _normalisation(description.processor)
    names = [f"calibration/{number:03d}.png" for number in range(len(real))]
    if slicing := description.processor.slicing:  # calibrate at the scale that it will see
        real = [part_of(sample, slicing.tile) for sample in real]
    images = [_pixels(description.processor, sample, mean, deviation) for sample in real]
    for name, image in zip(names, images, strict=True):
        write_image(kit / name, image)
    np.save(kit / "calibration.npy", images)
    (kit / "calibration.txt").write_text("\n".join([*names, ""]), encoding="utf-8")

    rknn = {
        "name": "network",
        "platform": "onnx",
        "model_file_path": NETWORK,
        "quantize": True,
        "dataset": "calibration.txt",
        "configs": {"mean_values": mean, "std_values": deviation},
    }
    (kit / "rknn.yml").write_text(yaml.safe_dump({"models": rknn}, sort_keys=False), encoding="utf-8")
    (kit / "hailo.alls").write_text(
        f"normalization1 = normalization({mean}, {deviation})\n", encoding="utf-8"
    )
    manual = templates.get_template("npu.md").render(size=images[0].shape, mean=mean, deviation=deviation)
    (kit / "README.md").write_text(f"{manual}\n", encoding="utf-8")


def open_npu(folder: Path) -> Backend:
    """Both graphs of a bundle in turn, on ONNX Runtime."""
    network, decoding = (
        onnx_session(folder / NPU / name, Runtime(threads=1)) for name in (NETWORK, DECODING)
    )
    between, outputs = ([each.name for each in graph.get_outputs()] for graph in (network, decoding))

    def run(batch: Batch) -> dict[str, Array]:
        raw = dict(zip(between, network.run(between, {"image": batch["image"]}), strict=True))
        return dict(zip(outputs, decoding.run(outputs, raw), strict=True))

    return one_at_a_time(run, ["image"])


def _cut(model: ModelProto) -> tuple[ModelProto, ModelProto]:
    """All that leads to a layer with weights, and the rest."""
    nodes = list(model.graph.node)
    # A product with one column belongs to the decoding: it is the mean of a distribution.
    matrices = {each.name for each in model.graph.initializer if len(each.dims) == 2 and each.dims[1] > 1}
    layers = [
        node
        for node in nodes
        if node.op_type == "Conv" or (node.op_type == "MatMul" and node.input[1] in matrices)
    ]
    body = nodes_behind(nodes, [node.output[0] for node in layers])
    made = dict.fromkeys(name for node in body for name in node.output)
    outputs = [output.name for output in model.graph.output]
    wanted = {name for node in nodes if node.output[0] not in made for name in node.input}.union(outputs)
    between = [name for name in made if name in wanted]
    extractor = Extractor(model)
    return extractor.extract_model(["image"], between), extractor.extract_model(between, outputs)


def _normalisation(processor: Processor) -> tuple[list[float], list[float]]:
    """What is taken from each channel's bytes, and what they are then divided by."""
    steps = [step for step in processor.sample_transforms if isinstance(step, NormalizeImage)]
    if len(steps) != 1:
        raise UserError(f"--format {NPU} is for models with one NormalizeImage. Export with --static alone.")
    step = steps[0] if steps[0].norm_type == "mean_std" else replace(steps[0], mean=(0, 0, 0), std=(1, 1, 1))
    white = 255 if step.is_scale else 1
    return [round(each * white, 4) for each in step.mean], [round(each * white, 4) for each in step.std]


def _pixels(processor: Processor, sample: Sample, mean: list[float], deviation: list[float]) -> Array:
    """The bytes that give the network its input. Padding has the mean colour."""
    image = processor.preprocess([sample])["image"][0].transpose(1, 2, 0)
    return np.rint(image * deviation + mean).clip(0, 255).astype(np.uint8)
