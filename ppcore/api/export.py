"""`ppcore.export`."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from ppcore.api.request import require_choice, verb
from ppcore.config import Config
from ppcore.config.overrides import Overrides
from ppcore.errors import UserError, missing_extra
from ppcore.experiment.compose import Paths
from ppcore.experiment.request import Request

FORMATS = ("mnn", "triton")
OPSETS = range(11, 20)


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
        with_nms: Add one ONNX file that goes from uint8 images to final boxes.
        format: Add `mnn`, a model for phones and boards, or `triton`, a repository for Triton, or both.
        export_serving_model: The same as the format `triton`.
        opset: ONNX's, from 11 to 19; 17 by default.
        no_verify: Do not check the formats.
    """
    formats = [format] if isinstance(format, str) else format
    for each in formats:
        require_choice("format", each, FORMATS)
    require_choice("opset", opset, OPSETS)
    request = Request(config, weights, data, overrides, advanced_config, slim_config, plugin)
    for module in ("onnx", "filelock"):
        if importlib.util.find_spec(module) is None:
            has_paddle = importlib.util.find_spec("paddle")  # its build for a GPU must not be replaced
            raise missing_extra(module, "mobile" if request.bundle else "train" if has_paddle else "cpu")
    from ppcore.exporter.formats import Choices
    from ppcore.workflows import export as exporting

    triton = "triton" in formats or bool(export_serving_model)
    choices = Choices(with_nms, "mnn" in formats, triton, not no_verify, opset or Choices.opset)
    if request.bundle and not choices.needs_onnx:
        raise UserError(f"{request.bundle}: is a bundle already. Add to it with --format or --with_nms.")
    if request.bundle and opset:
        raise UserError("A bundle's opset cannot be changed. Pass its checkpoint as --weights.")
    folder = None if output_dir is None else Path(output_dir)
    return exporting.export(request, folder, choices, {"image_size": image_size}, prompt=prompt)
