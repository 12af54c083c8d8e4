"""What one object has besides its box: as its file states it, and packed for keeping."""

import struct
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ppcore.data.dataset import KeypointLayout
from ppcore.data.detection.geometry import is_rectangle, is_upright
from ppcore.ops.run_lengths import RunLengths
from ppcore.structures import Affine, Array, Size
from ppcore.structures.masks import Patch

_NO_PATCH = Patch()


class Holds:
    """The bits in the first byte of a packed shape, so that shapes are counted without being unpacked."""

    OUTLINE = 1
    PIXELS = 2
    CORNERS = 4  # of what the file calls a rotated box
    TILTED_RECTANGLE = 8  # a polygon, which is how COCO and YOLO hold a rotated box
    UPRIGHT_RECTANGLE = 16  # a polygon, which many tools write for a plain box
    KEYPOINTS = 32


class Shape(NamedTuple):
    """In the coordinates of the object's box."""

    rings: tuple[Array, ...] = ()  # [P, 2] around each part
    is_rotated_box: bool = False  # the one ring is its four corners
    mask: RunLengths | Patch | None = None  # run lengths stay so until the image's size is known
    keypoints: Array | None = None  # [K, 3]
    layout: KeypointLayout | None = None  # of those keypoints
    fault: str = ""  # why a part of what the file states is not here

    def moved(self, affine: Affine, size: Size) -> "Shape":
        """Onto an image of `size`. Run lengths go along only if they are of the picture that is turned."""
        shape = self._replace(rings=tuple(map(affine.points, self.rings)))
        if self.keypoints is not None:
            points = np.column_stack([affine.points(self.keypoints[:, :2]), self.keypoints[:, 2]])
            shape = shape._replace(keypoints=points * (points[:, 2:] > 0))
        if isinstance(self.mask, RunLengths) and self.mask.size == size[::-1]:
            try:
                return shape._replace(mask=self.mask.patch().transformed(affine, size))
            except ValueError as error:
                return shape._replace(mask=None, fault=str(error))
        if isinstance(self.mask, Patch):
            return shape._replace(mask=self.mask.transformed(affine, size))
        return shape

    def packed(self) -> bytes:
        """In few bytes, and in none for no shape. Its mask must be a `Patch` by now."""
        if not (holds := self._holds()):
            return b""
        patch = self.mask if isinstance(self.mask, Patch) else _NO_PATCH
        points = np.empty(0) if self.keypoints is None else self.keypoints
        parts = [part.astype(np.float32, copy=False).tobytes() for part in (points, *self.rings)]
        head = (len(parts), patch.left, patch.top, patch.height, patch.width, *[len(p) // 4 for p in parts])
        return b"".join([struct.pack(f"=B3x{len(head)}i", holds, *head), *parts, patch.runs])

    @classmethod
    def unpacked(cls, packed: bytes) -> "Shape":
        """Its arrays cannot be written to."""
        if not packed:
            return cls()
        count, left, top, height, width = np.frombuffer(packed, np.int32, 5, 4).tolist()
        ends = np.frombuffer(packed, np.int32, count, 24).cumsum().tolist()
        numbers = np.frombuffer(packed, np.float32, ends[-1], 24 + 4 * count)
        runs = packed[24 + 4 * count + numbers.nbytes :]
        return cls(
            rings=tuple(numbers[start:end].reshape(-1, 2) for start, end in pairwise(ends)),
            is_rotated_box=bool(packed[0] & Holds.CORNERS),
            mask=Patch(left, top, height, width, runs) if runs else None,
            keypoints=numbers[: ends[0]].reshape(-1, 3) if ends[0] else None,
        )

    def _holds(self) -> int:
        points = Holds.KEYPOINTS if self.keypoints is not None and self.keypoints[:, 2].any() else 0
        if self.mask:
            return points | Holds.PIXELS
        if self.is_rotated_box:
            return points | Holds.CORNERS
        if len(self.rings) == 1 and is_rectangle(self.rings[0], 0.1):
            return points | (Holds.UPRIGHT_RECTANGLE if is_upright(self.rings[0]) else Holds.TILTED_RECTANGLE)
        return points | Holds.OUTLINE if self.rings else points
