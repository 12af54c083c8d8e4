"""Choosing an object's cells by its place and size alone."""

from dataclasses import dataclass

import paddle
from paddle import Tensor

from ppcore.config import register
from ppcore.modeling.assigners.dense import Assignment
from ppcore.modeling.geometry import AnchorGrid, centre_size, gather_rows, iou
from ppcore.structures import Batch

CELLS_ACROSS = 4.0
"""How many cells an object spans on the level that suits it best."""

_OCTAVE_IN_CELLS = 2.0  # a level that is wrong by a factor of two counts as this far away
_FAR = 1e9


@register
@dataclass(frozen=True)
class NearestCellAssigner:
    """Give each object the cells nearest its centre, on the levels that suit its size.

    It needs no trained predictions to choose well, and an object that is smaller than a cell gets
    as many cells as any other. Both matter most in a short run.

    Args:
        topk: Cells for each object.
    """

    topk: int = 6

    def __post_init__(self) -> None:
        if self.topk < 1:
            raise ValueError("topk must be at least 1.")

    @paddle.no_grad()
    def __call__(self, scores: Tensor, boxes: Tensor, grid: AnchorGrid, batch: Batch) -> Assignment:
        truth, is_real = batch["gt_bbox"], (batch["gt_score"] > 0).astype("float32")
        distances = _distances(truth, grid) + (_FAR * (1 - is_real)).unsqueeze(2)  # [B, M, L]
        count = min(self.topk, distances.shape[2])
        anchors = distances.topk(count, largest=False)[1].flatten(1)
        objects = (paddle.arange(anchors.shape[1]) // count).expand(anchors.shape)

        # A cell that two objects want goes to the nearer.
        won = gather_rows(distances.argmin(axis=1), anchors) == objects
        positive = won.astype("float32") * gather_rows(is_real, objects)
        targets = gather_rows(truth, objects)
        quality = iou(gather_rows(boxes, anchors), targets) * positive
        return Assignment(
            anchors, positive, objects, gather_rows(batch["gt_class"], objects), targets, quality
        )


def _distances(truth: Tensor, grid: AnchorGrid) -> Tensor:
    """The squared distance, in cells, from each of [B, M] objects to each of L cells."""
    centre_x, centre_y, width, height = centre_size(truth).split(4, axis=2)
    (x, y), strides = grid.points.unbind(1), grid.strides.flatten()
    ideal_stride = ((width * height).sqrt() / CELLS_ACROSS).maximum(strides.min()).minimum(strides.max())
    octaves = ideal_stride.log2() - strides.log2()
    across = ((centre_x - x).square() + (centre_y - y).square()) / strides.square()
    return across + (_OCTAVE_IN_CELLS * octaves).square()
