"""From PaddleOCR's published ONNX files to a bundle that finds lines of text and reads them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ppcore.compat.paddleocr_inference import InferenceSettings
from ppcore.data.ocr.dictionary import read_dictionary
from ppcore.errors import UserError, missing_extra
from ppcore.exporter.pipeline import describe_pipeline
from ppcore.exporter.staging import files_in, staged
from ppcore.files import read_bytes
from ppcore.runtime.backends import Runtime, onnx_session
from ppcore.runtime.bundle import DESCRIPTION, ONNX, Description, TensorSpec
from ppcore.structures import Array
from ppcore.weights.fetch import HUB_PREFIX, AbsentError, fetch

if TYPE_CHECKING:
    from onnx import ModelProto

LINE, TEXT = "line", "text"
_SETTINGS = "inference.yml"
_LEAST_READING = 0.5  # below this score, what was found is seldom text
_DICTIONARY_NAME = re.compile("dict|keys|char", re.IGNORECASE)


def names_onnx(source: str | Path) -> bool:
    """Whether it is an ONNX file, a folder of them, or a hub's repository that says so in its name."""
    if "://" in str(source):
        return bool(re.search(r"[._-]onnx([/@?]|$)", str(source), re.IGNORECASE))
    return Path(source).suffix.lower() == ".onnx" or bool(_onnx_files_in(Path(source).expanduser()))


def import_ocr(sources: Sequence[str | Path], target: Path, dictionary: Path | None) -> list[str]:
    """Write the bundle, and return what there is to say of it. One network alone gives a plain bundle."""
    networks, notes = _by_stage([network for source in sources for network in _networks_at(str(source))])
    if dictionary and TEXT not in networks:
        raise UserError("--dictionary is for a recogniser, and none is named. Leave it out.")
    name, is_whole = target.resolve().name, len(networks) > 1
    with staged(target) as folder:
        for stage, network in networks.items():
            description, note = _detector(network) if stage == LINE else _recogniser(network, dictionary)
            own = replace(description, name=stage if is_whole else name)
            network.write(folder / stage if is_whole else folder, own)
            notes.append(f"{network.path}: {note}")
        if is_whole:
            reading = {"crops_of": LINE, "threshold": _LEAST_READING, "required": True}
            stages: Any = [{"name": LINE, "weights": LINE}, {"name": TEXT, "weights": TEXT, **reading}]
            describe_pipeline(folder, name, stages, "the networks are PaddleOCR's, unchanged")
    return notes


@dataclass(frozen=True)
class _Network:
    """An ONNX file that takes one image."""

    path: Path
    model: "ModelProto"
    settings: InferenceSettings
    sides: Sequence[int | None]  # the input's height and width, where the graph fixes them
    example: Array  # its first output, for a blank image

    @classmethod
    def open(cls, path: Path, settings: Path | None) -> "_Network":
        try:
            import onnx
        except ModuleNotFoundError:
            raise missing_extra("onnx", "mobile") from None
        contents = read_bytes(path)
        try:
            model, session = onnx.load_from_string(contents), onnx_session(contents, Runtime(threads=1))
        except Exception:  # neither library's errors share a base class
            raise UserError(f"{path}: is not a whole ONNX file. Download it again.") from None
        try:
            (given,) = session.get_inputs()
            height, width = (side if isinstance(side, int) and side > 0 else None for side in given.shape[2:])
            is_recogniser = len(session.get_outputs()[0].shape) != 4
            blank = np.zeros((1, 3, height or (48 if is_recogniser else 64), width or 320), np.float32)
            (example,) = session.run(None, {given.name: blank})
        except Exception:
            raise _foreign(path) from None
        stated = InferenceSettings.read(settings) if settings else InferenceSettings()
        return cls(path, model, stated, (height, width), example)

    @property
    def stage(self) -> str | None:
        """By what it gives. PaddleOCR's classifiers of a text's direction have none."""
        values = self.example
        if values.ndim not in (2, 3, 4) or values.min() < -1e-3 or values.max() > 1 + 1e-3:
            raise _foreign(self.path)
        if values.ndim == 4 and values.shape[1] == 1:
            return LINE
        if not np.allclose(values.sum(axis=-1), 1, atol=1e-2):
            raise _foreign(self.path)
        return TEXT if values.ndim == 3 else None

    def write(self, folder: Path, description: Description) -> None:
        """With ppcore's names for its input, its output and their axes."""
        from onnx import TensorProto, helper

        graph = self.model.graph
        (image, takes), (result, gives) = *description.inputs.items(), *description.outputs.items()
        weights = {tensor.name for tensor in graph.initializer}
        given = next(each for each in graph.input if each.name not in weights)
        names = {given.name: image, graph.output[0].name: result}
        for tensors in (each for node in graph.node for each in (node.input, node.output)):
            tensors[:] = [names.get(name, name) for name in tensors]
        given.CopyFrom(helper.make_tensor_value_info(image, TensorProto.FLOAT, takes["shape"]))
        graph.output[0].CopyFrom(helper.make_tensor_value_info(result, TensorProto.FLOAT, gives["shape"]))
        del graph.value_info[:]  # they have the old names
        folder.mkdir(exist_ok=True)
        (folder / ONNX).write_bytes(self.model.SerializeToString())
        description.write(folder)
        replace(description, files=[name for name in files_in(folder) if name != DESCRIPTION]).write(folder)


def _foreign(path: Path) -> UserError:
    return UserError(
        f"{path}: is neither a text detector nor a recogniser of PaddleOCR's. Name one of those."
    )


def _networks_at(source: str) -> Iterator[_Network]:
    if source.startswith(HUB_PREFIX):
        file = source if source.lower().endswith(".onnx") else f"{source.rstrip('/')}/inference.onnx"
        path, settings = fetch(file), None
        with suppress(AbsentError):
            settings = fetch(f"{file.rpartition('/')[0]}/{_SETTINGS}")
        yield _Network.open(path, settings)
    elif "://" in source:
        yield _Network.open(fetch(source), None)
    else:
        path = Path(source).expanduser()
        if not (files := _onnx_files_in(path) if path.is_dir() else [path]):
            raise UserError(f"{path}: holds no ONNX file. Download the model's ONNX form.")
        yield from (_Network.open(file, _settings_beside(file)) for file in files)


def _onnx_files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.onnx")) or sorted(folder.glob("*/*.onnx"))


def _settings_beside(file: Path) -> Path | None:
    """Its namesake, or the folder's own if that holds no other network."""
    is_alone = len(_onnx_files_in(file.parent)) == 1
    return next(
        filter(Path.is_file, [file.with_suffix(".yml"), *[file.with_name(_SETTINGS)] * is_alone]), None
    )


def _by_stage(networks: Sequence[_Network]) -> tuple[dict[str, _Network], list[str]]:
    chosen: dict[str, _Network] = {}
    notes = []
    for network in networks:
        if not (stage := network.stage):
            notes.append(f"{network.path}: is a classifier, such as of a line's direction, and is not used.")
        elif (other := chosen.setdefault(stage, network)) is not network:
            job = "find lines" if stage == LINE else "read lines"
            raise UserError(
                f"{other.path} and {network.path} both {job}. Name one detector and one recogniser."
            )
    if not chosen:
        raise _foreign(networks[0].path)
    return dict(sorted(chosen.items())), notes


def _detector(network: _Network) -> tuple[Description, str]:
    if any(network.sides):
        raise UserError(
            f"{network.path}: takes one size only. Use a detector whose height and width are free."
        )
    processor = network.settings.detector()
    description = _described(
        processor,
        ["batch", 3, "height", "width"],
        {"maps": ["batch", 1, "height", "width"]},
        {"name": "DetectionTask", "shape": "rotated"},
        {"class_names": list(processor.class_names), "threshold": processor.threshold},
    )
    settings = f"the settings of {network.settings.path}" if network.settings.path else "the usual settings"
    return description, f"finds lines, with {settings}."


def _recogniser(network: _Network, dictionary: Path | None) -> tuple[Description, str]:
    classes = network.example.shape[-1]
    place, listed = _dictionary_of(network, dictionary, classes)
    listed = [*listed, " "][: classes - 1]  # class 0 is the blank, and a last one is the space
    characters = "".join(listed) if all(len(each) == 1 for each in listed) else listed  # far quicker to load
    height, width = network.sides
    description = _described(
        network.settings.recogniser(characters, height, width),
        ["batch", 3, height or "height", width or "width"],
        {"probabilities": ["batch", "steps", classes]},
        {"name": "LineRecognitionTask"},
        {"class_names": characters},
    )
    return description, f"reads lines, with the {len(characters)} characters of {place}."


def _dictionary_of(network: _Network, named: Path | None, classes: int) -> tuple[object, list[str]]:
    """Where it is from, and its characters. One of another length would give nonsense, so it is refused."""
    inside = next((each.value for each in network.model.metadata_props if each.key == "character"), "")
    offered: dict[object, list[str]] = {}
    if named:
        offered[named] = read_dictionary(named)
    elif inside:
        offered["its own dictionary"] = inside.replace("\r\n", "\n").removesuffix("\n").split("\n")
    elif network.settings.characters:
        offered[network.settings.path] = network.settings.characters
    else:
        for file in sorted(network.path.parent.glob("*.txt")):
            if _DICTIONARY_NAME.search(file.stem):
                with suppress(UserError):
                    offered[file] = read_dictionary(file)
    fitting = {tuple(listed): place for place, listed in offered.items() if classes - len(listed) in (1, 2)}
    if len(fitting) == 1:
        ((characters, place),) = fitting.items()
        return place, list(characters)
    sizes = "".join(f" There are {len(listed)} in {place}." for place, listed in offered.items())
    raise UserError(
        f"{network.path}: needs its dictionary of {classes - 2} characters.{sizes} "
        "Name the right file as --dictionary."
    )


def _described(
    processor: Any,
    image: Sequence[int | str],
    outputs: dict[str, Any],
    task: dict[str, str],
    facts: dict[str, Any],
) -> Description:
    return Description(
        name="",
        processor=processor,
        inputs={"image": TensorSpec(dtype="float32", shape=image)},
        outputs={name: TensorSpec(dtype="float32", shape=shape) for name, shape in outputs.items()},
        takes={"kind": "image"},
        task=task,
        facts=facts,
        written_by=f"ppcore {version('ppcore')}",
    )
