"""The Open Inference Protocol's tensors, in JSON and in its binary extension."""

import json
import math
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppcore.errors import UserError
from ppcore.structures import Array

DTYPES = {
    "BOOL": np.dtype(bool),
    "BYTES": np.dtype(object),
    **{
        f"{sign}INT{bits}": np.dtype(f"{sign}int{bits}".lower())
        for sign in ("", "U")
        for bits in (8, 16, 32, 64)
    },
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
}
COUNTS = "counts"
_LENGTH = struct.Struct("<I")  # before each element of a BYTES tensor


def datatype_of(array: Array) -> str:
    return next((name for name, dtype in DTYPES.items() if dtype == array.dtype), "BYTES")


def read_tensor(name: str, datatype: str, shape: Sequence[int], data: bytes | list[Any]) -> Array:
    """An input from its binary or JSON data."""
    if datatype not in DTYPES:
        raise UserError(f"The input {name} has the datatype {datatype}. Use one of {', '.join(DTYPES)}.")
    try:
        if isinstance(data, bytes) and datatype != "BYTES":
            return np.frombuffer(data, DTYPES[datatype]).reshape(shape)
        values = _elements(data, math.prod(shape)) if isinstance(data, bytes) else data
        with np.errstate(over="raise"):
            return np.array(values, DTYPES[datatype]).reshape(shape)
    except (ValueError, TypeError, ArithmeticError, struct.error) as error:
        raise UserError(
            f"The data of the input {name} is not {datatype} of {list(shape)}: {error}."
        ) from None


def _elements(data: bytes, count: int) -> list[bytes]:
    elements: list[bytes] = []
    end = 0
    while end < len(data) and len(elements) < count:
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(data, end)[0]
        elements.append(data[start:end])
    if end != len(data):
        raise ValueError("its elements' lengths do not add up to its size")
    return elements


def tensor_bytes(array: Array) -> bytes:
    """An output's binary data."""
    if datatype_of(array) != "BYTES":
        return array.tobytes()
    elements = [str(value).encode() for value in array.ravel()]
    return b"".join(_LENGTH.pack(len(element)) + element for element in elements)


def stack_records(records: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """A tensor for each key, with a row for each input.

    Arrays are padded to the longest with zeros or empty text, and `counts` gives each input's own length.
    """
    tensors: dict[str, Array] = {}
    for name in records[0]:
        arrays = [_as_tensor(record[name]) for record in records]
        if arrays[0].ndim:
            lengths = np.array([len(array) for array in arrays], np.int64)
            tensors.setdefault(COUNTS, lengths)
            arrays = [_padded(array, lengths.max()) for array in arrays]
        tensors[name] = np.stack(arrays)
    return tensors


def _as_tensor(array: Array) -> Array:
    """Values that no datatype holds, such as masks, travel as JSON text."""
    if array.dtype != object:
        return array
    texts = [value if isinstance(value, str) else json.dumps(value, default=str) for value in array.ravel()]
    return np.array(texts, str).reshape(array.shape)


def _padded(array: Array, length: int) -> Array:
    return np.concatenate([array, np.zeros((length - len(array), *array.shape[1:]), array.dtype)])
