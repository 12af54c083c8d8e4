"""PP-YOLOE-R's head and assigner. A rectangle is (centre x, centre y, width, height, radians)."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.nn.initializer import Assign, Constant, Normal

from ppcore.config import register
from ppcore.modeling.assigners.dense import Assignment, TaskAlignment, Truth
from ppcore.modeling.feature_maps import at_strides
from ppcore.modeling.geometry import AnchorGrid, anchor_grid, gather_rows
from ppcore.modeling.heads.ppyoloe import (
    LossWeights,
    fixed_projection,
    gated_stems,
    predictors,
    weighted_terms,
)
from ppcore.modeling.layers import Activation, flatten_levels, prior_bias
from ppcore.modeling.losses.boxes import DistributionFocalLoss, gaussian_distance
from ppcore.modeling.losses.ignore_regions import without_ignored
from ppcore.modeling.losses.scores import VarifocalLoss, normaliser
from ppcore.ops.nms import MultiClassNMS
from ppcore.ops.rotated import corners_of, pairwise_rotated_iou
from ppcore.processors.shapes import RectanglePostProcess
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows

_RIGHT_ANGLE = math.pi / 2
_LOSS_WEIGHTS = {"class": 1.0, "iou": 2.5, "dfl": 0.05}


class RotatedOutputs(NamedTuple):
    """One prediction for each of the L anchor points."""

    scores: Tensor  # [B, L, C] from 0 to 1
    rectangles: Tensor  # [B, L, 5] in the input's pixels
    angles: Tensor  # [B, L, bins] logits
    grid: AnchorGrid


@register
@dataclass(frozen=True)
class RotatedTaskAlignedAssigner(TaskAlignment):
    """`TaskAlignedAssigner` for rotated boxes. Their IoUs are worked out on the host."""

    @paddle.no_grad()
    def __call__(self, scores: Tensor, boxes: Tensor, grid: AnchorGrid, batch: Batch) -> Assignment:
        """`boxes`, and those of the result, are rectangles."""
        truth = Truth.of(batch)._replace(boxes=_rectangles(batch["gt_corners"]))
        pairs = zip(batch["gt_corners"].numpy(), boxes.numpy(), strict=True)
        overlaps = np.stack([pairwise_rotated_iou(wanted, corners_of(found)) for wanted, found in pairs])
        return self._assign(scores, paddle.to_tensor(overlaps, "float32"), grid, truth)

    def _eligible(self, grid: AnchorGrid, truth: Truth) -> Tensor:
        centre_x, centre_y, width, height, angle = truth.boxes.split(5, axis=2)
        x, y = grid.points[:, 0] - centre_x, grid.points[:, 1] - centre_y
        along, across = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
        within = (2 * along.abs() <= width) & (2 * across.abs() <= height)
        return within.astype("float32") * truth.real.unsqueeze(2)


def _rectangles(corners: Tensor) -> Tensor:
    """From [..., 4, 2] corners. The width is the side whose angle is from 0 to below a right angle."""
    first, second, third, _ = corners.unbind(-2)
    sides = paddle.stack([second - first, third - second], axis=-2).square().sum(axis=-1).sqrt()
    run, rise = (second - first).split(2, axis=-1)
    turns = paddle.atan2(rise, run) / _RIGHT_ANGLE
    whole = (turns + 1e-4).floor()  # so that rounding does not stand an upright box on its side
    sides = paddle.where((whole % 2 == 0).expand(sides.shape), sides, sides.flip(-1))
    return paddle.concat([corners.mean(axis=-2), sides, (turns - whole).clip(min=0) * _RIGHT_ANGLE], axis=-1)


@register
class PPYOLOERHead(nn.Layer):
    """An anchor-free head for rotated boxes, whose angle is a distribution over a right angle.

    Args:
        num_classes: Classes to tell apart.
        angle_max: Steps into which the right angle is divided.
        act: Activation.
        fpn_strides: The levels to predict from; null takes all that the neck gives.
        assigner: Chooses the positives.
        nms: How duplicates are suppressed.
        loss_weight: Weights of the `class`, `iou` (ProbIoU) and `dfl` (angle) terms in the total.
    """

    predicts = "rotated"
    __inject__ = ("assigner", "nms")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        angle_max: int = 90,
        act: Activation = "swish",
        fpn_strides: Sequence[int] | None = None,
        assigner: RotatedTaskAlignedAssigner = "RotatedTaskAlignedAssigner",
        nms: MultiClassNMS = "MultiClassNMS",
        loss_weight: LossWeights | None = None,
    ) -> None:
        super().__init__()
        if angle_max < 1:
            raise ValueError("angle_max must be at least 1.")
        self.levels = at_strides(input_shape, fpn_strides, "fpn_strides")
        self.strides = [input_shape[level].stride for level in self.levels]
        self.angle_max, self.assigner = angle_max, assigner
        self.loss_weight = _LOSS_WEIGHTS | dict(loss_weight or {})
        self.postprocess = RectanglePostProcess(nms)

        widths, small = [input_shape[level].channels for level in self.levels], Normal(std=0.01)
        self.stem_cls, self.stem_reg, self.stem_angle = (
            gated_stems(widths, act, spread=0.01) for _ in range(3)
        )
        self.pred_cls = predictors(widths, num_classes, small, prior_bias())
        self.pred_reg = predictors(widths, 4, small)
        upright = Assign(np.array([10] + [1] * angle_max, np.float32))
        self.pred_angle = predictors(widths, angle_max + 1, Constant(0.0), upright)
        self.angle_proj_conv = fixed_projection(self, np.linspace(0, _RIGHT_ANGLE, angle_max + 1))

    def forward(self, features: Sequence[Tensor]) -> RotatedOutputs:
        chosen, classes, places, angles = [features[level] for level in self.levels], [], [], []
        for index, x in enumerate(chosen):
            means = F.adaptive_avg_pool2d(x, 1)
            classes.append(self.pred_cls[index](self.stem_cls[index](x, means) + x))
            places.append(self.pred_reg[index](self.stem_reg[index](x, means)))
            angles.append(self.pred_angle[index](self.stem_angle[index](x, means)))
        grid, angle_logits = anchor_grid(chosen, self.strides), flatten_levels(angles).astype("float32")
        shifts, sizes = flatten_levels(places).astype("float32").split(2, axis=2)
        angle = F.softmax(angle_logits) @ self.angle_proj_conv["weight"].reshape([-1, 1])
        parts = [
            grid.points + shifts * grid.strides,
            (F.elu(sizes) + 1) * grid.strides,
            angle.astype("float32"),
        ]
        scores = F.sigmoid(flatten_levels(classes).astype("float32"))
        return RotatedOutputs(scores, paddle.concat(parts, axis=2), angle_logits, grid)

    def decode(self, outputs: RotatedOutputs, batch: Batch) -> dict[str, Tensor]:
        """`boxes` are upright around the rectangles, which are the `codes`."""
        centres, width, height, angle = outputs.rectangles.split([2, 1, 1, 1], axis=2)
        cos, sin = angle.cos(), angle.sin()
        reach = paddle.concat([width * cos + height * sin, width * sin + height * cos], axis=2) / 2
        boxes = paddle.concat([centres - reach, centres + reach], axis=2)
        return {"boxes": boxes, "scores": outputs.scores, "codes": outputs.rectangles}

    def loss(self, outputs: RotatedOutputs, batch: Batch) -> dict[str, Tensor]:
        """The terms are reported unweighted."""
        found = self.assigner(outputs.scores, outputs.rectangles, outputs.grid, batch)
        quality, positive, total = found.quality, found.positive, normaliser(found.quality.sum())
        scores = without_ignored(
            outputs.scores, lambda: _upright(outputs.rectangles), found.anchors, positive, batch
        )
        picked = found.pick_labelled(scores)
        misses = gaussian_distance(gather_rows(outputs.rectangles, found.anchors), found.boxes)
        steps = (found.boxes[..., 4:] * (self.angle_max / _RIGHT_ANGLE)).clip(max=self.angle_max - 0.01)
        turns = DistributionFocalLoss()(gather_rows(outputs.angles, found.anchors).unsqueeze(2), steps)
        terms = {
            "class": VarifocalLoss()(scores, picked, quality, positive) / total,
            "iou": (misses * quality).sum() / total,
            "dfl": (turns * positive).sum() / positive.sum().clip(min=1),
        }
        return weighted_terms(terms, self.loss_weight)

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        return {f"pred_cls.{name}": ClassRows(0, class_names) for name in self.pred_cls.state_dict()}


def _upright(rectangles: Tensor) -> Tensor:
    """[..., 4]: the xyxy box around each."""
    centres, sides, angles = rectangles.split([2, 2, 1], axis=-1)
    reach = (sides * angles.cos().abs() + sides.flip(-1) * angles.sin().abs()) / 2
    return paddle.concat([centres - reach, centres + reach], axis=-1)
