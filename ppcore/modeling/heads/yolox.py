"""YOLOX's head."""

# A slot's default is the name of a class, which the builder replaces by an instance.
# mypy: disable-error-code="assignment"

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import ParamAttr, Tensor, nn
from paddle.regularizer import L2Decay

from ppcore.config import register
from ppcore.modeling.assigners.dense import Assigner, Assignment
from ppcore.modeling.backbones.cspdarknet import spatial_conv
from ppcore.modeling.feature_maps import at_strides
from ppcore.modeling.geometry import AnchorGrid, anchor_grid, corners, gather_rows, iou, sum_at
from ppcore.modeling.layers import flatten_levels
from ppcore.modeling.losses.ignore_regions import beyond_doubt, has_doubts, labelled_only
from ppcore.modeling.losses.scores import normaliser
from ppcore.modeling.necks.hybrid_encoder import silu_conv
from ppcore.ops.nms import NMS
from ppcore.processors.postprocess import DensePostProcess
from ppcore.structures import Batch, ShapeSpec
from ppcore.weights.class_rows import ClassRows

_WEIGHTS: dict[Any, float] = {"cls": 1.0, "obj": 1.0, "iou": 5.0, "l1": 1.0}
_UNLIKELY = math.log(0.01 / 0.99)  # the logit that every score starts at
_FIRST_LOG_SIZE, _LARGEST_LOG_SIZE = math.log(5), 20.0  # in strides; the second keeps an area finite


class YOLOXOutputs(NamedTuple):
    classes: Tensor  # [B, L, C] logits
    objectness: Tensor  # [B, L] logits
    boxes: Tensor  # [B, L, 4] xyxy in the input's pixels
    grid: AnchorGrid

    def scores(self) -> Tensor:
        return (F.sigmoid(self.classes) * F.sigmoid(self.objectness).unsqueeze(2)).sqrt()


def _tower(width: int, depthwise: bool, biases: Sequence[float]) -> nn.Layer:
    """Two convolutions, and a predictor that starts by giving `biases` everywhere."""
    bias = ParamAttr(
        initializer=nn.initializer.Assign(np.array(biases, np.float32)), regularizer=L2Decay(0.0)
    )
    predictor = nn.Conv2D(width, len(biases), 1, weight_attr=nn.initializer.Constant(0.0), bias_attr=bias)
    return nn.Sequential(*(spatial_conv(width, width, depthwise) for _ in range(2)), predictor)


@register
class YOLOXHead(nn.Layer):
    """An anchor-free head with a tower for the classes, and another for the box and its objectness.

    Args:
        num_classes: Classes to tell apart.
        width_mult: Multiplies `feat_channels`.
        depthwise: Split the 3 x 3 convolutions, as YOLOX-nano does.
        feat_channels: Channels of the towers.
        fpn_strides: The levels to predict from; null takes all that the neck gives.
        l1_epoch: From this epoch on, the corners' absolute errors are a loss too.
        assigner: Chooses the positives.
        nms: How duplicates are suppressed.
        loss_weight: Weights of the terms `cls`, `obj`, `iou` and `l1`.
    """

    __shared__ = ("width_mult",)
    __inject__ = ("assigner", "nms")

    def __init__(
        self,
        input_shape: Sequence[ShapeSpec],
        num_classes: int,
        assigner: Assigner,
        width_mult: float = 1.0,
        depthwise: bool = False,
        feat_channels: int = 256,
        fpn_strides: Sequence[int] | None = None,
        l1_epoch: int = 285,
        nms: NMS = "MultiClassNMS",
        loss_weight: Mapping[Literal["cls", "obj", "iou", "l1"], float] | None = None,
    ) -> None:
        super().__init__()
        self.levels = at_strides(input_shape, fpn_strides, "fpn_strides")
        self.strides = [input_shape[level].stride for level in self.levels]
        self.assigner, self.l1_epoch, self.postprocess = assigner, l1_epoch, DensePostProcess(nms)
        self.loss_weight = _WEIGHTS | dict(loss_weight or {})
        width, box = int(feat_channels * width_mult), [0.0, 0.0, _FIRST_LOG_SIZE, _FIRST_LOG_SIZE, _UNLIKELY]
        self.stem_conv = nn.LayerList([silu_conv(input_shape[each].channels, width) for each in self.levels])
        self.conv_cls = nn.LayerList(
            [_tower(width, depthwise, [_UNLIKELY] * num_classes) for _ in self.levels]
        )
        self.conv_reg = nn.LayerList([_tower(width, depthwise, box) for _ in self.levels])

    def forward(self, features: Sequence[Tensor]) -> YOLOXOutputs:
        stems = [self.stem_conv[index](features[level]) for index, level in enumerate(self.levels)]
        classes = flatten_levels([self.conv_cls[index](stem) for index, stem in enumerate(stems)])
        rest = flatten_levels([self.conv_reg[index](stem) for index, stem in enumerate(stems)])
        shifts, log_sizes, objectness = rest.astype("float32").split([2, 2, 1], axis=2)
        grid = anchor_grid(stems, self.strides)
        centres = grid.points + (shifts - 0.5) * grid.strides  # a shift counts from the cell's corner
        sizes = log_sizes.clip(max=_LARGEST_LOG_SIZE).exp() * grid.strides
        boxes = corners(paddle.concat([centres, sizes], axis=2))
        return YOLOXOutputs(classes.astype("float32"), objectness.squeeze(2), boxes, grid)

    def loss(self, outputs: YOLOXOutputs, batch: Batch) -> dict[str, Tensor]:
        with paddle.no_grad():
            chosen = self.assigner(outputs.scores(), outputs.boxes, outputs.grid, batch)
        boxes, logits = (gather_rows(each, chosen.anchors) for each in (outputs.boxes, outputs.classes))
        overlaps = iou(boxes, chosen.boxes)
        wanted = F.one_hot(chosen.labels, logits.shape[2]) * overlaps.detach().unsqueeze(2)
        classes = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        errors = (boxes - chosen.boxes).abs().sum(axis=2) / outputs.grid.strides.flatten()[chosen.anchors]
        sums = {
            "cls": labelled_only(classes, batch).sum(axis=2) * chosen.positive,
            "obj": _objectness_losses(outputs, chosen, batch),
            "iou": (1 - overlaps.square()) * chosen.positive,
            "l1": errors * chosen.positive * float(batch["epoch"] >= self.l1_epoch),
        }
        count = normaliser(chosen.positive.sum())
        terms = {name: each.sum() / count for name, each in sums.items()}
        total = paddle.add_n([term * self.loss_weight[name] for name, term in terms.items()])
        return {"loss": total, **{f"loss_{name}": term for name, term in terms.items()}}

    def decode(self, outputs: YOLOXOutputs, batch: Batch) -> dict[str, Tensor]:
        return {"boxes": outputs.boxes, "scores": outputs.scores()}

    def class_rows(self, class_names: Sequence[str]) -> dict[str, ClassRows]:
        names = [
            f"conv_cls.{index}.2.{part}" for index in range(len(self.levels)) for part in ("weight", "bias")
        ]
        return dict.fromkeys(names, ClassRows(0, class_names))


def _objectness_losses(outputs: YOLOXOutputs, chosen: Assignment, batch: Batch) -> Tensor:
    """[B, L]. A doubtful object, or one of a class that has no labels, is not taught as background."""
    positive = sum_at(chosen.anchors, chosen.positive, outputs.objectness.shape[1])
    is_taught = paddle.ones_like(positive)
    if has_doubts(batch):
        is_taught *= beyond_doubt(outputs.boxes, batch)
    if "gt_labelled" in batch:
        is_taught *= gather_rows(batch["gt_labelled"], outputs.classes.argmax(axis=2))
    losses = F.binary_cross_entropy_with_logits(outputs.objectness, positive, reduction="none")
    return losses * paddle.maximum(is_taught, positive)
