"""Weights files: a pickle of arrays, which Paddle reads as it is, then a JSON description.

Unpickling stops at the pickle's end, so the description costs no compatibility. Keeping both in one
file means that a checkpoint is replaced in one step, and still knows its classes when copied alone.
"""

import io
import json
import pickle
import struct
import zlib
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.config.upgrading import CHECKPOINT_FORMAT, upgrade_contents, upgrade_description
from ppcore.errors import UserError
from ppcore.files import read_bytes, write_atomically
from ppcore.structures import Array
from ppcore.weights.pickles import NUMPY_STAND_INS, require_modest
from ppcore.weights.torch_files import is_torch_file, read_torch

_MARK = b"ppcore\r\n"
_FOOTER = struct.Struct("<QI8s")  # the description's length, a CRC-32 of all before the footer, the mark
_PADDLE_NAME_TABLE = "StructuredToParameterName@@"
_ALLOWED_IN_PICKLES = {"collections.OrderedDict": OrderedDict, "builtins.tuple": tuple, **NUMPY_STAND_INS}


class DamagedFileError(UserError):
    """A stored file is cut short, altered, or not of its kind."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: is damaged or is not a weights file ({cause}). Use another copy.")


@dataclass(frozen=True)
class Weights:
    """The contents of a weights file."""

    path: Path
    tensors: dict[str, Array]
    description: dict[str, Any]  # empty unless ppcore wrote the file
    from_pytorch: bool = False


def read_weights(path: Path) -> Weights:
    """Read Paddle or PyTorch weights without running anything from the file."""
    if is_torch_file(path):
        return Weights(path, read_torch(path), {}, from_pytorch=True)
    contents, description = read_stored(path)
    tensors = {name: _array(value) for name, value in contents.items() if name != _PADDLE_NAME_TABLE}
    others = [name for name, value in tensors.items() if not isinstance(value, np.ndarray)]
    if others or not tensors:
        found = f"{others[0]} is not an array" if others else "it is empty"
        raise UserError(f"{path}: does not hold a model's weights ({found}). Give the .pdparams file.")
    return Weights(path, tensors, description)


def write_stored(path: Path, contents: Mapping[str, Any], description: Mapping[str, Any]) -> None:
    """Write arrays and plain values, whole or not at all."""
    stream = io.BytesIO()
    _PortablePickler(stream, protocol=4).dump(dict(contents))
    body = stream.getbuffer()
    text = json.dumps({"format_version": CHECKPOINT_FORMAT, **description}).encode()
    with write_atomically(path) as file:
        file.write(body)
        file.write(text + _FOOTER.pack(len(text), zlib.crc32(text, zlib.crc32(body)), _MARK))


def read_stored(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The contents and description of a file from `write_stored`, or the contents of `paddle.save`'s."""
    raw = read_bytes(path)
    end, description = len(raw), {}
    if raw.endswith(_MARK) and len(raw) > _FOOTER.size:
        length, checksum, _ = _FOOTER.unpack(raw[-_FOOTER.size :])
        if zlib.crc32(memoryview(raw)[: -_FOOTER.size]) != checksum or length > len(raw):
            raise DamagedFileError(path, "its checksum is wrong")
        end = len(raw) - _FOOTER.size - length
        try:
            description = json.loads(raw[end : -_FOOTER.size])
        except (ValueError, RecursionError):
            raise DamagedFileError(path, "its description is unreadable") from None
        if description["format_version"] > CHECKPOINT_FORMAT:
            raise UserError(f"{path}: was written by a newer ppcore. Upgrade ppcore to read it.")
    stream = io.BytesIO(raw)
    try:
        require_modest(stream)
        contents = _ArrayUnpickler(stream, path).load()
    except UserError:
        raise
    except Exception as error:  # a broken pickle can raise nearly anything
        raise DamagedFileError(path, str(error) or type(error).__name__) from None
    if stream.tell() != end or not isinstance(contents, dict):
        raise DamagedFileError(path, "it does not end where it should")
    if not description:
        return contents, description
    return upgrade_contents(contents, description), upgrade_description(description)


def read_description(path: Path) -> dict[str, Any]:
    """The description alone, quickly and unverified; empty if the file shows none that this version knows."""
    try:
        with path.open("rb") as file:
            file.seek(-_FOOTER.size, io.SEEK_END)
            length, _, mark = _FOOTER.unpack(file.read())
            file.seek(-_FOOTER.size - length, io.SEEK_END)
            description = json.loads(file.read(length)) if mark == _MARK else {}
        return upgrade_description(description) if description["format_version"] <= CHECKPOINT_FORMAT else {}
    except (OSError, ValueError, OverflowError, KeyError, TypeError, RecursionError):
        return {}


class _PortablePickler(pickle.Pickler):
    """Writes arrays without naming `numpy._core`, which PaddleDetection's NumPy 1 lacks."""

    def reducer_override(self, value: Any) -> Any:
        return (np.ndarray, ((0,),), value.__reduce__()[2]) if type(value) is np.ndarray else NotImplemented


class _ArrayUnpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, path: Path) -> None:
        super().__init__(stream, encoding="latin1")
        self.path = path

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.").replace("__builtin__", "builtins")
        if f"{module}.{name}" not in _ALLOWED_IN_PICKLES:
            raise UserError(
                f"{self.path}: was refused, because it holds {module}.{name}, which is not an array or a "
                "plain value. Nothing in it was run. Save only the state dict, where you trust the file."
            )
        return _ALLOWED_IN_PICKLES[f"{module}.{name}"]


def _array(value: Any) -> Any:
    """Paddle stores a tensor as (name, array) when it is nested in something else."""
    return value[1] if isinstance(value, tuple) and len(value) == 2 else value
