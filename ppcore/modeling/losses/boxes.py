"""Losses on boxes. Each gives one value for each box, and the caller weights and sums them."""

from dataclasses import dataclass

import paddle
import paddle.nn.functional as F
from paddle import Tensor

from ppcore.config import register
from ppcore.modeling import geometry


@register
@dataclass(frozen=True)
class IouLoss:
    """One less the overlap of a predicted box with its target.

    Args:
        loss_weight: Weight in the total.
        giou: Use generalised IoU.
        loss_square: Square the overlap.
    """

    loss_weight: float = 2.5
    giou: bool = False
    loss_square: bool = True

    def __call__(self, boxes: Tensor, targets: Tensor) -> Tensor:
        overlap = (geometry.giou if self.giou else geometry.iou)(boxes, targets)
        return (1 - (overlap.square() if self.loss_square else overlap)) * self.loss_weight


@register
@dataclass(frozen=True)
class GIoULoss:
    """One less the generalised IoU of a predicted box with its target.

    Args:
        loss_weight: Weight in the total.
    """

    loss_weight: float = 1.0

    def __call__(self, boxes: Tensor, targets: Tensor) -> Tensor:
        return (1 - geometry.giou(boxes, targets)) * self.loss_weight


@register
@dataclass(frozen=True)
class SmoothL1Loss:
    """The absolute errors of a box's four numbers, rounded off near 0.

    Args:
        beta: Below this error the loss is quadratic; 0 is plain L1.
        loss_weight: Weight in the total.
    """

    beta: float = 1.0
    loss_weight: float = 1.0

    def __call__(self, deltas: Tensor, targets: Tensor) -> Tensor:
        errors = (deltas - targets).abs()
        if self.beta > 0:
            near = errors.clip(max=self.beta)
            errors = errors - near + near.square() / (2 * self.beta)
        return errors.sum(axis=-1) * self.loss_weight


@register
@dataclass(frozen=True)
class IouAwareLoss:
    """Teaches a logit to predict its own box's IoU with the target.

    Args:
        loss_weight: Weight in the total.
    """

    loss_weight: float = 1.0

    def __call__(self, logits: Tensor, boxes: Tensor, targets: Tensor) -> Tensor:
        overlap = geometry.iou(boxes.detach(), targets)
        return F.binary_cross_entropy_with_logits(logits, overlap, reduction="none") * self.loss_weight


@register
@dataclass(frozen=True)
class DistributionFocalLoss:
    """Cross-entropy that puts each side's distribution on the two bins around its true distance.

    Args:
        loss_weight: Weight in the total.
    """

    loss_weight: float = 1.0

    def __call__(self, logits: Tensor, distances: Tensor) -> Tensor:
        """`logits` [..., 4, bins] and `distances` [..., 4], from 0 to below bins - 1, give [...]."""
        bins = paddle.arange(logits.shape[-1], dtype="float32")
        shares = (1 - (distances.unsqueeze(-1) - bins).abs()).clip(min=0)
        return -(shares * F.log_softmax(logits)).sum(-1).mean(-1) * self.loss_weight


def gaussian_distance(found: Tensor, wanted: Tensor, eps: float = 1e-3) -> Tensor:
    """ProbIoU's loss: the Hellinger distance between [..., 5] rotated boxes, each taken for a Gaussian."""
    xx, yy, xy = (a + b for a, b in zip(_covariance(found), _covariance(wanted), strict=True))
    dx, dy = (found - wanted)[..., :2].unbind(-1)
    determinant = (xx * yy - xy.square()).clip(min=1e-9)
    apart = (xx * dy.square() + yy * dx.square() - 2 * xy * dx * dy) / (4 * determinant)
    areas = found[..., 2] * found[..., 3] * wanted[..., 2] * wanted[..., 3]
    unlike = (determinant / (areas / 36 + eps)).log() / 2
    return (1 + eps - (-(apart + unlike).clip(eps, 100)).exp()).sqrt()


def _covariance(rectangles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The xx, yy and xy moments of points spread evenly over (cx, cy, w, h, radians)."""
    _, _, width, height, angle = rectangles.unbind(-1)
    mean, half_gap = (width.square() + height.square()) / 24, (width.square() - height.square()) / 24
    lean = half_gap * (2 * angle).cos()
    return mean + lean, mean - lean, half_gap * (2 * angle).sin()
