"""A bundle: a folder of network files, and the `infer_cfg.yml` that says how to use them."""

import importlib.util
import itertools
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from ppcore.config import Config
from ppcore.config.node import Node, Origin
from ppcore.config.overrides import Overrides
from ppcore.config.parse import parse_yaml
from ppcore.config.planner import Planner
from ppcore.config.plugins import load_plugins
from ppcore.config.reflect import arguments_of
from ppcore.config.registry import register_packages, registered
from ppcore.config.upgrading import upgrade_bundle
from ppcore.errors import UserError, missing_extra, raise_together
from ppcore.files import nearby, read_bytes, write_atomically

FORMAT_VERSION = 1
DESCRIPTION = "infer_cfg.yml"
STAGES = "stages"  # a pipeline's description lists these, each a bundle in a folder of its own
DEFAULT_FOLDER = Path("output_inference")

ONNX = "model.onnx"
PADDLE_GRAPH, PADDLE_WEIGHTS = "model.json", "model.pdiparams"
MNN = "model.mnn"
ONNX_WITH_NMS = "model_with_nms.onnx"
NCNN_GRAPH, NCNN_WEIGHTS = "model.ncnn.param", "model.ncnn.bin"
LITERT = "model.tflite"
TRITON, WEB, NPU = "triton", "web", "npu"  # folders

FORMAT_FILES = {"mnn": MNN, "ncnn": NCNN_GRAPH, "litert": LITERT, "triton": TRITON, "web": WEB, "npu": NPU}
"""For each format that is made from the ONNX file, the file or folder that shows that a bundle has it."""

_TEXT_FILE = "text_file"
_LONGEST_INLINE_TEXT = 2000


class TensorSpec(TypedDict):
    """One input or output of a network. An axis that may have any length has a name in its place."""

    dtype: str
    shape: Sequence[int | str]


@dataclass(frozen=True)
class Description:
    """The contents of `infer_cfg.yml`."""

    __inject__ = ("processor",)

    name: str
    processor: Any  # the task's `Processor`
    inputs: Mapping[str, TensorSpec]  # by batch key, in the network's order
    outputs: Mapping[str, TensorSpec]
    takes: Mapping[str, Any]  # what a request holds: see `runtime.inputs`
    task: Mapping[str, Any]
    facts: Mapping[str, Any]
    batch_size: int = 1
    eval_batch_size: int = 1
    datasets: Mapping[str, Any] = field(default_factory=dict)
    static_size: Sequence[int] | None = None  # the (height, width) of the formats that take one size only
    files: Sequence[str] = ()
    checks: Mapping[str, str] = field(default_factory=dict)  # what the export measured, by format
    written_by: str = ""
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if min(self.batch_size, self.eval_batch_size) < 1:
            raise ValueError("batch_size and eval_batch_size must be at least 1.")

    @property
    def is_static(self) -> bool:
        """Whether the network takes one input at a time, and of one size."""
        return all(isinstance(axis, int) for spec in self.inputs.values() for axis in spec["shape"])

    def made_static(self) -> "Description":
        """As a format with the `static_size` is run."""
        if self.is_static or self.static_size is None:
            return self
        height, width = self.static_size
        inputs: dict[str, TensorSpec] = {
            name: {**spec, "shape": [1, 3, height, width] if name == "image" else [1, *spec["shape"][1:]]}
            for name, spec in self.inputs.items()
        }
        processor = self.processor.with_static_size((height, width))
        return replace(self, processor=processor, inputs=inputs, batch_size=1, eval_batch_size=1)

    def write(self, folder: Path) -> None:
        values = {key: as_plain(getattr(self, key)) for key in ("format_version", *arguments_of(Description))}
        # A bundle is passed on, so it holds no full path. The task's files are for training only.
        values["task"] = {key: value for key, value in values["task"].items() if not _has_full_path(value)}
        sets = {key: _with_nearby_paths(source) for key, source in values["datasets"].items()}
        values["datasets"] = {key: source for key, source in sets.items() if not _has_full_path(source)}
        write_description(folder, _long_texts_to_files(values, folder, DESCRIPTION))


def write_description(folder: Path, values: Mapping[str, Any]) -> None:
    """Write plain values as a bundle's `infer_cfg.yml`."""
    text = Config(Node.of(values, Origin(DESCRIPTION)), folder.name).to_yaml()
    for space in "\u202f\u3000":  # the config reader takes them for typing slips unless they are escaped
        text = text.replace(space, f"\\u{ord(space):04x}")
    with write_atomically(folder / DESCRIPTION) as file:
        file.write(text.encode())


@dataclass(frozen=True)
class Bundle:
    """An exported model on the disk."""

    folder: Path
    description: Description

    @classmethod
    def open(cls, path: str | Path, overrides: Overrides | None = None) -> "Bundle":
        """Read and check a bundle. `overrides` change its description, as for a config."""
        folder = bundle_folder(path)
        register_packages("ppcore.ops", "ppcore.processors")
        load_plugins()
        config = read_description(folder)
        if STAGES in config:
            raise UserError(
                f"{folder}: is a pipeline, and this takes one model. Name the folder of one of its stages."
            )
        config = Config(_long_texts_from_files(config.root, folder), config.name)
        config = config.with_overrides(overrides)
        planner = Planner(Config(Node.of({}, config.root.origin), config.name))
        plan = planner.plan_class(Description, config.root.entries)
        raise_together(planner.faults)
        return cls(folder, plan.build())

    def file(self, name: str) -> Path:
        """The path of one of the network files, which must be there."""
        path = self.folder / name
        for kind, file in FORMAT_FILES.items():
            if name == file and name not in self.description.files:
                raise UserError(
                    f"{path}: is missing. Add it: ppcore export --weights {self.folder} --format {kind}"
                )
        if name == PADDLE_GRAPH and name not in self.description.files:
            raise UserError(
                f"{self.folder}: has no Paddle files, as INT8 bundles do not. Use onnxruntime or openvino."
            )
        if name == ONNX and name not in self.description.files and PADDLE_GRAPH in self.description.files:
            raise UserError(
                f"{self.folder}: was exported where paddle2onnx does not run, so it has no {ONNX}. "
                "Pass --backend paddle, or export the checkpoint on Linux, with Python 3.11 or 3.12."
            )
        if not path.is_file() or not path.stat().st_size:
            raise UserError(f"{path}: is missing or empty. Copy the whole bundle again, or export it again.")
        return path


def is_bundle(path: str | Path | None) -> bool:
    """Whether a path is meant as a bundle, be it a sound one or not."""
    return path is not None and os.path.isfile(bundle_folder(path) / DESCRIPTION)  # noqa: PTH113


def require_paddle_for(path: str | Path) -> None:
    """In a bare install, a mistyped bundle must not pass for a missing Paddle."""
    if importlib.util.find_spec("paddle") is None:
        raise UserError(
            f"{path}: is not a bundle (a folder with an {DESCRIPTION}). Check the path. If it is a "
            f"checkpoint or a config: {missing_extra('PaddlePaddle', 'cpu')}"
        )


def bundle_folder(path: str | Path) -> Path:
    """People name a bundle by its folder, or by a file in it."""
    path = Path(path).expanduser()
    files = (DESCRIPTION, ONNX, PADDLE_GRAPH, PADDLE_WEIGHTS, MNN, NCNN_GRAPH, NCNN_WEIGHTS, LITERT)
    return path.parent if path.name in files else path


def is_made_from_onnx(name: str) -> bool:
    """Whether one of a bundle's files no longer holds once the ONNX file changes."""
    return Path(name).parts[0] in (*FORMAT_FILES.values(), NCNN_WEIGHTS, ONNX_WITH_NMS)


def served_name(name: str) -> str:
    """A bundle's name as it can stand in a URL."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "_", name).strip("._") or "model"


def listed_files(folder: Path) -> list[str]:
    """The files that ppcore wrote into a bundle. It needs none of the bundle's plugins."""
    return [DESCRIPTION, *read_description(folder).get("files", ())]


def read_description(folder: Path) -> Config:
    """A bundle's `infer_cfg.yml`, unchecked."""
    path = folder / DESCRIPTION
    if not path.is_file():
        fault = (
            f"is not a bundle: it holds no {DESCRIPTION}" if folder.exists() else "there is no such folder"
        )
        raise UserError(f"{folder}: {fault}. Make a bundle with: ppcore export --weights CHECKPOINT")
    config = Config(upgrade_bundle(parse_yaml(path)), folder.name)
    version = config.get("format_version")
    if not isinstance(version, int):
        raise UserError(
            f"{path}: has no format_version, so ppcore did not write it. Export the model's checkpoint "
            "with: ppcore export -c CONFIG --weights CHECKPOINT"
        )
    if version > FORMAT_VERSION:
        raise UserError(f"{path}: was written by a newer ppcore. Upgrade ppcore to read it.")
    return config


def _has_full_path(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_full_path, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and Path(value).is_absolute() and len(Path(value).parts) > 1


def _with_nearby_paths(source: dict[str, Any]) -> dict[str, Any]:
    def short(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(short, value))
        return (isinstance(value, str) and _has_full_path(value) and nearby(value)) or value

    if base := source.get("dataset_dir"):  # its other paths start there, not at the working folder
        return source | {"dataset_dir": short(base)}
    return {key: short(value) for key, value in source.items()}


def _long_texts_to_files(value: Any, folder: Path, key: str) -> Any:
    """Replace each long text, such as a vocabulary, by `{text_file: NAME}`. Equal ones share a file."""
    if isinstance(value, dict):
        return {name: _long_texts_to_files(item, folder, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_long_texts_to_files(item, folder, key) for item in value]
    if not isinstance(value, str) or len(value) <= _LONGEST_INLINE_TEXT:
        return value
    contents = value.encode()
    paths = (folder / f"{served_name(key)}{number or ''}.txt" for number in itertools.count())
    path = next(path for path in paths if not path.exists() or path.read_bytes() == contents)
    path.write_bytes(contents)
    return {_TEXT_FILE: path.name}


def _long_texts_from_files(node: Node, folder: Path) -> Node:
    if list(node.entries) == [_TEXT_FILE]:
        path = folder / Path(str(node.entries[_TEXT_FILE].value)).name
        try:
            return Node(read_bytes(path).decode(), node.origin)
        except UnicodeDecodeError:
            raise UserError(f"{path}: is damaged (it is not UTF-8). Copy the bundle again.") from None
    if node.is_list:
        return node.with_items([_long_texts_from_files(item, folder) for item in node.value])
    entries = {key: _long_texts_from_files(child, folder) for key, child in node.entries.items()}
    return node.with_entries(entries) if entries else node


def as_plain(value: Any) -> Any:
    """Plain data from which the Planner builds `value` again. An object becomes `{name, **arguments}`."""
    if value is None or isinstance(value, bool | int | float | str):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, Mapping):
        return {key: as_plain(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [as_plain(item) for item in value]
    cls: type = type(value)
    name, arguments = cls.__name__, arguments_of(cls)
    if registered.get(name) is not cls or not all(hasattr(value, key) for key in arguments):
        raise UserError(
            f"{name} cannot be stored in a bundle. Make it a dataclass, marked with @ppcore.register."
        )
    return {"name": name, **{key: as_plain(getattr(value, key)) for key in arguments}}
