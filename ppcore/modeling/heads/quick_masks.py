"""Masks as a mix of shared prototypes, for the edges, and a coarse grid, for the object's form."""

from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from ppcore.config import register
from ppcore.data.augment.masks import CROP_OVER_BOX
from ppcore.errors import UserError
from ppcore.modeling.assigners.dense import Assignment
from ppcore.modeling.geometry import centre_size, gather_rows
from ppcore.modeling.heads.quick_branch import (
    ShapeBranch,
    ShapeOutputs,
    bilinear_weights,
    conv_relu,
    weighted_mean,
)
from ppcore.ops.nms import MultiClassNMS
from ppcore.processors.shapes import MaskPostProcess
from ppcore.structures import Batch, ShapeSpec

_MASKS_AN_IMAGE = 40  # in a step; they bound its memory, however crowded the image
_ENTROPY_WEIGHT = 2.0


@register
class MaskBranch(ShapeBranch):
    """Predicts a mask inside each box.

    The loss is taken at as many points of a small object as of a large one, so both get sharp edges.

    Args:
        prototypes: How many maps of the whole image are mixed.
        grid: Cells along each side of the coarse grid, which is laid over the box.
    """

    predicts = "mask"

    def __init__(self, input_shape: Sequence[ShapeSpec], prototypes: int = 8, grid: int = 6) -> None:
        if min(prototypes, grid) < 1:
            raise ValueError("prototypes and grid must each be at least 1.")
        width = input_shape[0].channels
        maps = nn.Sequential(conv_relu(width, width // 2), nn.Conv2D(width // 2, prototypes, 1))
        super().__init__(width, prototypes + grid**2, maps)
        self.stride, self.prototypes, self.grid = input_shape[0].stride, prototypes, grid
        # Every cell starts with the same mix, so the prototypes learn object against background at once.
        start = [prototypes**-0.5] * prototypes + [0.0] * grid**2
        self.codes[-1].bias.set_value(paddle.to_tensor(start))

    def loss(
        self, outputs: ShapeOutputs, boxes: Tensor, found: Assignment, batch: Batch
    ) -> dict[str, Tensor]:
        if "gt_mask_crops" not in batch:
            raise UserError("MaskBranch needs its targets. List CropMasks after the reader's augmentations.")
        assert outputs.maps is not None
        lottery = found.positive + paddle.rand(found.positive.shape)
        slots = lottery.topk(min(_MASKS_AN_IMAGE, lottery.shape[1]))[1]
        cells, objects, positive, truth = (
            gather_rows(values, slots)
            for values in (found.anchors, found.objects, found.positive, found.boxes)
        )
        targets = gather_rows(batch["gt_mask_crops"].astype("float32") / 255, objects)  # [B, P, S, S]
        mix, grid = gather_rows(outputs.codes, cells).split([self.prototypes, self.grid**2], axis=2)
        mixed = (mix @ outputs.maps.flatten(2)).reshape([0, 0, *outputs.maps.shape[2:]])

        points = _points_of_crops(truth, targets.shape[3])
        low, high = gather_rows(boxes, cells).unsqueeze(3).split(2, axis=2)
        logits = _sampled(mixed, points / self.stride) + _sampled(
            grid.reshape([0, 0, self.grid, self.grid]), (points - low) / (high - low).clip(min=1) * self.grid
        )
        entropy = F.binary_cross_entropy_with_logits(logits, targets, reduction="none").mean(axis=[2, 3])
        chances = F.sigmoid(logits)
        dice = 1 - 2 * (chances * targets).sum(axis=[2, 3]) / ((chances + targets).sum(axis=[2, 3]) + 1)
        return {"loss_mask": weighted_mean(_ENTROPY_WEIGHT * entropy + dice, positive)}

    def postprocess(self, nms: MultiClassNMS) -> MaskPostProcess:
        return MaskPostProcess(nms, self.stride)


def _points_of_crops(boxes: Tensor, side: int) -> Tensor:
    """Where the columns and the rows of each of [B, P] boxes' `CropMasks` targets lie: [B, P, 2, side]."""
    centre, size = centre_size(boxes).unsqueeze(3).split(2, axis=2)
    return centre + size * CROP_OVER_BOX * ((paddle.arange(side, dtype="float32") + 0.5) / side - 0.5)


def _sampled(maps: Tensor, points: Tensor) -> Tensor:
    """[B, P, H, W] maps at the crossings of [B, P, 2, S] columns and rows, which are in cells."""
    columns, rows = points.unbind(2)
    across, down = bilinear_weights(columns, maps.shape[3]), bilinear_weights(rows, maps.shape[2])
    return paddle.matmul(down @ maps, across, transpose_y=True)
