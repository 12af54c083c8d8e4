"""Which boxes overlap, at a cost that follows the pairs that do and not all that could."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ppcore.ops.boxes import box_areas, box_intersections, box_iou
from ppcore.structures import Array

_CLUSTER = 128  # boxes that are compared at once


class Pairs(NamedTuple):
    """Rows of two lists of boxes, and how far they overlap."""

    first: Array  # [P] int
    second: Array  # [P] int
    values: Array  # [P] float

    def where(self, is_kept: Array) -> "Pairs":
        return Pairs(self.first[is_kept], self.second[is_kept], self.values[is_kept])

    def best(self, count: int) -> Array:
        """For each of `count` first rows, its partner of the highest value, the earliest in a tie, or -1."""
        order = np.lexsort((self.second, -self.values))
        rows, places = np.unique(self.first[order], return_index=True)
        partners = np.full(count, -1)
        partners[rows] = self.second[order[places]]
        return partners


def overlaps(first: Array, second: Array, of_first: bool = False) -> Array:
    """IoU of xyxy boxes [N, 4] and [M, 4] as [N, M], or the share of each first box that is covered.

    VOC counts both end pixels, so every side is one longer than its corners suggest.
    """
    first, second = first.astype(np.float64)[:, None], second.astype(np.float64)[None]
    if of_first:
        values = box_intersections(first, second, pixel=1) / np.maximum(box_areas(first, pixel=1), 1e-9)
    else:
        values = box_iou(first, second, pixel=1)
    return np.where(box_intersections(first, second) > 0, values, 0)  # to touch is not to overlap


def overlapping(first: Array, second: Array, above: float, of_first: bool = False) -> Pairs:
    """The entries of `overlaps` that are above a value."""
    parts = [Pairs(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    x1, y1, x2, y2 = np.ascontiguousarray(second.T)
    for rows in _clusters(first):
        (left, top), (right, bottom) = np.fmin.reduce(first[rows, :2]), np.fmax.reduce(first[rows, 2:])
        columns = np.flatnonzero((x2 > left) & (x1 < right) & (y2 > top) & (y1 < bottom))
        values = overlaps(first[rows], second[columns], of_first)
        row, column = np.nonzero(values > above)
        parts.append(Pairs(rows[row], columns[column], values[row, column]))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _clusters(boxes: Array) -> Iterator[Array]:
    """Groups of rows that lie close together: upright strips, each cut across."""
    by_x, per_strip = np.argsort(boxes[:, 0]), _CLUSTER * (math.isqrt(len(boxes) // _CLUSTER) + 1)
    for start in range(0, len(boxes), per_strip):
        strip = by_x[start : start + per_strip]
        strip = strip[np.argsort(boxes[strip, 1])]
        yield from (strip[top : top + _CLUSTER] for top in range(0, len(strip), _CLUSTER))
