"""`ppcore.export`."""

import importlib.util
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path

from ppcore.api.request import require_choice, verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.errors import UserError, did_you_mean, missing_extra
from ppcore.experiment.compose import Paths
from ppcore.experiment.request import Request
from ppcore.processors.options import as_pair, declared
from ppcore.runtime.bundle import FORMAT_FILES
from ppcore.structures import Size

FORMATS = ("onnx", *FORMAT_FILES)
OPSETS = range(11, 20)

_BY_COMPILER = "Export with --static H W --format npu, which gives the ONNX graph, images and the command for"
# What to do for a format of another name, or one that ppcore does not write.
_NEAREST_WAYS = {
    (
        "tflite",
        "tensorflow",
        "tf",
        "saved_model",
        "pb",
        "edgetpu",
    ): "Use --format litert, for a .tflite file.",
    ("tfjs", "wasm", "js", "browser", "html"): "Use --format web, for a page that runs the ONNX file.",
    ("rknn", "rockchip"): f"{_BY_COMPILER} Rockchip's toolkit.",
    ("hailo", "hef"): f"{_BY_COMPILER} Hailo's compiler.",
    ("tensorrt", "engine", "trt"): f"{_BY_COMPILER} trtexec. Or run any bundle with --provider tensorrt.",
    ("openvino", "xml"): "Every bundle's ONNX file runs with --backend openvino.",
    ("coreml", "mlmodel", "mlpackage"): "Use --format litert or ncnn on iOS, or ONNX with --provider coreml.",
    ("paddle", "pdmodel"): "Every bundle has Paddle Inference's files, for --backend paddle.",
    ("paddlelite", "paddle_lite", "lite", "nb"): "Use --format mnn, ncnn or litert in place of Paddle Lite.",
    ("torchscript", "torch", "pt", "executorch"): "Use the ONNX file, which every bundle has.",
    ("int8",): "Make an INT8 bundle with ppcore quantize, and add formats to that.",
    ("fp16", "float16", "half"): "Use --half.",
}


@verb
def export(
    weights: str | Path | None = None,
    data: Paths | None = None,
    overrides: Overrides | None = None,
    *,
    config: Config | str | Path | None = None,
    prompt: str | Sequence[str] | None = None,
    output_dir: str | Path | None = None,
    image_size: int | Sequence[int] | None = None,
    static: int | Sequence[int] | None = None,
    half: bool = False,
    with_nms: bool = False,
    format: str | Sequence[str] = (),
    export_serving_model: bool | None = None,
    opset: int | None = None,
    no_verify: bool = False,
    advanced_config: str | Path | None = None,
    slim_config: str | Path | None = None,
    plugin: Paths = (),
) -> Path:
    """Write a bundle for deployment, check each of its formats against the model, and return its folder.

    The keywords that are not listed here are those of `train`.

    Args:
        weights: A checkpoint or a pipeline, or a bundle to add formats to.
        prompt: For a model that takes prompts, the classes, each as `NAME` or `NAME=a description`.
        data: Real inputs for the check, in place of the data that the model names.
        output_dir: The bundle is `<output_dir>/<the run's name>/`; `output_inference` by default.
        image_size: The side, or the height and width, at which a detector's bundle sees an image.
        static: The height and width of a graph that takes one image of that size, as NPU compilers want it.
        half: Store the weights as float16, which halves the files.
        with_nms: Add one ONNX file that goes from uint8 images to final boxes.
        format: Add to `onnx` any of `ncnn`, `litert` and `mnn` for phones and boards, `web` for a browser,
            `npu` for the compilers of Rockchip, Hailo and TensorRT, and `triton`.
        export_serving_model: The same as the format `triton`.
        opset: ONNX's, from 11 to 19; 17 by default.
        no_verify: Do not check the formats.
    """
    formats = set(map(_known_format, [format] if isinstance(format, str) else format)) - {"onnx"}
    size = _static_size(static, image_size)
    require_choice("opset", opset, OPSETS)
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    for module in ("onnx", "filelock"):
        if importlib.util.find_spec(module) is None:
            has_paddle = importlib.util.find_spec("paddle")  # its build for a GPU must not be replaced
            raise missing_extra(module, "mobile" if request.bundle else "train" if has_paddle else "cpu")
    from ppcore.exporter.formats import Choices
    from ppcore.workflows import export as exporting

    formats |= {"triton"} if export_serving_model else set()
    choices = Choices(
        with_nms, frozenset(formats), not no_verify, opset or Choices.opset, bool(size), size, half
    )
    if request.bundle and not choices.needs_onnx:
        raise UserError(
            f"{request.bundle}: is a bundle already, with ONNX. Add to it with --format or --with_nms."
        )
    if request.bundle and opset:
        raise UserError("A bundle's opset cannot be changed. Pass its checkpoint as --weights.")
    folder = None if output_dir is None else Path(output_dir)
    return exporting.export(request, folder, choices, {"image_size": image_size}, prompt=prompt)


def _known_format(name: str) -> str:
    if (kind := str(name).lower().lstrip(".")) in FORMATS:
        return kind
    way = next((f" {way}" for names, way in _NEAREST_WAYS.items() if kind in names), "")
    way = way or did_you_mean(kind, FORMATS) or " Most other tools start from the ONNX file of --static H W."
    raise UserError(f"--format is {name}. Choose from {', '.join(FORMATS)}.{way}")


def _static_size(static: int | Sequence[int] | None, image_size: object) -> Size | None:
    if static is None:
        return None
    declared()["image_size"].values.require("--static", static)
    if image_size is not None:
        raise UserError("--static sets the size at which the bundle sees images. Leave out --image_size.")
    height, width = as_pair(static, Integral)
    return height, width
