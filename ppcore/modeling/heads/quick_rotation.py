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
    """Predicts the rotated box that each upright one holds, in the codes that `RotatedPostProcess` reads.

    Args:
        smoothing: Errors under about this size pull less and less. With 0 the loss is L1.
        weight: The loss's weight.
    """

    predicts = "rotated"

    def __init__(self, input_shape: Sequence[ShapeSpec], smoothing: float = 0.0, weight: float = 1.0) -> None:
        super().__init__(input_shape[0].channels, len(_WEIGHTS))
        if smoothing < 0 or weight <= 0:
            raise ValueError("smoothing must be 0 or more, and weight above 0.")
        self.smoothing, self.loss_weight = smoothing, weight

    def loss(
        self, outputs: ShapeOutputs, boxes: Tensor, found: Assignment, batch: Batch
    ) -> dict[str, Tensor]:
        targets = gather_rows(rotation_codes(batch["gt_corners"], batch["gt_bbox"]), found.objects)
        errors = (gather_rows(outputs.codes, found.anchors) - targets).abs()
        if self.smoothing:
            errors = (errors.square() + self.smoothing**2).sqrt() - self.smoothing
        misfit = (errors * paddle.to_tensor(_WEIGHTS)).sum(axis=2)
        return {"loss_rotation": self.loss_weight * weighted_mean(misfit, found.positive)}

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
