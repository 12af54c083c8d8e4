"""The size and the graph of a bundle that takes one image at a time, and of one size."""

import numpy as np
from onnx import ModelProto

from ppcore.errors import UserError
from ppcore.exporter.rewriting import made_static, shapes_in
from ppcore.processors.base import ImageProcessor
from ppcore.runtime.bundle import Description, TensorSpec
from ppcore.structures import Size

_PHOTO_SIZES = ((96, 128), (128, 96), (128, 128))


def static_size(description: Description, wanted: Size | None) -> list[int]:
    """The wanted (height, width), if the model can take it. By default, the least that holds any photo."""
    processor = description.processor
    if not isinstance(processor, ImageProcessor):
        raise UserError("--static is for models that take images. Leave it out for this one.")
    size = list(wanted or description.static_size or np.max(_sizes_given_by(processor), axis=0).tolist())
    sides = description.inputs["image"]["shape"][2:] if description.inputs else size
    if any(isinstance(fixed, int) and fixed != side for fixed, side in zip(sides, size, strict=True)):
        raise UserError(
            f"This model's graph takes {sides[0]} x {sides[1]} pixels, not {size[0]} x {size[1]}. "
            "Give --static those, or start from a checkpoint of the size that you want."
        )
    if any(given != size for given in _sizes_given_by(processor.with_static_size((size[0], size[1])))):
        raise UserError(
            f"This model's transforms cannot bring every photo to {size[0]} x {size[1]} pixels. End them "
            "with a Resize, or export it with free sizes."
        )
    return size


def _sizes_given_by(processor: ImageProcessor) -> list[list[int]]:
    photos = (processor.sample(np.zeros((*size, 3), np.uint8)) for size in _PHOTO_SIZES)
    return [list(processor.preprocess([photo])["image"].shape[2:]) for photo in photos]


def static_graph(model: ModelProto, description: Description) -> ModelProto:
    """A bundle's graph at its `static_size`. One whose shapes depend on the pixels is refused."""
    graph = made_static(model, description.made_static().inputs)
    shapes = shapes_in(graph)
    for node in graph.graph.node:
        if not all(all(shapes.get(name, [0])) for name in node.output if name):
            raise UserError(
                f"This model has no static graph: what its {node.op_type} gives has no fixed size. Export it "
                "with free sizes, or train a dense detector such as quick."
            )
    return graph


def static_outputs(graph: ModelProto, description: Description) -> dict[str, TensorSpec]:
    shapes = shapes_in(graph)
    return {name: {**spec, "shape": shapes[name]} for name, spec in description.outputs.items()}
