"""Unpickling arrays in no more memory than their file accounts for."""

import pickletools
from typing import Any, BinaryIO

import numpy as np

from ppcore.structures import Array


def require_modest(stream: BinaryIO) -> None:
    """Look through the next pickle, and go back. Python would allocate a table up to any index in it."""
    start = stream.tell()
    for count, (opcode, index, _) in enumerate(pickletools.genops(stream)):
        if opcode.name.endswith("PUT") and index is not None and index > count:
            raise ValueError(f"it numbers its object {count} as {index}")
    stream.seek(start)


def _empty_array(shape: Any, *others: Any) -> Array:
    """The values follow as the array's state, and NumPy holds their length against the shape given there."""
    if shape != (0,):
        raise ValueError(f"it declares an array of {shape} without its values")
    return np.empty(0)


def _dtype(name: Any, *flags: Any) -> np.dtype[Any]:
    if (dtype := np.dtype(name)).kind not in "biufcSU":
        raise ValueError(f"it holds an array of {dtype.name}, not of numbers")
    return np.dtype(name, *flags)


def _latin1(text: str | bytes, encoding: str = "latin1") -> bytes:
    if encoding != "latin1":
        raise ValueError(f"it holds bytes as {encoding}")
    return text.encode("latin1") if isinstance(text, str) else text


NUMPY_STAND_INS: dict[str, Any] = {
    "_codecs.encode": _latin1,
    "builtins.bytes": lambda: b"",  # how protocol 2 writes an empty array's values
    "numpy.dtype": _dtype,
    "numpy.ndarray": _empty_array,
    "numpy._core.multiarray._reconstruct": lambda kind, shape, dtype: _empty_array(shape),
    "numpy._core.multiarray.scalar": lambda dtype, data: np.frombuffer(_latin1(data), dtype)[0],
    "numpy._core.numeric._frombuffer": np._core.numeric._frombuffer,  # type: ignore[attr-defined]
}
