"""What an editor tells of each photo."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ppcore.data.edits.store import Objects
from ppcore.media.image import read_image, read_thumbnail
from ppcore.structures import Array

Status = Literal["unlabelled", "model-labelled", "labelled", "reviewed", "conflict"]


@dataclass(frozen=True, slots=True)
class Photo:
    """One photo of a set, in brief."""

    name: str  # its path from the set's folder
    path: Path
    status: Status  # "labelled" by its file alone, or "reviewed" if it was edited or accepted
    labels: tuple[str, ...]  # the class of each object
    split: str | None  # where training has it, as of the last `refresh`
    problems: tuple[str, ...]  # what `check` found in it, likewise
    fingerprint: int = field(repr=False)  # it changes with its classes and boxes, within one process

    def pixels(self, side: int | None = None) -> Array:
        """The upright picture on which its labels lie, as RGB. With `side`, made small enough for that."""
        return read_thumbnail(self.path, side) if side else read_image(self.path, stretch="auto")


@dataclass(frozen=True)
class PhotoLabels:
    """The labels of one photo."""

    objects: Objects
    width: int
    height: int
    status: Status
    version: str  # for `save`, which refuses to overwrite any other
    filed: Objects | None  # in a conflict, what its label file says now


@dataclass(frozen=True)
class Revision:
    """A state in which a photo was saved."""

    number: int
    time: str  # in ISO 8601
    objects: Objects | None  # None if it was given back to its label file
