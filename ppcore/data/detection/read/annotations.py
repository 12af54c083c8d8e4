"""What annotation files claim, in one shape for all formats, before any image is opened."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ppcore.data.detection.shape import Shape

UNNAMED_CLASS = "object"
"""The class of objects in a format that can do without classes."""

_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_FLAGS = dict.fromkeys(("1", "1.0", "true", "yes"), True) | dict.fromkeys(
    ("", "0", "0.0", "false", "no"), False
)


class Box(NamedTuple):
    """One object, with its corners as they are written."""

    name: str
    x1: float
    y1: float
    x2: float
    y2: float
    where: str = ""  # what follows the file's name in a message, such as ":12"
    difficult: bool = False
    crowd: bool = False
    area: float | None = None
    shape: Shape | None = None
    attributes: Mapping[str, str] | None = None

    @classmethod
    def around(cls, name: str, shape: Shape, where: str) -> "Box":
        """The object of a shape that has rings."""
        x1, y1, x2, y2 = bounds([value for ring in shape.rings for value in ring.reshape(-1).tolist()])
        return cls(name, x1, y1, x2, y2, where, shape=shape)


@dataclass(slots=True)
class Entry:
    """One image's annotation."""

    origin: Path  # the file that holds the boxes
    boxes: list[Box] = field(default_factory=list)
    stated_name: str = ""
    stated_size: tuple[int, int] | None = None  # width, height
    is_relative: bool = False  # the corners are fractions of the image's sides
    is_picture: bool = False  # the labels are a mask, which fits only an image of its own size
    image: Path | None = None  # where the image is, or else the path that was tried
    image_id: int | str | None = None
    listed_at: str = ""  # the list file and line that named it
    is_missing: bool = False  # `origin` should exist and does not
    is_unlabelled: bool = False  # there is no label file, which is taken to mean no objects


@dataclass
class RawAnnotations:
    """A whole data set as its files describe it."""

    format: str
    splits: dict[str, list[Entry]]
    class_names: list[str] | None = None  # None leaves it to the labels
    class_list: Path | None = None
    category_ids: dict[str, dict[str, int]] = field(default_factory=dict)  # by split, then by name

    def reread_names_as_chinese(self) -> None:
        """For a set saved as GBK. A file whose only Chinese is 猫 is also valid UTF-8, in which it says è."""

        def mended(name: str) -> str:
            is_suspect = all("\xa1" <= c <= "\u05ff" and c.encode()[1] > 0xA0 for c in name)
            return name.encode().decode("gb18030") if is_suspect else name

        self.class_names = self.class_names and list(dict.fromkeys(map(mended, self.class_names)))
        self.category_ids = {
            key: {mended(n): i for n, i in ids.items()} for key, ids in self.category_ids.items()
        }
        for entry in (entry for entries in self.splits.values() for entry in entries):
            entry.boxes = [box._replace(name=mended(box.name)) for box in entry.boxes]


def parse_number(value: object) -> float:
    """A finite number, however it is written. Raises ValueError with the reason."""
    if type(value) is float and math.isfinite(value):
        return value
    written = value
    if isinstance(value, str):
        value = unicodedata.normalize("NFKC", value).strip().strip("\"'").replace("\u2212", "-")
        if _MAYBE_THOUSANDS.fullmatch(value):
            plain, decimal = value.replace(",", ""), value.replace(",", ".")
            raise ValueError(f"'{written}' could be {plain} or {decimal}; write it without the comma")
        if _DECIMAL_COMMA.fullmatch(value):
            value = value.replace(",", ".")
    try:
        number = (
            float(value) if isinstance(value, str | int | float) and type(value) is not bool else math.nan
        )
    except (ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{str(written)[:40]!r} is not a number")
    return number


def parse_size(width: object, height: object) -> tuple[int, int] | None:
    """A stated size. The image itself is the authority, so nonsense counts as no statement."""
    try:
        size = round(parse_number(width)), round(parse_number(height))
    except ValueError:
        return None
    return size if min(size) > 0 else None


def parse_flag(value: object) -> bool | None:
    """True or False in their usual spellings, else None."""
    return False if value is None else _FLAGS.get(unicodedata.normalize("NFKC", str(value)).strip().lower())


def parse_word(value: object) -> str:
    """One of a format's own words, such as `polygon`, however it is spelt."""
    return unicodedata.normalize("NFKC", str(value or "")).strip().lower()


def bounds(coordinates: Sequence[float]) -> tuple[float, float, float, float]:
    """The xyxy box around a flat list of x, y, x, y, ..."""
    if not coordinates or len(coordinates) % 2:
        raise ValueError(f"a shape has {len(coordinates)} coordinates, which do not make points")
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)
