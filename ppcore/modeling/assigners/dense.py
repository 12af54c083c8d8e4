"""Choosing which anchor points of a dense head learn which object."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, runtime_checkable

import paddle
from paddle import Tensor

from ppcore.config import register
from ppcore.modeling.geometry import (
    EPSILON,
    AnchorGrid,
    centre_size,
    gather_rows,
    iou,
    pairwise_iou,
    sum_at,
)
from ppcore.structures import Batch


@dataclass(frozen=True)
class Assignment:
    """The positive anchors of a batch, in P slots an image.

    P is a bound known from shapes alone, so that nothing waits for the device. Spare slots name
    distinct background anchors and have `positive` and `quality` 0.
    """

    anchors: Tensor  # [B, P] int64, into the L anchors
    positive: Tensor  # [B, P] float32, 1 or 0
    objects: Tensor  # [B, P] int64, into the M ground-truth rows
    labels: Tensor  # [B, P] int64
    boxes: Tensor  # [B, P, 4] xyxy in the input's pixels
    quality: Tensor  # [B, P] the score that the anchor should give its label

    def pick_labelled(self, scores: Tensor) -> Tensor:
        """From [B, L, C], each slot's value for its own label, as [B, P]."""
        return gather_rows(scores.flatten(1), self.anchors * scores.shape[2] + self.labels)

    def pick_paired(self, values: Tensor) -> Tensor:
        """From [B, M, L], each positive's value for its own object, as [B, P] with 0 in spare slots."""
        return gather_rows(values.flatten(1), self.objects * values.shape[2] + self.anchors) * self.positive

    def dense_scores(self, num_anchors: int, num_classes: int) -> Tensor:
        """The [B, L, C] target scores: `quality` at each positive's label, and 0 elsewhere."""
        flat = sum_at(self.anchors * num_classes + self.labels, self.quality, num_anchors * num_classes)
        return flat.reshape([-1, num_anchors, num_classes])


class Truth(NamedTuple):
    """A batch's objects."""

    boxes: Tensor  # [B, M, 4], all zero on padding
    labels: Tensor  # [B, M]
    real: Tensor  # [B, M] float32, 0 on padding

    @classmethod
    def of(cls, batch: Batch) -> "Truth":
        real = (batch["gt_score"] > 0).astype("float32")
        return cls(batch["gt_bbox"] * real.unsqueeze(2), batch["gt_class"], real)


@runtime_checkable
class Assigner(Protocol):
    """Matches predicted `scores` [B, L, C] (0 to 1) and `boxes` [B, L, 4] (pixels) to the batch's objects."""

    def __call__(self, scores: Tensor, boxes: Tensor, grid: AnchorGrid, batch: Batch) -> Assignment: ...


@dataclass(frozen=True)
class TaskAlignment:
    """What the task-aligned assigners share: anchors are ranked by their class score and IoU together.

    Args:
        topk: Candidate anchors for each object.
        alpha: Power of the class score in the alignment measure.
        beta: Power of the IoU in the alignment measure.
        eps: Guards the division by an object's best alignment.
    """

    topk: int = 13
    alpha: float = 1.0
    beta: float = 6.0
    eps: float = 1e-9

    @paddle.no_grad()
    def __call__(self, scores: Tensor, boxes: Tensor, grid: AnchorGrid, batch: Batch) -> Assignment:
        truth = Truth.of(batch)
        return self._assign(scores, pairwise_iou(truth.boxes, boxes), grid, truth)

    def _assign(self, scores: Tensor, overlaps: Tensor, grid: AnchorGrid, truth: Truth) -> Assignment:
        class_scores = gather_rows(scores.transpose([0, 2, 1]), truth.labels)
        alignments = class_scores.pow(self.alpha) * overlaps.pow(self.beta)  # [B, M, L]
        found = self._choose(alignments, overlaps, grid, truth)

        # Scale each object's alignments so that its best anchor aims at its best IoU.
        alignment = found.pick_paired(alignments)
        best_overlap = _best_of_same_object(found.pick_paired(overlaps), found, truth)
        best_alignment = _best_of_same_object(alignment, found, truth)
        return replace(found, quality=alignment / (best_alignment + self.eps) * best_overlap)

    def _choose(self, alignments: Tensor, overlaps: Tensor, grid: AnchorGrid, truth: Truth) -> Assignment:
        eligible = self._eligible(grid, truth)
        candidates = self._best(alignments * eligible)
        return settle(candidates, eligible.take_along_axis(candidates, axis=2), overlaps, truth)

    def _eligible(self, grid: AnchorGrid, truth: Truth) -> Tensor:
        """[B, M, L] 1 where an anchor may learn an object."""
        return inside(grid.points, truth.boxes.unsqueeze(2))

    def _best(self, ranking: Tensor) -> Tensor:
        return ranking.topk(min(self.topk, ranking.shape[2]))[1]


@register
@dataclass(frozen=True)
class TaskAlignedAssigner(TaskAlignment):
    """Give each object the anchors inside it that already classify and locate it best (TOOD).

    Args:
        is_close_gt: Choose among the anchors within two strides of its centre instead, inside it or not.
    """

    is_close_gt: bool = False

    def _eligible(self, grid: AnchorGrid, truth: Truth) -> Tensor:
        if not self.is_close_gt:
            return super()._eligible(grid, truth)
        close = _centre_distances(truth.boxes, grid) < 2 * grid.strides.flatten()
        return close.astype("float32") * truth.real.unsqueeze(2)


@register
@dataclass(frozen=True)
class TaskAlignedAssigner_CR(TaskAlignment):
    """`TaskAlignedAssigner` for objects so small that no anchor may lie inside them (PP-YOLOE-SOD).

    Args:
        center_radius: Anchors this many strides from an object's centre count as inside it.
    """

    center_radius: float | None = None

    def _choose(self, alignments: Tensor, overlaps: Tensor, grid: AnchorGrid, truth: Truth) -> Assignment:
        """The best anchors anywhere, less those that are too far. Only claimants contest an anchor."""
        within, central = self._eligible(grid, truth), near_centre(grid, truth, self.center_radius or 0)
        is_missed = 1 - within.max(axis=2, keepdim=True)
        candidates = self._best(alignments + central * is_missed)
        accepted = paddle.maximum(within, central).take_along_axis(candidates, axis=2)
        claimed = paddle.zeros_like(overlaps).put_along_axis(candidates, accepted, axis=2)
        return settle(candidates, accepted, overlaps * claimed, truth)


@register
@dataclass(frozen=True)
class ATSSAssigner:
    """Give each object the nearby anchor squares that overlap it unusually well (ATSS).

    Args:
        topk: Candidate anchors for each object on each level.
        force_gt_matching: Also give each object the square that overlaps it most.
        as_published: Follow the paper, as GFL does: only its claimants contest an anchor, and the
            deviation of the overlaps is that of a whole population.
    """

    topk: int = 9
    force_gt_matching: bool = False
    as_published: bool = False

    @paddle.no_grad()
    def __call__(self, scores: Tensor, boxes: Tensor, grid: AnchorGrid, batch: Batch) -> Assignment:
        truth = Truth.of(batch)
        reach = grid.strides * (grid.square / 2)
        squares = paddle.concat([grid.points - reach, grid.points + reach], axis=1)
        overlaps = pairwise_iou(truth.boxes, squares.unsqueeze(0))  # [B, M, L]
        candidates = self._nearest_on_each_level(truth.boxes, grid)
        overlap = overlaps.take_along_axis(candidates, axis=2)
        mean = overlap.mean(axis=2, keepdim=True)
        freedom = overlap.shape[2] if self.as_published else max(overlap.shape[2] - 1, 1)
        variance = (overlap - mean).square().sum(axis=2, keepdim=True) / freedom
        bar = mean + variance.sqrt()  # `Tensor.std` would wait for the device
        accepted = (overlap > bar).astype("float32") * _candidates_inside(candidates, grid, truth)
        forced = overlaps.argmax(axis=2) if self.force_gt_matching else None
        if self.as_published:
            overlaps = paddle.zeros_like(overlaps).put_along_axis(candidates, overlap * accepted, axis=2)
        found = settle(candidates, accepted, overlaps, truth, forced)
        return replace(found, quality=iou(gather_rows(boxes, found.anchors), found.boxes) * found.positive)

    def _nearest_on_each_level(self, boxes: Tensor, grid: AnchorGrid) -> Tensor:
        distances = _centre_distances(boxes, grid)
        nearest, start = [], 0
        for count, level in zip(grid.counts, distances.split(grid.counts, axis=2), strict=True):
            nearest.append(level.topk(min(self.topk, count), largest=False)[1] + start)
            start += count
        return paddle.concat(nearest, axis=2)


def inside(points: Tensor, boxes: Tensor) -> Tensor:
    """1 where a point [..., 2] lies strictly inside its box [..., 4], broadcast."""
    x, y = points.unbind(-1)
    left, top, right, bottom = boxes.unbind(-1)
    margin = paddle.minimum(paddle.minimum(x - left, right - x), paddle.minimum(y - top, bottom - y))
    return (margin > EPSILON).astype("float32")


def near_centre(grid: AnchorGrid, truth: Truth, radius: float) -> Tensor:
    """[B, M, L] 1 where an anchor is within `radius` of its strides of an object's centre, on both axes."""
    centre_x, centre_y = centre_size(truth.boxes)[..., :2].split(2, axis=2)
    x, y = grid.points.unbind(1)
    near = paddle.maximum((x - centre_x).abs(), (y - centre_y).abs()) < radius * grid.strides.flatten()
    return near.astype("float32") * truth.real.unsqueeze(2)


def _centre_distances(boxes: Tensor, grid: AnchorGrid) -> Tensor:
    left, top, right, bottom = boxes.split(4, axis=2)
    x, y = grid.points.unbind(1)
    return (((left + right) / 2 - x).square() + ((top + bottom) / 2 - y).square()).sqrt()


def _candidates_inside(candidates: Tensor, grid: AnchorGrid, truth: Truth) -> Tensor:
    points = paddle.gather(grid.points, candidates.flatten()).reshape([*candidates.shape, 2])
    return inside(points, truth.boxes.unsqueeze(2))


def _best_of_same_object(values: Tensor, found: Assignment, truth: Truth) -> Tensor:
    """For each slot, the largest of the non-negative `values` [B, P] among its object's slots."""
    zeros = paddle.zeros_like(truth.real)
    best = zeros.put_along_axis(found.objects, values, axis=1, reduce="amax")
    return gather_rows(best, found.objects)


def settle(
    candidates: Tensor, accepted: Tensor, overlaps: Tensor, truth: Truth, forced: Tensor | None = None
) -> Assignment:
    """Turn each object's `accepted` `candidates` [B, M, K] into one object an anchor.

    An anchor that several claim goes to the object with its highest of `overlaps` [B, M, L], claimant or not.
    An anchor that is exactly one object's `forced` [B, M] choice goes to that object.
    """
    _, num_objects, num_anchors = overlaps.shape
    rows = paddle.arange(num_objects, dtype="float32")
    claims = sum_at(candidates, accepted, num_anchors)
    sole_claimant = sum_at(candidates, accepted * rows.unsqueeze(1), num_anchors)
    owners = paddle.where(claims > 1, overlaps.argmax(axis=1), sole_claimant.astype("int64"))
    slots = num_objects * candidates.shape[2]
    if forced is not None:
        demanded = sum_at(forced, truth.real, num_anchors) == 1
        demander = sum_at(forced, truth.real * rows, num_anchors).astype("int64")
        owners = paddle.where(demanded, demander, owners)
        claims += demanded.astype("float32")
        slots += num_objects

    claims, anchors = claims.topk(min(slots, num_anchors))
    objects = gather_rows(owners, anchors)
    positive = claims.clip(max=1) * gather_rows(truth.real, objects)
    labels, boxes = gather_rows(truth.labels, objects), gather_rows(truth.boxes, objects)
    return Assignment(anchors, positive, objects, labels, boxes, quality=positive)
