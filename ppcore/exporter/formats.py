"""Completing a bundle: the optional formats, and the check of every format. Free of Paddle."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.exporter.converters import require, write_mnn
from ppcore.exporter.parity import SAMPLES, ParityChecker
from ppcore.exporter.staging import SLIM_REPORTS, files_in, staged
from ppcore.exporter.triton import write_triton
from ppcore.exporter.with_nms import check_with_nms, require_graph_form, write_with_nms
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import DESCRIPTION, MNN, ONNX_WITH_NMS, TRITON, Bundle, Description
from ppcore.runtime.inputs import input_kind
from ppcore.structures import Sample

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choices:
    """What a bundle holds besides ONNX and Paddle's files, and whether its formats are checked."""

    with_nms: bool = False
    mnn: bool = False
    triton: bool = False
    verify: bool = True
    opset: int = 17  # the converter raises it where an operator needs that

    @property
    def needs_onnx(self) -> bool:
        """Whether a format is asked for that is made from the ONNX file."""
        return self.with_nms or self.mnn or self.triton

    def for_crops(self) -> "Choices":
        """Those for a pipeline's later stages."""
        return replace(self, with_nms=False)

    def require_support(self, processor: Any) -> None:
        """Refuse what cannot be done, before any work."""
        if self.with_nms:
            require_graph_form(processor)
        if self.mnn:
            require("MNN", "mobile")


def enough_samples(real: Sequence[Sample], description: Description) -> list[Sample]:
    """The samples for the checks: real ones as far as they go, and then made-up ones."""
    kind, rng = input_kind(description.takes), np.random.default_rng(0)
    made_up = [description.processor.sample(kind.made_up(rng)) for _ in range(SAMPLES - len(real))]
    return [*real[:SAMPLES], *made_up]


def add_formats(bundle: Bundle, real: Sequence[Sample], target: Path, choices: Choices) -> Bundle:
    """Write a bundle again at `target` with more formats, which are checked against its ONNX file."""
    description = bundle.description
    choices.require_support(description.processor)
    checker = ParityChecker(
        Runtime().predictor(bundle), enough_samples(real, description), description.inputs
    )
    with staged(target) as folder:
        for name in description.files:
            if not name.startswith(f"{TRITON}/"):
                shutil.copyfile(bundle.file(name), folder / Path(name).name)
        # These two follow from the processor and from each other, so they are made anew.
        with_nms = choices.with_nms or ONNX_WITH_NMS in description.files
        triton = choices.triton or any(name.startswith(f"{TRITON}/") for name in description.files)
        complete(folder, description, checker, {}, replace(choices, with_nms=with_nms, triton=triton))
        for name in SLIM_REPORTS:  # the network is the same, so they still hold
            if (bundle.folder / name).is_file():
                shutil.copy2(bundle.folder / name, folder)
    return Bundle.open(target)


def complete(
    folder: Path,
    description: Description,
    checker: ParityChecker,
    unchecked: dict[str, str],
    choices: Choices,
) -> None:
    """Add the chosen formats and the description to a folder of network files.

    `unchecked` gives the back end for each of the files that is still to be checked.
    """
    if choices.mnn:
        write_mnn(folder)
        unchecked = {**unchecked, MNN: "mnn"}
    replace(description, files=files_in(folder)).write(folder)
    bundle = Bundle.open(folder)  # read back, so that what is checked is what users will get
    checks = dict(description.checks)

    def record(file: str, result: object) -> None:
        checks[file] = str(result)
        log.info("%s: %s", file, result)

    for file, backend in unchecked.items():
        runtime = Runtime(backend, threads=1)  # more would gain little here, and crawl on a busy machine
        record(file, checker.check(file, runtime.predictor(bundle)) if choices.verify else "not checked")
    if choices.with_nms:
        write_with_nms(bundle)
        record(ONNX_WITH_NMS, check_with_nms(bundle, checker) if choices.verify else "not checked")
    if choices.triton:
        write_triton(folder, description.name)
    files = [name for name in files_in(folder) if name != DESCRIPTION]
    replace(description, files=files, checks=checks).write(folder)
