"""Instance masks whose memory follows the objects' outlines, not the image's area.

OpenCV and hotcoco are imported on use, as every command starts by importing this module.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppcore.arrays import Array
from ppcore.errors import UserError
from ppcore.structures.affine import Affine, Size


@dataclass(frozen=True, slots=True)
class Patch:
    """One object's mask: run lengths of the rectangle that just holds it. An empty mask has no extent."""

    left: int = 0
    top: int = 0
    height: int = 0
    width: int = 0
    runs: bytes = b""

    @classmethod
    def of(cls, pixels: Array, left: int = 0, top: int = 0) -> "Patch":
        """From [h, w] bool, whose corner lies at (left, top) of the image."""
        from hotcoco import mask as rle

        rows, columns = np.flatnonzero(pixels.any(axis=1)), np.flatnonzero(pixels.any(axis=0))
        if not len(rows):
            return cls()
        tight = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].astype(bool)
        height, width = tight.shape
        return cls(left + int(columns[0]), top + int(rows[0]), height, width, rle.encode(tight)["counts"])

    @property
    def box(self) -> tuple[int, int, int, int]:
        return self.left, self.top, self.left + self.width, self.top + self.height

    @property
    def area(self) -> int:
        """In pixels."""
        from hotcoco import mask as rle

        return int(rle.area({"size": [self.height, self.width], "counts": self.runs})) if self.runs else 0

    def pixels(self) -> Array:
        """[height, width] bool."""
        from hotcoco import mask as rle

        if not self.runs:
            return np.zeros((0, 0), bool)
        return rle.decode({"size": [self.height, self.width], "counts": self.runs}).astype(bool, order="C")

    def within(self, left: int, top: int, right: int, bottom: int) -> Array:
        """[bottom - top, right - left] bool: that part of the image."""
        view = np.zeros((bottom - top, right - left), bool)
        part = self.pixels()[max(top - self.top, 0) :, max(left - self.left, 0) :]
        target = view[max(self.top - top, 0) :, max(self.left - left, 0) :][: len(part), : part.shape[1]]
        target[:] = part[: len(target), : target.shape[1]]
        return view

    def runs_in(self, size: Size) -> str:
        """COCO's run lengths of the mask in an image of `size`, at a cost that follows the patch alone."""
        from hotcoco import mask as rle

        height, width = size
        left, top, right, bottom = np.clip(self.box, 0, (width, height) * 2).tolist()
        by_column = np.pad(self.within(left, top, right, bottom).T, [(0, 0), (1, 1)])
        columns, rows = np.divmod(np.flatnonzero(by_column[:, 1:] != by_column[:, :-1]), bottom - top + 1)
        # A run that ends at the foot of one column and starts again at the head of the next is one run.
        changes, times = np.unique((columns + left) * height + rows + top, return_counts=True)
        counts = np.diff([0, *changes[(times == 1) & (changes < height * width)], height * width])
        return rle.rle_to_string({"size": [height, width], "counts": counts.tolist()})

    def transformed(self, affine: Affine, size: Size) -> "Patch":
        """Moved, and cut to an image of `size`."""
        import cv2

        whole = affine.bounds(self.box)
        left, top, right, bottom = np.clip(whole, 0, size[::-1] * 2).tolist()
        if not self.runs or left == right or top == bottom:
            return Patch()
        if affine == Affine.shift(left - self.left, top - self.top) and whole == [left, top, right, bottom]:
            return replace(self, left=left, top=top)
        # OpenCV counts from the centre of the first pixel.
        to_image = Affine.shift(self.left + 0.5, self.top + 0.5).then(affine)
        matrix = to_image.then(Affine.shift(-left - 0.5, -top - 0.5)).matrix
        moved = cv2.warpAffine(self.pixels() * np.uint8(255), matrix, (right - left, bottom - top))
        return Patch.of(moved > 127, left, top)


@dataclass(frozen=True)
class Masks:
    """A mask for each object of an image."""

    patches: tuple[Patch, ...]
    size: Size

    @classmethod
    def of(cls, dense: Array) -> "Masks":
        """From [N, H, W] bool."""
        if dense.ndim != 3:
            raise UserError(f"masks must have the shape [N, height, width], not {list(dense.shape)}.")
        return cls(tuple(map(Patch.of, dense)), (dense.shape[1], dense.shape[2]))

    @classmethod
    def concatenate(cls, parts: Sequence["Masks"]) -> "Masks":
        """On an image that is large enough for every part's."""
        height, width = np.max([part.size for part in parts], axis=0).tolist()
        return cls(tuple(patch for part in parts for patch in part.patches), (height, width))

    def __len__(self) -> int:
        return len(self.patches)

    def __iter__(self) -> Iterator[Patch]:
        return iter(self.patches)

    def __getitem__(self, rows: Iterable[int]) -> "Masks":
        return Masks(tuple(self.patches[row] for row in rows), self.size)

    def transformed(self, affine: Affine, window: Size | None = None) -> "Masks":
        """Without a window, the new image reaches as far as the old one's corners land."""
        _, _, right, bottom = affine.bounds((0, 0, *self.size[::-1]))
        size = window or (max(bottom, 0), max(right, 0))
        return Masks(tuple(patch.transformed(affine, size) for patch in self), size)

    def dense(self) -> Array:
        """[N, H, W] bool."""
        dense = np.zeros((len(self), *self.size), bool)
        for row, patch in enumerate(self):
            dense[row] = patch.within(0, 0, *self.size[::-1])
        return dense

    def tolist(self) -> list[dict[str, Any]]:
        """COCO's run-length encoding of each mask, ready for JSON."""
        return [{"size": list(self.size), "counts": patch.runs_in(self.size)} for patch in self]
