"""An anchor-free head in which every cell predicts one box."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.assigners.dense import Assigner
from ppcore.modeling.assigners.quick import CELLS_ACROSS
from ppcore.modeling.geometry import AnchorGrid, anchor_grid, boxes_around, gather_rows, giou, side_distances
from ppcore.modeling.heads.quick_branch import ShapeBranch, ShapeOutputs, conv_relu, predictor, weighted_mean
from ppcore.modeling.heads.quick_edges import DETAIL_STRIDE, LEVEL_STRIDE, EdgeSnap, FineEdgeSnap, Guesses
from ppcore.modeling.heads.quick_sides import SideBins
from ppcore.modeling.layers import flatten_levels
from ppcore.modeling.losses.ignore_regions import without_ignored
from ppcore.ops.nms import NMS, MultiClassNMS
from ppcore.processors.postprocess import DensePostProcess
from ppcore.processors.shapes import ShapePostProcess
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows

_PRIOR_SCORE = 0.01
_SIDE_WEIGHT = 0.5
_MAX_LOG_SIZE = 6.0  # keeps the exponential finite


class PointOutputs(NamedTuple):
    """A prediction for each of the L cells of all levels."""

    logits: Tensor  # [B, L, C]
    boxes: Tensor  # [B, L, 4] xyxy in the input's pixels
    grid: AnchorGrid
    raw: Tensor  # [B, L, 4] or [B, L, 4 * bins], which the boxes are worked out from
    edges: Tensor | None  # [B, 4, H, W], for `EdgeSnap`
    shapes: ShapeOutputs | None = None


@register
class PointHead(nn.Layer):
    """Scores and a box for every cell. The levels share weights, so rare sizes learn from common ones.

    Args:
        num_classes: How many classes there are.
        num_convs: 3x3 convolutions before the predictions.
        box_weight: The weight of the boxes' GIoU loss.
        assigner: Chooses the cells that learn each object.
        nms: How duplicates are suppressed.
        bins: Predict each side as a distribution over this many distances; 0 predicts a centre and a size.
        snap_to_edges: Move the sides of the coarser levels' boxes onto edges that are found at stride 8.
        branch: Adds a shape to each box: `MaskBranch`, `RotationBranch` or `KeypointBranch`.
        min_stride: Finer levels than this predict no boxes, and serve only the branch.
        score_weight: The weight of the scores' quality focal loss.
        softmax_weight: That of a cross-entropy between the classes, which tells like ones apart sooner.
        edge_channels: Draw the edges at stride 4, with layers of this width, and snap small boxes too.
            It takes effect if the backbone returns its stage at that stride.
    """

    __inject__ = ("assigner", "nms", "branch")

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
        branch: ShapeBranch | None = None,
        min_stride: int = 1,
        score_weight: float = 1.0,
        softmax_weight: float = 0.0,
        edge_channels: int = 0,
    ) -> None:
        super().__init__()
        widths = sorted({level.channels for level in input_shape})
        if len(widths) > 1:
            raise ValueError(f"its levels must have one width, not {widths}. Use a neck such as LightFPN.")
        if edge_channels < 0:
            raise ValueError(f"edge_channels cannot be negative, as {edge_channels} is.")
        self.width = width = widths[0]
        self.side_bins = SideBins(bins) if bins else None
        self.levels = [place for place, level in enumerate(input_shape) if level.stride >= min_stride]
        if not self.levels:
            raise ValueError(f"min_stride is {min_stride}, and the neck has no level so coarse. Lower it.")
        self.strides = [input_shape[place].stride for place in self.levels]
        self.box_weight, self.assigner, self.edge_channels = box_weight, assigner, edge_channels
        self.score_weight, self.softmax_weight = score_weight, softmax_weight
        self.postprocess = _postprocess(nms, branch)

        self.tower = nn.Sequential(*(conv_relu(width, width) for _ in range(num_convs)))
        self.scores = predictor(width, num_classes, math.log(_PRIOR_SCORE / (1 - _PRIOR_SCORE)))
        self.boxes = predictor(width, 4 * max(bins, 1))
        can_snap = LEVEL_STRIDE in self.strides[:-1] and self.strides == sorted(self.strides)
        self.edges = EdgeSnap(width) if snap_to_edges and can_snap else None
        self.branch = branch

    def takes_detail(self, stage: ShapeSpec) -> bool:
        """Offer the backbone's finest stage. If it is taken, `forward` needs its output as `detail`."""
        if self.edges is None or not self.edge_channels or stage.stride != DETAIL_STRIDE:
            return False
        self.edges = FineEdgeSnap(self.width, stage.channels, self.edge_channels)
        return True

    def forward(self, features: Sequence[Tensor], detail: Tensor | None = None) -> PointOutputs:
        levels = [self.tower(features[place]) for place in self.levels]
        grid = anchor_grid(levels, self.strides)
        raw = flatten_levels([self.boxes(level) for level in levels]).astype("float32")
        if self.side_bins:
            boxes = boxes_around(grid.points, self.side_bins.distances(raw) * grid.strides)
        else:
            boxes = _from_centre_and_size(raw, grid)
        logits = flatten_levels([self.scores(level) for level in levels])
        edges = None if self.edges is None else self.edges(levels[self.strides.index(LEVEL_STRIDE)], detail)
        shapes = None if self.branch is None else self.branch(features[0], levels)
        return PointOutputs(logits, boxes, grid, raw, edges, shapes)

    def loss(self, outputs: PointOutputs, batch: Batch) -> dict[str, Tensor]:
        """Quality focal loss, so that a score says how good its box is; GIoU loss; and the sides' own."""
        logits, boxes = outputs.logits.astype("float32"), outputs.boxes.astype("float32")
        scores = F.sigmoid(logits)
        found = self.assigner(scores.detach(), boxes.detach(), outputs.grid, batch)
        predicted = gather_rows(boxes, found.anchors)
        points, strides = (F.embedding(found.anchors, values) for values in outputs.grid[:2])

        misfit = 1 - giou(predicted, found.boxes)
        terms = {"loss_box": self.box_weight * weighted_mean(misfit, found.positive)}
        if self.softmax_weight:
            surprise = F.cross_entropy(gather_rows(logits, found.anchors), found.labels, reduction="none")
            terms["loss_softmax"] = self.softmax_weight * weighted_mean(surprise, found.positive)
        if self.side_bins:
            distances = side_distances(points, found.boxes) / strides
            surprise = self.side_bins.loss(gather_rows(outputs.raw, found.anchors), distances)
            terms["loss_dfl"] = _SIDE_WEIGHT * weighted_mean(surprise, found.positive)
        if self.edges is not None and outputs.edges is not None:
            guesses = Guesses(predicted.detach(), points, strides)
            terms["loss_edge"], quality = self.edges.loss(outputs.edges, guesses, found, batch)
            found = replace(found, quality=quality)

        targets, positives = found.dense_scores(*logits.shape[1:]), found.positive.sum().clip(min=1)
        scores = without_ignored(scores, lambda: boxes, found.anchors, found.positive, batch)
        entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        loss_cls = self.score_weight * (entropy * (scores - targets).square()).sum() / positives
        terms = {"loss_cls": loss_cls, **terms}
        if self.branch is not None and outputs.shapes is not None:
            terms |= self.branch.loss(outputs.shapes, boxes.detach(), found, batch)
        return {"loss": paddle.add_n(list(terms.values())), **terms}

    def decode(self, outputs: PointOutputs, batch: Batch) -> dict[str, Tensor]:
        boxes = outputs.boxes
        if self.edges is not None and outputs.edges is not None:
            place = self.strides.index(LEVEL_STRIDE)
            boxes = self.edges.snapped(outputs.edges, boxes, outputs.grid, place)
        decoded = {"boxes": boxes, "scores": F.sigmoid(outputs.logits)}
        if outputs.shapes is not None:
            decoded["codes"] = outputs.shapes.codes
            if outputs.shapes.maps is not None:
                decoded["maps"] = outputs.shapes.maps
        return decoded

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        return dict.fromkeys(("scores.weight", "scores.bias"), ClassRows(0, class_names))


def _from_centre_and_size(raw: Tensor, grid: AnchorGrid) -> Tensor:
    shift, log_size = raw.split(2, axis=2)
    centre = grid.points + shift * grid.strides
    reach = log_size.clip(max=_MAX_LOG_SIZE).exp() * (grid.strides * (CELLS_ACROSS / 2))
    return paddle.concat([centre - reach, centre + reach], axis=2)


def _postprocess(nms: NMS, branch: ShapeBranch | None) -> DensePostProcess | ShapePostProcess:
    if branch is None:
        return DensePostProcess(nms, clip=True)
    if not isinstance(nms, MultiClassNMS):
        raise ValueError(f"with a branch, nms takes MultiClassNMS, not {type(nms).__name__}.")
    return branch.postprocess(nms)
