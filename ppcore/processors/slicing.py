"""Cutting a large image into overlapping tiles, and joining what is found in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np

from ppcore.config import register
from ppcore.ops.boxes import box_areas, box_intersections
from ppcore.ops.rotated import rotated_areas, shared_areas
from ppcore.processors.options import CombineMethod, MatchMetric, Tiling, as_pair, check_options
from ppcore.structures import Affine, Array, Detections, Size

Window: TypeAlias = tuple[int, int, int, int]
"""A part of an image: left, top, right, bottom."""

_EDGE = 3  # pixels from a tile's inner edge within which a box counts as cut off
_CUT_PRIORITY = 0.5  # so that a whole view of an object beats a confident view of its half


@register
@dataclass(frozen=True)
class Slicing:
    """Predict on overlapping tiles as well as on the whole image, if that is larger than a tile.

    Args:
        slice_size: A tile's [height, width] in the image's own pixels, or one number for both.
        overlap_ratio: The share of a tile that its neighbour covers, likewise.
        combine_method: `nms` keeps the best view of each object, and `concat` keeps all.
        match_threshold: The overlap above which boxes from two tiles are one object.
        match_metric: Intersection over the smaller box (`ios`), or over the union (`iou`).
    """

    slice_size: int | Sequence[int] = (640, 640)
    overlap_ratio: float | Sequence[float] = (0.25, 0.25)
    combine_method: CombineMethod = "nms"
    match_threshold: float = 0.6
    match_metric: MatchMetric = "ios"

    def __post_init__(self) -> None:
        check_options(vars(self), Tiling)

    @property
    def tile(self) -> Size:
        """A tile's height and width."""
        height, width = as_pair(self.slice_size, Integral)
        return height, width

    def windows(self, height: int, width: int) -> list[Window]:
        """The tiles, after the whole image, in which objects larger than a tile are found."""
        spans, overlaps = [], as_pair(self.overlap_ratio, Real)
        for length, side, overlap in zip((height, width), self.tile, overlaps, strict=True):
            starts = [*range(0, length - side, round(side * (1 - overlap))), max(length - side, 0)]
            spans.append([(start, min(start + side, length)) for start in starts])
        tiles = [(left, top, right, bottom) for (top, bottom), (left, right) in product(*spans)]
        return list(dict.fromkeys([(0, 0, width, height), *tiles]))

    def join(self, windows: Sequence[Window], found: Sequence[Detections]) -> Detections:
        """One prediction in the image's pixels, from one for each window in its own."""
        pairs = zip(windows, found, strict=True)
        joined = Detections.concatenate([part.transformed(Affine.shift(*place[:2])) for place, part in pairs])
        kept = np.arange(len(joined))
        if self.combine_method == "nms":
            counts = [len(part) for part in found]
            frames = np.array(windows, np.float32).repeat(counts, axis=0)
            is_cut = ((np.abs(joined.boxes - frames) < _EDGE) & (frames != windows[0])).any(axis=1)
            priorities = joined.scores * np.where(is_cut, _CUT_PRIORITY, 1)
            kept = _survivors(priorities, self._matches(joined, counts))
        return joined[kept[np.argsort(-joined.scores[kept], kind="stable")]]

    def _matches(self, found: Detections, counts: Sequence[int]) -> Array:
        """[2, M] rows that are one object in two windows. Within a window the model's NMS has decided.

        Each window meets only the boxes that reach into the extent of its own, so the work is linear.
        """
        boxes, matches = found.boxes, [np.zeros((2, 0), np.int64)]
        outlines = boxes if found.corners is None else found.corners
        groups = [np.arange(start, end) for start, end in pairwise(np.cumsum([0, *counts])) if end > start]
        extents = np.array([_extent(boxes[rows]) for rows in groups])
        for index, rows in enumerate(groups):
            neighbours = np.flatnonzero(_touch(extents[:index], extents[index]))
            others = np.concatenate([rows[:0], *(groups[each] for each in neighbours)])
            others = others[_touch(boxes[others], extents[index])]
            is_same_class = found.class_ids[rows, None] == found.class_ids[others]
            own, other = np.nonzero(is_same_class & _touch(boxes[rows, None], boxes[others]))
            candidates = np.array([rows[own], others[other]])
            matches.append(candidates[:, self._overlap(*outlines[candidates]) > self.match_threshold])
        return np.concatenate(matches, axis=1)

    def _overlap(self, first: Array, second: Array) -> Array:
        """Of each of [M, 4] upright or [M, 4, 2] rotated boxes with its counterpart."""
        if first.ndim == 3:
            shared, areas = shared_areas(first, second), (rotated_areas(first), rotated_areas(second))
        else:
            shared, areas = box_intersections(first, second), (box_areas(first), box_areas(second))
        whole = np.minimum(*areas) if self.match_metric == "ios" else np.add(*areas) - shared
        return shared / np.maximum(whole, 1e-6)


def _extent(boxes: Array) -> Array:
    return np.concatenate([np.fmin.reduce(boxes[:, :2]), np.fmax.reduce(boxes[:, 2:])])


def _touch(a: Array, b: Array) -> Array:
    """Whether [..., 4] boxes share any area."""
    across = (a[..., 0] < b[..., 2]) & (b[..., 0] < a[..., 2])
    return across & (a[..., 1] < b[..., 3]) & (b[..., 1] < a[..., 3])


def _survivors(priorities: Array, matches: Array) -> Array:
    """The rows that are left when each, best first, removes those that it matches."""
    order = np.argsort(-priorities, kind="stable")
    better, lesser = np.sort(np.argsort(order)[matches], axis=0)
    in_turn, is_kept = np.argsort(better), [True] * len(order)
    for winner, loser in zip(better[in_turn].tolist(), lesser[in_turn].tolist(), strict=True):
        if is_kept[winner]:
            is_kept[loser] = False
    return np.sort(order[is_kept])
