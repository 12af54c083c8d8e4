"""What the quick head adds to each box to give a mask, a rotated box or keypoints."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import paddle
from paddle import Tensor, nn
from paddle.nn.initializer import Constant, KaimingNormal, Normal

from ppcore.modeling.assigners.dense import Assignment
from ppcore.modeling.layers import flatten_levels
from ppcore.ops.nms import MultiClassNMS
from ppcore.processors.shapes import ShapePostProcess
from ppcore.structures import Batch


class ShapeOutputs(NamedTuple):
    codes: Tensor  # [B, L, n]: each cell's shape, relative to its box
    maps: Tensor | None  # [B, K, H, W] of the finest level, which all objects share


class ShapeBranch(nn.Layer):
    """A few numbers for each cell, and for some shapes a few maps of the whole image.

    They become shapes only after NMS, outside the network, so the graph needs no custom operator.
    """

    predicts: ClassVar[str]
    """The `shape` of the labels that it learns."""

    def __init__(self, width: int, codes: int, maps: nn.Layer | None = None) -> None:
        super().__init__()
        self.codes = nn.Sequential(conv_relu(width, width), predictor(width, codes))
        self.maps = maps

    def forward(self, finest: Tensor, levels: Sequence[Tensor]) -> ShapeOutputs:
        """`finest` is the neck's first level, and `levels` are what the boxes are predicted from."""
        codes = flatten_levels([self.codes(level) for level in levels]).astype("float32")
        return ShapeOutputs(codes, None if self.maps is None else self.maps(finest).astype("float32"))

    def loss(
        self, outputs: ShapeOutputs, boxes: Tensor, found: Assignment, batch: Batch
    ) -> dict[str, Tensor]:
        """Named terms. `boxes` [B, L, 4] are the predicted ones, without their gradient."""
        raise NotImplementedError

    def postprocess(self, nms: MultiClassNMS) -> ShapePostProcess:
        raise NotImplementedError


def conv_relu(in_channels: int, out_channels: int) -> nn.Sequential:
    conv = nn.Conv2D(in_channels, out_channels, 3, padding=1, weight_attr=KaimingNormal())
    return nn.Sequential(conv, nn.ReLU())


def predictor(in_channels: int, out_channels: int, start: float = 0.0) -> nn.Conv2D:
    return nn.Conv2D(in_channels, out_channels, 1, weight_attr=Normal(std=0.01), bias_attr=Constant(start))


def bilinear_weights(places: Tensor, count: int) -> Tensor:
    """The [..., count] weights that read a row of cells at [...] places. Cell 0 spans 0 to 1."""
    centres = paddle.arange(count, dtype="float32") + 0.5
    return (1 - (places.clip(0.5, count - 0.5).unsqueeze(-1) - centres).abs()).clip(min=0)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clip(min=1)
