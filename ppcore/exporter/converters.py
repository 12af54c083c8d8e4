"""Paddle to ONNX, and ONNX to MNN.

Both converters may abort their process, or report success and write nothing. So each runs in a process
of its own, and only its file is believed.
"""

import importlib.util
import logging
import subprocess
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import onnx

from ppcore.errors import UserError, missing_extra
from ppcore.exporter import ExportError
from ppcore.exporter.rewriting import cleaned, value_info
from ppcore.exporter.roi_align_graph import mend_roi_align
from ppcore.runtime.bundle import MNN, ONNX, PADDLE_GRAPH, PADDLE_WEIGHTS, TensorSpec

log = logging.getLogger(__name__)

# With an `optimize_tool`, it would install packages as it runs.
_PADDLE_TO_ONNX = """
import sys, paddle2onnx
paddle2onnx.export(*sys.argv[2:], opset_version=int(sys.argv[1]), optimize_tool=None)
"""
# The `mnnconvert` command wraps this call in code that installs a logger and uploads usage data.
_ONNX_TO_MNN = """
import sys, _tools
_tools.mnnconvert(["mnnconvert", "-f", "ONNX", "--modelFile", *sys.argv[1:-1], "--MNNModel", sys.argv[-1]])
"""


def require(module: str, extra: str) -> None:
    """Refuse at once if a converter is not installed, without the cost of importing it."""
    if importlib.util.find_spec(module) is None:
        raise missing_extra(module, extra)


@cache
def why_no_onnx() -> str | None:
    """Why paddle2onnx does not run on this machine, and the way out. None if it does."""
    way_out = "Export the checkpoint on Linux, with Python 3.11 or 3.12."
    if importlib.util.find_spec("paddle2onnx") is None:
        if sys.version_info >= (3, 13):
            return f"paddle2onnx, which writes ONNX, has no build for Python 3.13 or later. {way_out}"
        return str(missing_extra("paddle2onnx", "train"))
    status, last_lines = _run("import paddle2onnx")
    cause = last_lines[-1] if last_lines else f"status {status}"
    return f"paddle2onnx, which writes ONNX, does not load ({cause}). {way_out}" if status else None


def require_onnx() -> None:
    if reason := why_no_onnx():
        raise UserError(reason)


def write_onnx(
    folder: Path, inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec], opset: int
) -> None:
    """Convert the folder's Paddle files, give the graph's tensors and axes their names, and clean it."""
    _convert("paddle2onnx", _PADDLE_TO_ONNX, folder, [str(opset), PADDLE_GRAPH, PADDLE_WEIGHTS], ONNX)
    model = onnx.load(folder / ONNX)
    if (written := opset_of(model)) != opset:
        log.warning("The model needs ONNX opset %d, so it has that and not %d.", written, opset)
    graph = model.graph
    mend_roi_align(graph, written)
    graph.node.extend(
        onnx.helper.make_node("Identity", [output.name], [name], f"output_{name}")
        for output, name in zip(graph.output, outputs, strict=True)
    )
    for values, specs in ((graph.input, inputs), (graph.output, outputs)):
        del values[:]
        values.extend(value_info(name, spec) for name, spec in specs.items())
    del graph.value_info[:]
    onnx.save(cleaned(model), folder / ONNX)


def write_mnn(folder: Path, half: bool) -> None:
    """Convert the folder's ONNX file."""
    _convert("MNN's converter", _ONNX_TO_MNN, folder, [ONNX, "--fp16"] if half else [ONNX], MNN)


def opset_of(model: onnx.ModelProto) -> int:
    return next(entry.version for entry in model.opset_import if not entry.domain)


def _convert(converter: str, code: str, folder: Path, arguments: list[str], target: str) -> None:
    (folder / target).unlink(missing_ok=True)
    status, last_lines = _run(code, *arguments, target, cwd=folder)
    if status or not (folder / target).is_file() or not (folder / target).stat().st_size:
        raise ExportError("\n".join([f"{converter} could not write {target}. Its last words:", *last_lines]))


def _run(code: str, *arguments: str, cwd: Path | None = None) -> tuple[int, list[str]]:
    return run_program([sys.executable, "-c", code, *arguments], cwd)


def run_program(command: list[str], cwd: Path | None) -> tuple[int, list[str]]:
    """The exit status, and the last lines that were printed."""
    done = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    return done.returncode, done.stdout.decode(errors="replace").strip().splitlines()[-15:]
