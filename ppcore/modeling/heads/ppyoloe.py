"""PP-YOLOE's efficient task-aligned head."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn
from paddle.nn.initializer import Assign, Constant, Initializer, Normal

from ppcore.config import register
from ppcore.modeling.assigners.dense import Assigner, Assignment
from ppcore.modeling.feature_maps import at_strides
from ppcore.modeling.heads.distribution import DistributionHead, DistributionOutputs
from ppcore.modeling.layers import Activation, ConvNorm, RepVggBlock, prior_bias
from ppcore.modeling.losses.boxes import DistributionFocalLoss, GIoULoss
from ppcore.modeling.losses.scores import VarifocalLoss, normaliser
from ppcore.ops.nms import NMS
from ppcore.structures import Array, Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows

LossWeights: TypeAlias = Mapping[Literal["class", "iou", "dfl"], float]

_LOSS_WEIGHTS = {"class": 1.0, "iou": 2.5, "dfl": 0.5}


class GatedConv(nn.Layer):
    """Scales each channel by a sigmoid of the map's channel `means`, then applies `conv`."""

    def __init__(self, channels: int, conv: nn.Layer, spread: float = 0.001) -> None:
        super().__init__()
        self.fc = nn.Conv2D(channels, channels, 1, weight_attr=Normal(std=spread))
        self.conv = conv

    def forward(self, x: Tensor, means: Tensor) -> Tensor:
        return self.conv(x * F.sigmoid(self.fc(means)))


def gated_stems(
    widths: Sequence[int], act: Activation, kind: str | None = "convbn", spread: float = 0.001
) -> nn.LayerList:
    """A `GatedConv` for each level, of a kind that `attn_conv` names."""

    def conv(width: int) -> nn.Layer:
        if kind == "repvgg":
            return RepVggBlock(width, act)
        return ConvNorm(width, width, act=act) if kind else nn.Identity()

    return nn.LayerList([GatedConv(width, conv(width), spread) for width in widths])


def predictors(
    widths: Sequence[int], outputs: int, weight: Initializer | None = None, bias: Initializer | None = None
) -> nn.LayerList:
    """A 3x3 convolution for each level."""
    return nn.LayerList(
        [nn.Conv2D(width, outputs, 3, padding=1, weight_attr=weight, bias_attr=bias) for width in widths]
    )


def fixed_projection(head: nn.Layer, bins: Array) -> nn.ParameterDict:
    """Checkpoints hold the values of a distribution's bins as the fixed `weight` of a convolution."""
    values = bins.astype(np.float32).reshape(1, -1, 1, 1)
    attr = ParamAttr(initializer=Assign(values), trainable=False)
    return nn.ParameterDict({"weight": head.create_parameter(list(values.shape), attr)})


def weighted_terms(terms: Mapping[str, Tensor], weights: Mapping[Any, float]) -> dict[str, Tensor]:
    """The weighted total of the `class`, `iou` and `dfl` terms, and each as it is under its logged name."""
    total = paddle.add_n([term * weights[name] for name, term in terms.items()])
    return {"loss": total, "loss_cls": terms["class"], "loss_iou": terms["iou"], "loss_dfl": terms["dfl"]}


@register
class PPYOLOEHead(DistributionHead):
    """An anchor-free head with varifocal, GIoU and distribution focal losses.

    Args:
        num_classes: Classes to tell apart.
        act: Activation.
        fpn_strides: The levels to predict from; null takes all that the neck gives.
        grid_cell_scale: Side, in strides, of the anchor squares that the static assigner matches.
        grid_cell_offset: Where an anchor point sits in its cell, from 0 to 1.
        reg_max: The farthest that a side can be from its point, in strides.
        static_assigner_epoch: Epochs for which `static_assigner` is used.
        static_assigner: Chooses the positives at first.
        assigner: Chooses them afterwards.
        nms: How duplicates are suppressed.
        loss_weight: Weights of the `class`, `iou` and `dfl` terms in the total.
        reg_range: [first, last + 1] of a side's distances, in place of `reg_max`. With a first one below 0,
            a point can answer for an object that it lies just outside.
        attn_conv: What follows each gate: a 1x1 convolution, a RepVGG block, or nothing.
    """

    __inject__ = ("static_assigner", "assigner", "nms")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        act: Activation = "swish",
        fpn_strides: Sequence[int] | None = None,
        grid_cell_scale: float = 5.0,
        grid_cell_offset: float = 0.5,
        reg_max: int = 16,
        static_assigner_epoch: int = 4,
        static_assigner: Assigner = "ATSSAssigner",
        assigner: Assigner = "TaskAlignedAssigner",
        nms: NMS = "MultiClassNMS",
        loss_weight: LossWeights | None = None,
        reg_range: tuple[int, int] | None = None,
        attn_conv: Literal["convbn", "repvgg"] | None = "convbn",
    ) -> None:
        levels = at_strides(input_shape, fpn_strides, "fpn_strides")
        strides = [input_shape[level].stride for level in levels]
        assigners = (static_assigner, assigner)
        super().__init__(
            levels, strides, grid_cell_offset, grid_cell_scale, assigners, static_assigner_epoch, nms
        )
        self.loss_weight = _LOSS_WEIGHTS | dict(loss_weight or {})
        self.first_bin, end = reg_range or (0, reg_max + 1)
        self.bins = end - self.first_bin
        if self.bins < 2:
            raise ValueError("reg_range or reg_max must allow at least two distances.")
        widths = [input_shape[level].channels for level in levels]

        zero = Constant(0.0)
        self.stem_cls, self.stem_reg = (gated_stems(widths, act, attn_conv) for _ in range(2))
        self.pred_cls = predictors(widths, num_classes, zero, prior_bias())
        self.pred_reg = predictors(widths, 4 * self.bins, zero, Constant(1.0))
        self.proj_conv = fixed_projection(self, np.arange(self.first_bin, end))

    def predict_level(self, index: int, feature: Tensor) -> tuple[Tensor, Tensor]:
        means = F.adaptive_avg_pool2d(feature, 1)
        logits = self.pred_cls[index](self.stem_cls[index](feature, means) + feature)
        return F.sigmoid(logits.astype("float32")), self.pred_reg[index](self.stem_reg[index](feature, means))

    def bin_distances(self) -> Tensor:
        return self.proj_conv["weight"].flatten()

    def loss(self, outputs: DistributionOutputs, batch: Batch) -> dict[str, Tensor]:
        """An auxiliary head chooses the positives of both heads, and its terms are added to this one's."""
        if outputs.auxiliary is None:
            return self._terms(outputs, self.assign(outputs, batch), batch)
        guide = DistributionOutputs(*outputs.auxiliary, outputs.grid)
        assignment = self.assign(outputs if batch["epoch"] < self.switch_epoch else guide, batch)
        own, guides = self._terms(outputs, assignment, batch), self._terms(guide, assignment, batch)
        return {name: term + guides[name] for name, term in own.items()}

    def _terms(self, outputs: DistributionOutputs, assignment: Assignment, batch: Batch) -> dict[str, Tensor]:
        """The terms are reported unweighted, and `loss_l1` is only reported."""
        found = self.positives(outputs, assignment, margin=0.01)
        quality, positive = found.assignment.quality, found.assignment.positive
        total = normaliser(quality.sum())
        scores = self.taught_scores(outputs, assignment, batch)
        picked = found.assignment.pick_labelled(scores)
        terms = {
            "class": VarifocalLoss()(scores, picked, quality, positive) / total,
            "iou": (GIoULoss()(found.boxes, found.target_boxes) * quality).sum() / total,
            "dfl": (DistributionFocalLoss()(found.sides, found.target_distances) * quality).sum() / total,
        }
        errors = (found.boxes.detach() - found.target_boxes).abs().mean(axis=2)
        mean_error = (errors * positive).sum() / positive.sum().clip(min=1)
        return weighted_terms(terms, self.loss_weight) | {"loss_l1": mean_error}

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        return {f"pred_cls.{name}": ClassRows(0, class_names) for name in self.pred_cls.state_dict()}
