"""A model repository for Triton Inference Server's ONNX Runtime back end."""

import json
import shutil
from pathlib import Path

import onnx

from ppcore.runtime.bundle import ONNX, ONNX_WITH_NMS, TRITON, served_name

MAX_BATCH_SIZE = 8


def write_triton(folder: Path, name: str) -> None:
    """Add a repository to a bundle's folder, with a model for each of its ONNX files."""
    shutil.rmtree(folder / TRITON, ignore_errors=True)
    for file, model_name in ((ONNX, served_name(name)), (ONNX_WITH_NMS, f"{served_name(name)}_with_nms")):
        if (folder / file).is_file():
            version = folder / TRITON / model_name / "1"
            version.mkdir(parents=True)
            shutil.copyfile(folder / file, version / "model.onnx")
            config = _config(model_name, onnx.load(folder / file).graph)
            (version.parent / "config.pbtxt").write_text(config, encoding="utf-8")


def _config(name: str, graph: onnx.GraphProto) -> str:
    batches = not graph.input[0].type.tensor_type.shape.dim[0].dim_value  # a static graph does not
    lines = [
        f'name: "{name}"',
        'backend: "onnxruntime"',
        f"max_batch_size: {MAX_BATCH_SIZE if batches else 0}",
    ]
    for side, values in (("input", graph.input), ("output", graph.output)):
        lines += [f"{side} {{ {_tensor(value, batches)} }}" for value in values]
    return "\n".join([*lines, "dynamic_batching { }", ""] if batches else [*lines, ""])


def _tensor(value: onnx.ValueInfoProto, batches: bool) -> str:
    tensor = value.type.tensor_type
    datatype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name.upper().replace("FLOAT", "FP")
    dims = [axis.dim_value or -1 for axis in tensor.shape.dim[batches:]]  # Triton then adds the batch axis
    shape = f"dims: {dims}" if dims else "dims: [1] reshape { shape: [] }"
    return f"name: {json.dumps(value.name)} data_type: TYPE_{datatype} {shape}"
