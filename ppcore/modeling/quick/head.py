"""An anchor-free head in which every cell predicts one box."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.nn.initializer import Constant, KaimingNormal, Normal

from ppcore.config import register
from ppcore.modeling.assigners import Assigner
from ppcore.modeling.geometry import AnchorGrid, anchor_grid, boxes_around, gather_rows, giou, side_distances
from ppcore.modeling.layers import flatten_levels
from ppcore.modeling.quick.assigner import CELLS_ACROSS
from ppcore.modeling.quick.edges import EdgeSnap
from ppcore.modeling.quick.sides import SideBins
from ppcore.processing.nms import NMS
from ppcore.processing.postprocess import DensePostProcess
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows

_PRIOR_SCORE = 0.01
_SIDE_WEIGHT, _EDGE_WEIGHT = 0.5, 0.3
_EDGE_STRIDE = 8
_MAX_LOG_SIZE = 6.0  # keeps the exponential finite


class PointOutputs(NamedTuple):
    """A prediction for each of the L cells of all levels."""

    logits: Tensor  # [B, L, C]
    boxes: Tensor  # [B, L, 4] xyxy in the input's pixels
    grid: AnchorGrid
    raw: Tensor  # [B, L, 4] or [B, L, 4 * bins], which the boxes are worked out from
    edges: Tensor | None  # [B, 4, H, W], for `EdgeSnap`


@register
class PointHead(nn.Layer):
    """Scores and a box for every cell. The levels share weights, so rare sizes learn from common ones.

    Args:
        num_classes: How many classes there are.
        num_convs: 3x3 convolutions before the predictions.
        box_weight: The box loss's weight against the class loss.
        assigner: Chooses the cells that learn each object.
        nms: How duplicates are suppressed.
        bins: Predict each side as a distribution over this many distances; 0 predicts a centre and a size.
        snap_to_edges: Move the sides of the coarser levels' boxes onto edges that are found at stride 8.
    """

    __inject__ = ("assigner", "nms")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int = 80,
        num_convs: int = 2,
        box_weight: float = 2.0,
        assigner: Assigner = "NearestCellAssigner",  # type: ignore[assignment]
        nms: NMS = "MultiClassNMS",  # type: ignore[assignment]
        bins: int = 0,
        snap_to_edges: bool = False,
    ) -> None:
        super().__init__()
        widths = sorted({level.channels for level in input_shape})
        if len(widths) > 1:
            raise ValueError(f"its levels must have one width, not {widths}. Use a neck such as LightFPN.")
        width = widths[0]
        self.side_bins = SideBins(bins) if bins else None
        self.strides = [level.stride for level in input_shape]
        self.box_weight, self.assigner = box_weight, assigner
        self.postprocess = DensePostProcess(nms, clip=True)

        convs = [nn.Conv2D(width, width, 3, padding=1, weight_attr=KaimingNormal()) for _ in range(num_convs)]
        self.tower = nn.Sequential(*(nn.Sequential(conv, nn.ReLU()) for conv in convs))
        self.scores = _predictor(width, num_classes, math.log(_PRIOR_SCORE / (1 - _PRIOR_SCORE)))
        self.boxes = _predictor(width, 4 * max(bins, 1), 0.0)
        can_snap = _EDGE_STRIDE in self.strides[:-1] and self.strides == sorted(self.strides)
        self.edges = EdgeSnap(width, _EDGE_STRIDE) if snap_to_edges and can_snap else None

    def forward(self, features: Sequence[Tensor]) -> PointOutputs:
        levels = [self.tower(feature) for feature in features]
        grid = anchor_grid(levels, self.strides)
        raw = flatten_levels([self.boxes(level) for level in levels]).astype("float32")
        if self.side_bins:
            boxes = boxes_around(grid.points, self.side_bins.distances(raw) * grid.strides)
        else:
            boxes = _from_centre_and_size(raw, grid)
        logits = flatten_levels([self.scores(level) for level in levels])
        edges = None if self.edges is None else self.edges(levels[self.strides.index(_EDGE_STRIDE)])
        return PointOutputs(logits, boxes, grid, raw, edges)

    def loss(self, outputs: PointOutputs, batch: Batch) -> dict[str, Tensor]:
        """Quality focal loss, so that a score says how good its box is; GIoU loss; and the sides' own."""
        logits, boxes = outputs.logits.astype("float32"), outputs.boxes.astype("float32")
        scores = F.sigmoid(logits)
        found = self.assigner(scores.detach(), boxes.detach(), outputs.grid, batch)
        targets = found.dense_scores(*logits.shape[1:])
        positives = found.positive.sum().clip(min=1)

        entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        loss_cls = (entropy * (scores - targets).square()).sum() / positives
        misfit = 1 - giou(gather_rows(boxes, found.anchors), found.boxes)
        loss_box = self.box_weight * (misfit * found.positive).sum() / positives
        terms = {"loss_cls": loss_cls, "loss_box": loss_box}
        if self.side_bins:
            points, strides = (F.embedding(found.anchors, values) for values in outputs.grid[:2])
            distances = side_distances(points, found.boxes) / strides
            surprise = self.side_bins.loss(gather_rows(outputs.raw, found.anchors), distances)
            terms["loss_dfl"] = _SIDE_WEIGHT * (surprise * found.positive).sum() / positives
        if self.edges is not None and outputs.edges is not None:
            is_real = (batch["gt_score"] > 0).astype("float32")
            surprise = self.edges.loss(outputs.edges, batch["gt_bbox"]) * is_real
            terms["loss_edge"] = _EDGE_WEIGHT * surprise.sum() / is_real.sum().clip(min=1)
        return {"loss": paddle.add_n(list(terms.values())), **terms}

    def decode(self, outputs: PointOutputs, batch: Batch) -> dict[str, Tensor]:
        boxes = outputs.boxes
        if self.edges is not None and outputs.edges is not None:
            fine = sum(outputs.grid.counts[: self.strides.index(_EDGE_STRIDE) + 1])
            boxes = paddle.concat(
                [boxes[:, :fine], self.edges.snapped(outputs.edges, boxes[:, fine:])], axis=1
            )
        return {"boxes": boxes, "scores": F.sigmoid(outputs.logits)}

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        return dict.fromkeys(("scores.weight", "scores.bias"), ClassRows(0, class_names))


def _from_centre_and_size(raw: Tensor, grid: AnchorGrid) -> Tensor:
    shift, log_size = raw.split(2, axis=2)
    centre = grid.points + shift * grid.strides
    reach = log_size.clip(max=_MAX_LOG_SIZE).exp() * (grid.strides * (CELLS_ACROSS / 2))
    return paddle.concat([centre - reach, centre + reach], axis=2)


def _predictor(in_channels: int, out_channels: int, start: float) -> nn.Conv2D:
    return nn.Conv2D(in_channels, out_channels, 1, weight_attr=Normal(std=0.01), bias_attr=Constant(start))
