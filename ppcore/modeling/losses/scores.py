"""Losses on class scores, which need no dense target: all is background but a few listed entries."""

from dataclasses import dataclass

import paddle
from paddle import Tensor

from ppcore.config import register

_NEARLY_ONE = 1 - 1e-7


@register
@dataclass(frozen=True)
class VarifocalLoss:
    """Cross-entropy towards each positive's quality, with easy negatives weighted down.

    Args:
        alpha: Weight of the negatives.
        gamma: Power of a negative's score in its weight.
        iou_weighted: Weight each positive by its quality.
        loss_weight: Weight in the total.
    """

    alpha: float = 0.75
    gamma: float = 2.0
    iou_weighted: bool = True
    loss_weight: float = 1.0

    def __call__(self, scores: Tensor, picked: Tensor, quality: Tensor, positive: Tensor) -> Tensor:
        """The sum over all `scores` (0 to 1), of which `picked` are those that may be `positive` (1 or 0)."""
        correction = self.corrections(picked, quality) * positive
        return (self.as_negative(scores).sum() + correction.sum()) * self.loss_weight

    def corrections(self, scores: Tensor, quality: Tensor) -> Tensor:
        """How much more each score loses as a positive of this quality than as a negative."""
        as_positive = cross_entropy(scores, quality) * (quality if self.iou_weighted else 1.0)
        return as_positive - self.as_negative(scores)

    def as_negative(self, scores: Tensor) -> Tensor:
        return scores.pow(self.gamma) * _log_of_rest(scores) * -self.alpha


@register
@dataclass(frozen=True)
class QualityFocalLoss:
    """Cross-entropy towards each positive's quality, weighted by how far off each score is (GFL).

    Args:
        beta: Power of a score's error in its weight.
        loss_weight: Weight in the total.
    """

    beta: float = 2.0
    loss_weight: float = 1.0

    def __call__(self, scores: Tensor, picked: Tensor, quality: Tensor, positive: Tensor) -> Tensor:
        """The sum over all `scores` (0 to 1), of which `picked` are those that may be `positive` (1 or 0)."""
        as_positive = cross_entropy(picked, quality) * (picked - quality).abs().pow(self.beta)
        correction = (as_positive - self._as_negative(picked)) * positive
        return (self._as_negative(scores).sum() + correction.sum()) * self.loss_weight

    def _as_negative(self, scores: Tensor) -> Tensor:
        return -scores.pow(self.beta) * _log_of_rest(scores)


@register
@dataclass(frozen=True)
class FocalLoss:
    """Cross-entropy in which the scores that are nearly right count for little (RetinaNet).

    Args:
        alpha: Weight of the positives. The negatives' is 1 less this.
        gamma: Power of a score's error in its weight.
        loss_weight: Weight in the total.
    """

    alpha: float = 0.25
    gamma: float = 2.0
    loss_weight: float = 1.0

    def __call__(self, scores: Tensor, labels: Tensor, positive: Tensor) -> Tensor:
        """The sum over `scores` [B, L, C] (0 to 1). A `positive` row's label should score 1."""
        picked = scores.take_along_axis(labels.unsqueeze(2), axis=2, broadcast=False).squeeze(2)
        as_positive, as_negative = focal_terms(picked, self.alpha, self.gamma)
        background = (scores.pow(self.gamma) * _log_of_rest(scores)).sum() * (self.alpha - 1)
        return (background + ((as_positive - as_negative) * positive).sum()) * self.loss_weight


def cross_entropy(scores: Tensor, targets: Tensor | float) -> Tensor:
    """Binary cross-entropy on probabilities. Unlike Paddle's, it passes a NaN on instead of aborting."""
    return -(targets * scores.clip(min=1e-30).log() + (1 - targets) * _log_of_rest(scores))


def focal_terms(scores: Tensor, alpha: float = 0.25, gamma: float = 2.0) -> tuple[Tensor, Tensor]:
    """Each score's focal loss if it should be 1, and if it should be 0."""
    as_positive = (1 - scores).pow(gamma) * scores.clip(min=1e-30).log() * -alpha
    return as_positive, scores.pow(gamma) * _log_of_rest(scores) * (alpha - 1)


def normaliser(count: Tensor) -> Tensor:
    """What a sum over positives is divided by: their `count`, averaged over the ranks, and at least 1."""
    count = count.detach().clone()
    if paddle.distributed.is_initialized() and (ranks := paddle.distributed.get_world_size()) > 1:
        paddle.distributed.all_reduce(count)
        count /= ranks
    return count.clip(min=1)


def _log_of_rest(scores: Tensor) -> Tensor:
    return (1 - scores * _NEARLY_ONE).log()
