"""The kinds of input that a model takes, and how each arrives from outside the process.

Tasks share them: a detector and a text recogniser both take images. Nothing here opens a path or a URL.
"""

import base64
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ppcore.encoding import decode_text
from ppcore.errors import UserError
from ppcore.media.bit_depth import Stretch
from ppcore.media.image import MAX_PIXELS, TooManyPixels, encode_image, read_image
from ppcore.structures import Array


class InputKind(ABC):
    """An item is one input as a request holds it: a file's bytes, a JSON value or an array."""

    json_example: Any

    @abstractmethod
    def source(self, item: Any, name: str, max_pixels: int = MAX_PIXELS) -> Any:
        """An item as `predict` takes it. Messages call it `name`."""

    @abstractmethod
    def tensors(self) -> dict[str, str]:
        """The Open Inference Protocol's inputs, each with its datatype and one element for each item."""

    @abstractmethod
    def items(self, tensors: Mapping[str, Array]) -> list[Any]:
        """The items in those inputs."""

    @abstractmethod
    def made_up(self, rng: np.random.Generator) -> Any:
        """A random source, for checks and warming up."""


@dataclass(frozen=True)
class ImageInput(InputKind):
    stretch: Stretch = None  # the model's own, for files of more than 8 bits

    @property
    def json_example(self) -> str:
        """A small grey file, in base64."""
        return base64.b64encode(encode_image(np.full((32, 32, 3), 128, np.uint8), ".png")).decode()

    def source(self, item: Any, name: str, max_pixels: int = MAX_PIXELS) -> Array:
        if isinstance(item, np.ndarray):
            if item.size > 3 * max_pixels:
                raise TooManyPixels(
                    f"{name}: has more than {max_pixels:,} pixels, the limit. Send it smaller."
                )
            return item
        raw = item if isinstance(item, bytes) else _from_base64(item, name)
        return read_image(raw, name=name, max_pixels=max_pixels, stretch=self.stretch)

    def tensors(self) -> dict[str, str]:
        return {"image": "BYTES"}

    def items(self, tensors: Mapping[str, Array]) -> list[Any]:
        images = tensors["image"]
        if images.dtype == object:
            return images.ravel().tolist()
        if images.dtype != np.uint8 or images.shape[3:] != (3,) or not images.size:
            raise UserError(
                "The input image takes image files as BYTES, or RGB pixels as UINT8 of "
                f"[count, height, width, 3], not {images.dtype} of {list(images.shape)}."
            )
        return list(images)

    def made_up(self, rng: np.random.Generator) -> Array:
        size = rng.integers(300, 500, 2).tolist()
        scales = [rng.integers(0, 86, (cells, cells, 3), np.uint8) for cells in (4, 16, 128)]
        return np.add.reduce([cv2.resize(noise, size) for noise in scales], dtype=np.uint8)


@dataclass(frozen=True)
class RowInput(InputKind):
    example: Mapping[str, Any]

    @property
    def json_example(self) -> Any:
        return self.example

    def source(self, item: Any, name: str, max_pixels: int = MAX_PIXELS) -> Mapping[str, Any]:
        if not isinstance(item, Mapping):
            raise UserError(f'{name}: is not a row. Send JSON such as {{"inputs": [{{"column": 1.5}}]}}.')
        for column, value in item.items():
            if isinstance(value, int | float) and abs(value) > sys.float_info.max:
                raise UserError(f"{name}: the column {column} is infinite. Send null for a missing value.")
        return item

    def tensors(self) -> dict[str, str]:
        return {name: "BYTES" if isinstance(value, str) else "FP64" for name, value in self.example.items()}

    def items(self, tensors: Mapping[str, Array]) -> list[Any]:
        if len({tensor.size for tensor in tensors.values()}) > 1:
            sizes = ", ".join(f"{name} has {tensor.size}" for name, tensor in tensors.items())
            raise UserError(f"Each column needs one value for each row, but {sizes}.")
        columns = [map(_as_text, tensor.ravel().tolist()) for tensor in tensors.values()]
        return [dict(zip(tensors, row, strict=True)) for row in zip(*columns, strict=True)]

    def made_up(self, rng: np.random.Generator) -> dict[str, Any]:
        return {
            name: value if isinstance(value, str) else (value or 1) * rng.uniform(0.5, 1.5)
            for name, value in self.example.items()
        }


@dataclass(frozen=True)
class TextInput(InputKind):
    example: str

    @property
    def json_example(self) -> Any:
        return self.example

    def source(self, item: Any, name: str, max_pixels: int = MAX_PIXELS) -> str | Mapping[str, str]:
        if isinstance(item, bytes):
            return decode_text(item, name)[0]
        parts = item if isinstance(item, Mapping) else {"text": item}
        is_text = all(
            isinstance(part, str) and not re.search("[\ud800-\udfff]", part) for part in parts.values()
        )
        if not is_text or parts.keys() - {"text_pair"} != {"text"}:
            raise UserError(f'{name}: is not text. Send a string, or {{"text": ..., "text_pair": ...}}.')
        return item

    def tensors(self) -> dict[str, str]:
        return {"text": "BYTES"}

    def items(self, tensors: Mapping[str, Array]) -> list[Any]:
        texts = tensors["text"]
        if texts.shape[1:] == (2,):
            return [
                {"text": _as_text(first), "text_pair": _as_text(second)} for first, second in texts.tolist()
            ]
        return texts.ravel().tolist()

    def made_up(self, rng: np.random.Generator) -> str:
        # The example stays whole, as a masked model needs its [MASK].
        return " ".join([self.example, *rng.choice(["one", "more", "word", "today"], rng.integers(0, 12))])


KINDS: dict[str, type[InputKind]] = {"image": ImageInput, "row": RowInput, "text": TextInput}


def describe_input(example: Any) -> dict[str, Any]:
    """What a bundle stores under `takes`, given something that the model's `predict` accepts."""
    if isinstance(example, np.ndarray):
        return {"kind": "image"}
    if isinstance(example, str):
        return {"kind": "text", "example": example}
    if isinstance(example, Mapping):
        return {"kind": "row", "example": dict(example)}
    raise UserError(
        f"A model that takes {type(example).__name__} cannot be exported: only images, text and rows can."
    )


def input_kind(takes: Mapping[str, Any]) -> InputKind:
    """The inverse of `describe_input`."""
    settings = dict(takes)
    kind = settings.pop("kind", None)
    if kind not in KINDS:
        raise UserError(f"The bundle takes {kind}, which this ppcore cannot serve. Upgrade ppcore.")
    return KINDS[kind](**settings)


def _from_base64(item: Any, name: str) -> bytes:
    fault = UserError(f"{name}: is not base64. Send the image file itself; paths and URLs are never opened.")
    if not isinstance(item, str):
        raise fault
    encoded = item.partition(",")[2] if item.startswith("data:") else item
    try:
        return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise fault from None


def _as_text(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value
