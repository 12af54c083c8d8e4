"""From a live model to a bundle."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ppcore.engine.model_backend import LiveModel
from ppcore.exporter import ExportError
from ppcore.exporter.converters import require_onnx, why_no_onnx, write_onnx
from ppcore.exporter.folding import folded_copy
from ppcore.exporter.formats import Choices, complete, enough_samples
from ppcore.exporter.parity import ParityChecker
from ppcore.exporter.staging import staged
from ppcore.exporter.tracing import save_paddle, signature
from ppcore.modeling.model import Model
from ppcore.runtime.bundle import ONNX, PADDLE_GRAPH, Bundle, Description, as_plain
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Sample

log = logging.getLogger(__name__)


def export_model(
    model: Model, description: Description, real: Sequence[Sample], target: Path, choices: Choices
) -> Bundle:
    """Write a bundle at `target`, or raise and leave that as it was.

    Args:
        model: On the CPU and in eval mode, outside `fast_kernels`. It is not changed.
        description: Its `inputs` and `outputs` are filled in here. If its processor has `assets()`, those
            files, by name, are written too, for people with their own runtime.
        real: Samples to check the formats on; there may be none. For an NPU, they calibrate too.
    """
    processor = description.processor
    choices.require_support(description)
    as_plain(processor)  # a part that cannot be stored is better refused now
    samples = enough_samples(real, description)
    with staged(target) as folder:
        folded = folded_copy(model)
        inputs, outputs = signature(folded, processor.preprocess(samples[:1]))
        save_paddle(folded, inputs, folder)
        backends = {ONNX: "onnxruntime", PADDLE_GRAPH: "paddle"}
        try:
            write_onnx(folder, inputs, outputs, choices.opset)
        except ExportError:
            if choices.needs_onnx:
                require_onnx()
            if not (reason := why_no_onnx()):
                raise
            log.warning("The bundle gets no %s, and runs only with --backend paddle. %s", ONNX, reason)
            del backends[ONNX]
        for name, contents in processor.assets().items():
            (folder / name).write_bytes(contents)
        checker = ParityChecker(Predictor(processor, LiveModel(model, fast=False)), samples, inputs)
        described = replace(description, inputs=inputs, outputs=outputs)
        complete(folder, described, checker, backends, choices, real)
    return Bundle.open(target)
