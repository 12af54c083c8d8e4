"""FCOS's head and its loss."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.modeling.assigners.dense import Truth, inside, near_centre
from ppcore.modeling.assigners.overlap import Match
from ppcore.modeling.feature_maps import at_strides
from ppcore.modeling.geometry import AnchorGrid, anchor_grid, boxes_around, side_distances
from ppcore.modeling.heads.towers import FCOSFeat, add_level_scales, predictor
from ppcore.modeling.layers import flatten_levels, prior_bias
from ppcore.modeling.losses.ignore_regions import labelled_only
from ppcore.modeling.losses.scores import FocalLoss, normaliser
from ppcore.ops.nms import NMS
from ppcore.processors.postprocess import DensePostProcess
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows

_FAR = 1e9


class FCOSOutputs(NamedTuple):
    """One prediction for each of the L anchor points."""

    scores: Tensor  # [B, L, C] from 0 to 1
    distances: Tensor  # [B, L, 4] to the left, top, right and bottom, in strides
    quality: Tensor  # [B, L] logits
    grid: AnchorGrid

    def boxes(self) -> Tensor:
        return boxes_around(self.grid.points, self.distances * self.grid.strides)


def _area(distances: Tensor) -> Tensor:
    left, top, right, bottom = distances.unbind(-1)
    return (left + right) * (top + bottom)


@register
@dataclass(frozen=True)
class FCOSLoss:
    """A focal loss on classes, an overlap loss on boxes, and cross-entropy on each box's quality.

    Args:
        loss_alpha: The focal loss's weight of the positives.
        loss_gamma: Its power of the error.
        iou_loss_type: `giou` and `linear_iou` are one less that overlap, and `iou` is minus its logarithm.
        reg_weights: The boxes' weight in the total.
        quality: What the quality learns: how central its point is in the object, or its box's IoU.
    """

    loss_alpha: float = 0.25
    loss_gamma: float = 2.0
    iou_loss_type: Literal["giou", "linear_iou", "iou"] = "giou"
    reg_weights: float = 1.0
    quality: Literal["centerness", "iou"] = "centerness"

    def __call__(self, outputs: FCOSOutputs, match: Match, batch: Batch) -> dict[str, Tensor]:
        grid, positive = outputs.grid, match.positive
        wanted = (side_distances(grid.points, match.of_objects(batch["gt_bbox"])) / grid.strides).clip(
            min=1e-6
        )
        overlap, misfit = self._overlap_and_misfit(outputs.distances, wanted)
        if self.quality == "iou":
            quality, weights = overlap.detach(), positive
        else:
            before, after = wanted.split(2, axis=2)
            quality = (paddle.minimum(before, after) / paddle.maximum(before, after)).prod(axis=2).sqrt()
            weights = quality * positive
        scores = labelled_only(outputs.scores, batch) * (positive + match.negative).unsqueeze(2)
        classes = FocalLoss(self.loss_alpha, self.loss_gamma)(
            scores, match.of_objects(batch["gt_class"]), positive
        )
        count = normaliser(positive.sum())
        terms = {
            "loss_cls": classes / count,
            "loss_box": (misfit * weights).sum() * self.reg_weights / normaliser(weights.sum()),
            "loss_quality": F.binary_cross_entropy_with_logits(outputs.quality, quality, positive, "sum")
            / count,
        }
        return {"loss": paddle.add_n(list(terms.values())), **terms}

    def _overlap_and_misfit(self, found: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """Both boxes hold the point. The added square stride smooths the ratio for small ones."""
        shared = _area(paddle.minimum(found, wanted))
        union = _area(found) + _area(wanted) - shared
        overlap = (shared + 1) / (union + 1)
        if self.iou_loss_type == "giou":
            return overlap, 2 - overlap - union / (_area(paddle.maximum(found, wanted)) + 1e-7)
        return overlap, -overlap.log() if self.iou_loss_type == "iou" else 1 - overlap


@register
class FCOSHead(nn.Layer):
    """An anchor-free head: each point gives classes, the distances to a box's sides, and that box's quality.

    Args:
        num_classes: Classes to tell apart.
        fcos_feat: The towers in front of the predictors.
        fcos_loss: The loss.
        nms: How duplicates are suppressed.
        fpn_stride: The levels to predict from; null takes all that the neck gives.
        prior_prob: The class probability at the start of training.
        centerness_on_reg: The quality is read from the boxes' tower, and not from the classes'.
        num_shift: Where an anchor point sits in its cell, from 0 to 1.
        sqrt_score: Report the square root of the class score times the quality.
        object_sizes_boundary: Between each level and the next, how far in pixels a point's farthest side is.
        center_sampling_radius: Only points this many strides from an object's centre learn it; 0 is any.
    """

    __inject__ = ("fcos_feat", "fcos_loss", "nms")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        fcos_feat: FCOSFeat = "FCOSFeat",
        fcos_loss: FCOSLoss = "FCOSLoss",
        nms: NMS = "MultiClassNMS",
        fpn_stride: Sequence[int] | None = None,
        prior_prob: float = 0.01,
        centerness_on_reg: bool = True,
        num_shift: float = 0.5,
        sqrt_score: bool = False,
        object_sizes_boundary: Sequence[float] = (64, 128, 256, 512),
        center_sampling_radius: float = 1.5,
    ) -> None:
        super().__init__()
        self.levels = at_strides(input_shape, fpn_stride, "fpn_stride")
        self.strides = [input_shape[level].stride for level in self.levels]
        if len(object_sizes_boundary) != len(self.levels) - 1:
            raise ValueError(
                f"object_sizes_boundary needs {len(self.levels) - 1} numbers, to part the levels."
            )
        self.fcos_feat, self.criterion, self.postprocess = fcos_feat, fcos_loss, DensePostProcess(nms)
        self.quality_tower, self.num_shift, self.sqrt_score = int(centerness_on_reg), num_shift, sqrt_score
        self.reaches, self.radius = [0, *object_sizes_boundary, _FAR], center_sampling_radius or _FAR
        self.fcos_head_cls = predictor(fcos_feat.width, num_classes, prior_bias(prior_prob))
        self.fcos_head_reg = predictor(fcos_feat.width, 4)
        self.fcos_head_centerness = predictor(fcos_feat.width, 1)
        self.scales = add_level_scales(self, self.strides)

    def forward(self, features: Sequence[Tensor]) -> FCOSOutputs:
        chosen = [features[level] for level in self.levels]
        towers = [self.fcos_feat(feature) for feature in chosen]
        logits = flatten_levels([self.fcos_head_cls(pair[0]) for pair in towers])
        quality = flatten_levels([self.fcos_head_centerness(pair[self.quality_tower]) for pair in towers])
        distances = [
            self.fcos_head_reg(towers[index][1]).astype("float32") * self._sub_layers[name]["scale_reg"]
            for index, name in enumerate(self.scales)
        ]
        return FCOSOutputs(
            F.sigmoid(logits.astype("float32")),
            F.relu(flatten_levels(distances)),
            quality.squeeze(2).astype("float32"),
            anchor_grid(chosen, self.strides, self.num_shift),
        )

    def loss(self, outputs: FCOSOutputs, batch: Batch) -> dict[str, Tensor]:
        return self.criterion(outputs, self._assign(outputs, batch), batch)

    @paddle.no_grad()
    def _assign(self, outputs: FCOSOutputs, batch: Batch) -> Match:
        """Of the objects that suit a point and its level, it learns the smallest."""
        grid, truth = outputs.grid, Truth.of(batch)
        least, most = (
            paddle.concat(
                [paddle.full([count], limits[level], "float32") for level, count in enumerate(grid.counts)]
            )
            for limits in (self.reaches, self.reaches[1:])
        )
        x, y = grid.points.unbind(1)
        left, top, right, bottom = truth.boxes.split(4, axis=2)
        reach = paddle.maximum(paddle.maximum(x - left, right - x), paddle.maximum(y - top, bottom - y))
        suits = inside(grid.points, truth.boxes.unsqueeze(2)) * near_centre(grid, truth, self.radius)
        claims = (
            suits
            * ((least < reach) & (reach < most)).astype("float32")
            / ((right - left) * (bottom - top) + 1)
        )
        strongest = claims.max(axis=1)
        return Match.of(claims.argmax(axis=1), strongest > 0, strongest == 0, outputs.boxes(), batch)

    def decode(self, outputs: FCOSOutputs, batch: Batch) -> dict[str, Tensor]:
        scores = outputs.scores * F.sigmoid(outputs.quality).unsqueeze(2)
        return {"boxes": outputs.boxes(), "scores": scores.sqrt() if self.sqrt_score else scores}

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        return dict.fromkeys(["fcos_head_cls.weight", "fcos_head_cls.bias"], ClassRows(0, class_names))
