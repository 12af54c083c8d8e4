"""Rotated boxes, as corrections to upright ones."""

from collections.abc import Sequence

import paddle
from paddle import Tensor

from ppcore.config import register
from ppcore.modeling.assigners.dense import Assignment
from ppcore.modeling.geometry import centre_size, gather_rows
from ppcore.modeling.heads.quick_branch import ShapeBranch, ShapeOutputs, weighted_mean
from ppcore.ops.nms import MultiClassNMS
from ppcore.processors.shapes import RotatedPostProcess
from ppcore.structures import Batch, ShapeSpec

_WEIGHTS = (1.0, 1.0, 1.5, 0.75, 0.75, 0.25, 0.25)


@register
class RotationBranch(ShapeBranch):
    """Predicts the rotated box that each upright one holds, in the codes that `RotatedPostProcess` reads."""

    predicts = "rotated"

    def __init__(self, input_shape: Sequence[ShapeSpec]) -> None:
        super().__init__(input_shape[0].channels, len(_WEIGHTS))

    def loss(
        self, outputs: ShapeOutputs, boxes: Tensor, found: Assignment, batch: Batch
    ) -> dict[str, Tensor]:
        targets = gather_rows(rotation_codes(batch["gt_corners"], batch["gt_bbox"]), found.objects)
        misfit = (gather_rows(outputs.codes, found.anchors) - targets).abs() * paddle.to_tensor(_WEIGHTS)
        return {"loss_rotation": weighted_mean(misfit.sum(axis=2), found.positive)}

    def postprocess(self, nms: MultiClassNMS) -> RotatedPostProcess:
        return RotatedPostProcess(nms)


def rotation_codes(corners: Tensor, boxes: Tensor) -> Tensor:
    """The [B, M, 7] codes of [B, M, 4, 2] rectangles, whichever corner comes first."""
    centre, upright = centre_size(boxes).split(2, axis=2)
    upright = upright.clip(min=0.5)
    first, second, third, _ = corners.unbind(2)
    length, breadth = ((b - a).norm(axis=2).clip(min=0.5) for a, b in ((first, second), (second, third)))
    along_x, along_y = (second - first).unbind(2)
    angle = paddle.atan2(along_y, along_x)
    log_width, log_height = upright.log().unbind(2)
    stretch = (length / breadth).log()
    codes = [
        *((corners.mean(axis=2) - centre) / upright).unbind(2),
        ((length * breadth).log() - log_width - log_height) / 2,
        stretch * (2 * angle).cos() - (log_width - log_height),
        stretch * (2 * angle).sin(),
        (4 * angle).cos(),
        (4 * angle).sin(),
    ]
    return paddle.stack(codes, axis=2)
