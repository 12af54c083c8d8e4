"""COCO's encodings of a mask: run lengths, and polygons as its tools fill them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppcore.structures import Array, Size
from ppcore.structures.masks import Patch


class RunLengths(NamedTuple):
    """COCO's mask: the lengths of the runs of 0 and 1 down the columns, as numbers or packed in text."""

    size: Size
    counts: Array | str

    def patch(self) -> Patch:
        """Only the columns that hold the object are unpacked. Raises ValueError with the reason."""
        (height, width), runs = self.size, self.counts
        runs = _unpacked(runs) if isinstance(runs, str) else runs
        if runs.sum(dtype=np.float64) != height * width or (runs < 0).any():
            raise ValueError(f"the runs of its mask do not add up to {width}x{height} pixels")
        inner = runs[1 : len(runs) // 2 * 2]
        if not len(inner):
            return Patch()
        left, above = divmod(int(runs[0]), height)
        pixels = np.repeat(np.arange(len(inner)) % 2 == 0, inner)
        pixels = np.pad(pixels, (above, -(above + len(pixels)) % height))
        return Patch.of(pixels.reshape(-1, height).T, left)


def _unpacked(text: str) -> Array:
    """A character holds five bits and whether more follow; from the fourth on, a number is a difference."""
    codes = np.frombuffer(text.encode("ascii", "replace"), np.uint8).astype(np.int64) - 48
    if not len(codes) or codes[-1] & 32:
        raise ValueError("the text of its mask is cut short")
    ends = np.flatnonzero(codes & 32 == 0)
    lengths = np.diff(ends, prepend=-1)
    starts = ends - lengths + 1
    runs = np.add.reduceat((codes & 31) << 5 * (np.arange(len(codes)) - starts.repeat(lengths)), starts)
    runs -= (codes[ends] >> 4 & 1) << 5 * lengths
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def fill_rings(rings: Sequence[Array], size: Size) -> Patch:
    """The pixels that COCO's tools count as inside the rings."""
    from hotcoco import mask as rle

    if not rings:
        return Patch()
    counts = rle.merge(rle.frPyObjects([flat_points(ring) for ring in rings], *size))["counts"]
    return RunLengths(size, counts.decode()).patch()


def flat_points(points: Array) -> list[float]:
    """x, y, x, y, ... with the digits that were written, and not those that float32 adds."""
    return points.astype(np.float64).round(3).reshape(-1).tolist()
