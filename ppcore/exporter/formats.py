"""Completing a bundle: the optional formats, and the check of every format. Free of Paddle."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ppcore.errors import UserError
from ppcore.exporter.converters import require, write_mnn
from ppcore.exporter.edge.ncnn import write_ncnn
from ppcore.exporter.edge.npu import open_npu, require_npu_form, write_npu
from ppcore.exporter.edge.web import require_web_form, runtime_package, write_web
from ppcore.exporter.parity import SAMPLES, ParityChecker
from ppcore.exporter.rewriting import halved, is_halved, is_int8
from ppcore.exporter.staging import SLIM_REPORTS, files_in, staged
from ppcore.exporter.static import static_graph, static_outputs, static_size
from ppcore.exporter.triton import write_triton
from ppcore.exporter.with_nms import check_with_nms, require_graph_form, write_with_nms
from ppcore.processors.base import ImageProcessor
from ppcore.runtime.backends import Runtime
from ppcore.runtime.bundle import (
    DESCRIPTION,
    FORMAT_FILES,
    NPU,
    ONNX,
    ONNX_WITH_NMS,
    TRITON,
    WEB,
    Bundle,
    Description,
    is_made_from_onnx,
)
from ppcore.runtime.inputs import input_kind
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Sample, Size

log = logging.getLogger(__name__)

STATIC_FORMATS = ("ncnn", "litert", NPU)  # they take images of one size
# By format, the modules that it needs and the extra that has them.
_MODULES = {
    "mnn": (["MNN"], "mobile"),
    "ncnn": (["ncnn", "pnnx"], "ncnn"),
    "litert": (["ai_edge_litert"], "litert"),
    WEB: (["pooch"], "web"),
}
# How far a format that rounds in its own way may be off, as a share of each output's norm.
_HALF_TOLERANCE, _INT8_TOLERANCE = 0.05, 0.25


@dataclass(frozen=True)
class Choices:
    """What a bundle holds besides ONNX and Paddle's files, and whether its formats are checked."""

    with_nms: bool = False
    formats: frozenset[str] = frozenset()  # of `FORMAT_FILES`
    verify: bool = True
    opset: int = 17  # the converter raises it where an operator needs that
    static: bool = False  # the ONNX file too takes one size only
    size: Size | None = None  # that size; unset, it is the model's own
    half: bool = False

    @property
    def changes_onnx(self) -> bool:
        return self.static or self.half

    @property
    def needs_onnx(self) -> bool:
        """Whether anything is asked for that is made from the ONNX file."""
        return self.with_nms or bool(self.formats) or self.changes_onnx

    def for_crops(self) -> "Choices":
        """Those for a pipeline's later stages, which keep their size and have no photos to calibrate on."""
        return replace(self, with_nms=False, size=None, formats=self.formats - {NPU})

    def added_to(self, description: Description) -> "Choices":
        """With those of a bundle's formats that have to be made anew."""
        present = {name.partition("/")[0] for name in description.files}
        # The others do not follow from the processor, which an override may have changed.
        stale = FORMAT_FILES if self.changes_onnx else (TRITON, WEB)
        formats = self.formats | {kind for kind in stale if FORMAT_FILES[kind] in present}
        return replace(self, formats=formats, with_nms=self.with_nms or ONNX_WITH_NMS in present)

    def require_support(self, description: Description) -> None:
        """Refuse what cannot be done, before any work."""
        processor = description.processor
        for kind in sorted(self.formats & {*STATIC_FORMATS, WEB}):
            if not isinstance(processor, ImageProcessor):
                raise UserError(f"--format {kind} is for models that take images. Try --format mnn.")
        if self.with_nms and (self.static or (description.static_size and description.is_static)):
            raise UserError(
                f"{ONNX_WITH_NMS} needs the arithmetic on shapes that --static takes out. Export the "
                "checkpoint once with each, to two --output_dir."
            )
        if self.with_nms:
            require_graph_form(processor)
        self.static_size(description)
        if NPU in self.formats:
            require_npu_form(processor)
        for modules, extra in (_MODULES[kind] for kind in sorted(self.formats & _MODULES.keys())):
            for module in modules:
                require(module, extra)
        if WEB in self.formats:
            require_web_form(processor)
            runtime_package()

    def static_size(self, description: Description) -> Sequence[int] | None:
        if self.static or self.formats.intersection(STATIC_FORMATS):
            return static_size(description, self.size)
        return description.static_size


def enough_samples(real: Sequence[Sample], description: Description) -> list[Sample]:
    """The samples for the checks: real ones as far as they go, and then made-up ones."""
    kind, rng = input_kind(description.takes), np.random.default_rng(0)
    made_up = [description.processor.sample(kind.made_up(rng)) for _ in range(SAMPLES - len(real))]
    return [*real[:SAMPLES], *made_up]


def add_formats(bundle: Bundle, real: Sequence[Sample], target: Path, choices: Choices) -> Bundle:
    """Write a bundle again at `target` with more formats, which are checked against its ONNX file.

    The `choices` are those that `added_to` gives for it.
    """
    description = bundle.description
    choices.require_support(description)
    checker = ParityChecker(
        Runtime(threads=1).predictor(bundle), enough_samples(real, description), description.inputs
    )
    anew = {FORMAT_FILES[kind] for kind in choices.formats}
    with staged(target) as folder:
        for name in description.files:
            if (top := name.partition("/")[0]) == NPU and not (folder / NPU).exists() and NPU not in anew:
                shutil.copytree(bundle.folder / NPU, folder / NPU, ignore=_unlisted(bundle))
            elif top not in (TRITON, WEB, NPU) and not (choices.changes_onnx and is_made_from_onnx(name)):
                shutil.copyfile(bundle.file(name), folder / Path(name).name)
        complete(folder, description, checker, {}, choices, real)
        for name in () if choices.changes_onnx else SLIM_REPORTS:  # they hold while the network is the same
            if (bundle.folder / name).is_file():
                shutil.copy2(bundle.folder / name, folder)
    return Bundle.open(target)


def _unlisted(bundle: Bundle) -> Any:
    """For `copytree`: the files that the user added, which `staged` carries over as theirs."""

    def ignore(folder: str, names: list[str]) -> list[str]:
        files = filter(Path.is_file, (Path(folder, name) for name in names))
        listed = bundle.description.files
        return [file.name for file in files if file.relative_to(bundle.folder).as_posix() not in listed]

    return ignore


def complete(
    folder: Path,
    description: Description,
    checker: ParityChecker,
    unchecked: dict[str, str],
    choices: Choices,
    real: Sequence[Sample],
) -> None:
    """Add the chosen formats and the description to a folder of network files.

    `unchecked` gives the back end for each of the files that is still to be checked.
    """
    draft = _Draft(
        folder, replace(description, static_size=choices.static_size(description)), checker, choices
    )
    if choices.static:
        draft.make_static()
        unchecked = {ONNX: "onnxruntime", **unchecked}
    for file, backend in unchecked.items():
        draft.check(file, backend)
    if choices.half:
        draft.halve()
    if "mnn" in choices.formats:
        draft.add_mnn()
    if choices.formats.intersection(STATIC_FORMATS):
        draft.add_static_formats(real)
    if choices.with_nms:
        write_with_nms(bundle := draft.opened())
        draft.record(ONNX_WITH_NMS, check_with_nms(bundle, draft.checker) if choices.verify else None)
    if TRITON in choices.formats:
        write_triton(folder, description.name)
    if WEB in choices.formats:
        write_web(folder, draft.description)
    draft.opened()


class _Draft:
    """A bundle that is being written. Each step is checked against what the one before it left."""

    def __init__(
        self, folder: Path, description: Description, checker: ParityChecker, choices: Choices
    ) -> None:
        self.folder, self.description, self.checker, self.choices = folder, description, checker, choices
        self.checks = dict(description.checks)

    @property
    def graph(self) -> onnx.ModelProto:
        return onnx.load(self.folder / ONNX)

    def opened(self) -> Bundle:
        """Written and read back, so that what is checked is what users will get."""
        description = replace(self.description, checks=self.checks)
        description.write(self.folder)  # which may add files of its own
        files = [name for name in files_in(self.folder) if name != DESCRIPTION]
        replace(description, files=files).write(self.folder)
        return Bundle.open(self.folder)

    def predictor(self, backend: str = "onnxruntime") -> Predictor:
        # More threads would gain little here, and crawl on a busy machine.
        return Runtime(backend, threads=1).predictor(self.opened())

    def record(self, file: str, result: object, label: str = "") -> None:
        result = f"{label}{'not checked' if result is None else result}"
        log.info("%s: %s", file, result)
        # The ONNX file keeps the record of each change to it, since all else follows from that file.
        self.checks[file] = (
            f"{self.checks[file]}; {result}" if file == ONNX and file in self.checks else result
        )

    def check(self, file: str, backend: str) -> None:
        self.record(file, self.checker.check(file, self.predictor(backend)) if self.choices.verify else None)

    def static_checker(self) -> ParityChecker:
        assert self.description.static_size
        height, width = self.description.static_size
        return self.checker.at_static_size((height, width), self.description.made_static().inputs)

    def make_static(self) -> None:
        graph = static_graph(self.graph, self.description)
        onnx.save(halved(graph) if is_halved(self.graph) else graph, self.folder / ONNX)
        self.checker = self.static_checker()
        self.description = replace(
            self.description.made_static(), outputs=static_outputs(graph, self.description)
        )

    def halve(self) -> None:
        if is_int8(graph := self.graph):
            raise UserError(
                "This bundle's weights are in INT8, which is smaller than --half. Leave that out."
            )
        onnx.save(halved(graph), self.folder / ONNX)
        half, verify = self.predictor(), self.choices.verify
        self.record(
            ONNX, self.checker.check_roughly(ONNX, half, _HALF_TOLERANCE) if verify else None, "float16: "
        )
        self.checker = ParityChecker(half, self.checker.samples, self.checker.inputs)

    def add_mnn(self) -> None:
        write_mnn(self.folder, is_halved(self.graph))
        self._check_conversion(FORMAT_FILES["mnn"], self.predictor("mnn"), self.checker)

    def add_static_formats(self, real: Sequence[Sample]) -> None:
        kinds, source = [kind for kind in STATIC_FORMATS if kind in self.choices.formats], self.graph
        if others := [name for name in self.description.inputs if name != "image"]:
            raise UserError(
                f"--format {kinds[0]} is for networks that take only an image, and this one takes "
                f"{others[0]} too. Export with --static alone, or try --format mnn."
            )
        graph, checker = static_graph(source, self.description), self.static_checker()
        height, width = self.description.static_size or ()
        for kind in kinds:
            exported = self._write(kind, graph, is_halved(source), real)
            self._check_conversion(FORMAT_FILES[kind], exported, checker, f"{height} x {width}: ")

    def _check_conversion(
        self, file: str, exported: Predictor, checker: ParityChecker, label: str = ""
    ) -> None:
        """Each engine rounds to INT8 or float16 in its own way."""
        source = self.graph
        if not self.choices.verify:
            self.record(file, None, label)
        elif is_int8(source):
            self.record(file, checker.check_roughly(file, exported, _INT8_TOLERANCE), f"{label}INT8: ")
        elif is_halved(source):
            self.record(file, checker.check_roughly(file, exported, _HALF_TOLERANCE), f"{label}float16: ")
        else:
            self.record(file, checker.check(file, exported), label)

    def _write(self, kind: str, graph: onnx.ModelProto, half: bool, real: Sequence[Sample]) -> Predictor:
        if kind == NPU:
            if is_int8(graph):
                raise UserError(
                    f"An NPU's compiler rounds to INT8 itself. Give --format {NPU} the float model."
                )
            write_npu(self.folder, graph, static := self.description.made_static(), real)
            return Predictor(static.processor, open_npu(self.folder))
        if kind == "litert":
            from ppcore.exporter.edge.litert import write_litert

            write_litert(self.folder, graph, half)
        else:
            write_ncnn(self.folder, graph, half)
        return self.predictor(kind)
