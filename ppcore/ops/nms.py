"""Non-maximum suppression for one image, with the results of Paddle's operators.

Both kinds walk the candidates of all classes together, best first, a block at a time, and stop as
soon as no later candidate can reach the final `keep_top_k`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from ppcore.config import register
from ppcore.ops.boxes import pairwise_iou
from ppcore.ops.rotated import pairwise_rotated_iou
from ppcore.structures import Array, Detections

BLOCK = 256
_SAMPLE_STEP = 31  # a prime, so that every class is sampled


@runtime_checkable
class NMS(Protocol):
    """Picks one image's detections from `boxes` [N, 4] xyxy and `scores` [N, C]."""

    def __call__(self, boxes: Array, scores: Array) -> Detections: ...


class Kept(NamedTuple):
    """Pairs of a box and a class, best first. `rows` selects whatever else was predicted for each box."""

    rows: Array  # [K] int64, into the boxes; one may recur under several classes
    class_ids: Array  # [K] int64
    scores: Array  # [K]

    def take(self, chosen: Array) -> "Kept":
        return Kept(self.rows[chosen], self.class_ids[chosen], self.scores[chosen])


class _ByIndex(ABC):
    @abstractmethod
    def keep(self, boxes: Array, scores: Array) -> Kept:
        """Which of `boxes` [N, 4] are kept, under which class of `scores` [N, C]."""

    def __call__(self, boxes: Array, scores: Array) -> Detections:
        kept = self.keep(boxes, scores)
        return Detections(boxes[kept.rows], kept.scores, kept.class_ids)


@register
@dataclass(frozen=True)
class MultiClassNMS(_ByIndex):
    """Drop each box that overlaps a better kept box of its class. `keep` takes [N, 4, 2] corners too.

    Args:
        score_threshold: Only scores above this are considered.
        nms_top_k: Candidates considered for each class; -1 is all.
        keep_top_k: Boxes kept for an image; -1 is all.
        nms_threshold: The IoU above which the lesser box goes.
        normalized: False adds one pixel to every length in the IoU.
    """

    score_threshold: float = 0.05
    nms_top_k: int = -1
    keep_top_k: int = 100
    nms_threshold: float = 0.5
    normalized: bool = True

    def keep(self, boxes: Array, scores: Array) -> Kept:
        # No box is affected by lesser ones, so if the best few fill the list, the rest need no sorting.
        for floor in _floors(scores, self.score_threshold, self.keep_top_k):
            found = self._suppress(boxes, _candidates(scores, floor, self.nms_top_k))
            if len(found.rows) == self.keep_top_k:
                break
        return found

    def _suppress(self, boxes: Array, found: Kept) -> Kept:
        count = len(found.rows)
        limit = count if self.keep_top_k < 0 else self.keep_top_k
        kept = np.empty(0, np.int64)
        for start in range(0, count, BLOCK):
            block = np.arange(start, min(start + BLOCK, count))
            block = block[~self._clashes(boxes, found.take(kept), found.take(block)).any(axis=0)]
            rivals = found.take(block)
            beats = np.triu(self._clashes(boxes, rivals, rivals), k=1)
            alive = np.ones(len(block), bool)
            for row in np.flatnonzero(beats.any(axis=1)):
                if alive[row]:
                    alive &= ~beats[row]
            kept = np.concatenate([kept, block[alive]])
            if len(kept) >= limit:
                break
        return found.take(kept[:limit])

    def _clashes(self, boxes: Array, first: Kept, second: Kept) -> Array:
        pair = boxes[first.rows], boxes[second.rows]
        is_rotated, pixel = boxes.ndim == 3, 0.0 if self.normalized else 1.0
        overlaps = pairwise_rotated_iou(*pair) if is_rotated else pairwise_iou(*pair, pixel)
        return (overlaps > self.nms_threshold) & (first.class_ids[:, None] == second.class_ids)


@register
@dataclass(frozen=True)
class MatrixNMS(_ByIndex):
    """Lower each box's score by its overlap with better boxes of its class (SOLOv2).

    Args:
        score_threshold: Only scores above this are considered.
        post_threshold: Only lowered scores above this are kept.
        nms_top_k: Candidates considered for each class; -1 is all.
        keep_top_k: Boxes kept for an image; -1 is all.
        use_gaussian: Lower scores by a Gaussian of the IoU, not in proportion to it.
        gaussian_sigma: Steepness of that Gaussian.
        normalized: False adds one pixel to every length in the IoU.
        background_label: A class that is never reported; -1 is none.
    """

    score_threshold: float = 0.05
    post_threshold: float = 0.05
    nms_top_k: int = -1
    keep_top_k: int = 100
    use_gaussian: bool = False
    gaussian_sigma: float = 2.0
    normalized: bool = False
    background_label: int = -1

    def keep(self, boxes: Array, scores: Array) -> Kept:
        found = _candidates(scores, self.score_threshold, self.nms_top_k)
        found = found.take(found.class_ids != self.background_label)
        boxes = boxes[found.rows]
        limit = len(boxes) if self.keep_top_k < 0 else self.keep_top_k
        lowered = np.full_like(found.scores, -np.inf)
        crowding = np.zeros_like(found.scores)  # each box's largest IoU with a better one
        for start in range(0, len(boxes), BLOCK):
            if np.count_nonzero(lowered[:start] >= found.scores[start]) >= limit:
                break
            classes = found.class_ids[: start + BLOCK]
            for class_id in np.unique(classes[start:]):
                rivals = np.flatnonzero(classes == class_id)
                rows = rivals[rivals >= start]
                better = rivals < rows[:, None]
                pixel = 0.0 if self.normalized else 1.0
                overlaps = pairwise_iou(boxes[rows], boxes[rivals], pixel) * better
                crowding[rows] = overlaps.max(axis=1)
                decay = self._decay(overlaps, crowding[rivals])
                lowered[rows] = found.scores[rows] * np.fmin.reduce(decay, axis=1, initial=1.0)
        order = np.argsort(-lowered, kind="stable")[:limit]
        order = order[lowered[order] > self.post_threshold]
        return found._replace(scores=lowered).take(order)

    def _decay(self, overlaps: Array, crowding: Array) -> Array:
        if self.use_gaussian:
            return np.exp((crowding**2 - overlaps**2) * self.gaussian_sigma)
        # A rival that duplicates a better box gives inf or NaN, which `fmin` passes over.
        with np.errstate(divide="ignore", invalid="ignore"):
            return (1 - overlaps) / np.maximum(1 - crowding, 0)


def _floors(scores: Array, threshold: float, wanted: int) -> list[float]:
    """Falling thresholds, down to `threshold`: about 8 and 64 times `wanted` scores pass the first two."""
    sample = np.sort(scores.ravel()[::_SAMPLE_STEP])[::-1]
    ranks = [times * wanted // _SAMPLE_STEP for times in (8, 64)]
    return [
        *(sample[rank] for rank in ranks if 0 < rank < len(sample) and sample[rank] > threshold),
        threshold,
    ]


def _candidates(scores: Array, threshold: float, per_class: int) -> Kept:
    """Every (box, class) pair above the threshold, best first, at most `per_class` of a class."""
    flat = np.flatnonzero(scores > threshold)
    flat = flat[np.argsort(-scores.ravel()[flat], kind="stable")]
    rows, class_ids = np.divmod(flat, scores.shape[1])
    if 0 <= per_class < len(flat):
        by_class = np.argsort(class_ids, kind="stable")
        grouped = class_ids[by_class]
        rank = np.arange(len(flat)) - np.searchsorted(grouped, np.arange(scores.shape[1]))[grouped]
        allowed = np.sort(by_class[rank < per_class])
        rows, class_ids = rows[allowed], class_ids[allowed]
    return Kept(rows, class_ids, scores[rows, class_ids])
