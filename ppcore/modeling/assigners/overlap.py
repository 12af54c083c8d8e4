"""Matching anchor boxes or proposals to objects by IoU alone, and drawing a balanced sample of them."""

from dataclasses import dataclass
from typing import NamedTuple

import paddle
from paddle import Tensor

from ppcore.config import register
from ppcore.modeling.assigners.dense import Truth
from ppcore.modeling.geometry import gather_rows, pairwise_iou, sum_at
from ppcore.modeling.losses.ignore_regions import beyond_doubt, has_doubts
from ppcore.structures import Batch


class Match(NamedTuple):
    """What each of L boxes is to learn. One that is neither positive nor negative learns nothing."""

    objects: Tensor  # [B, L] int64, into the M ground-truth rows
    positive: Tensor  # [B, L] float32, 1 or 0
    negative: Tensor  # [B, L]

    @classmethod
    def of(cls, objects: Tensor, positive: Tensor, negative: Tensor, boxes: Tensor, batch: Batch) -> "Match":
        """From masks that may overlap. What fits a doubtful object is no negative."""
        positive = positive.astype("float32")
        negative = negative.astype("float32") * (1 - positive)
        return cls(
            objects, positive, negative * beyond_doubt(boxes, batch) if has_doubts(batch) else negative
        )

    def take(self, index: Tensor) -> "Match":
        return Match(*(gather_rows(values, index) for values in self))

    def only(self, wanted: Tensor) -> "Match":
        return Match(self.objects, self.positive * wanted, self.negative * wanted)

    def of_objects(self, values: Tensor) -> Tensor:
        """From [B, M, ...], what each box's object has."""
        return gather_rows(values, self.objects)


@register
@dataclass(frozen=True)
class MaxIoUAssigner:
    """Give each box the object that it overlaps most.

    Args:
        positive_overlap: From this IoU a box learns its object.
        negative_overlap: Below this one it learns the background.
        allow_low_quality: The boxes that fit an object best are positive, however little that is.
    """

    positive_overlap: float = 0.5
    negative_overlap: float = 0.4
    allow_low_quality: bool = True

    def __post_init__(self) -> None:
        if not 0 < self.negative_overlap <= self.positive_overlap <= 1:
            raise ValueError(
                f"the IoUs for background ({self.negative_overlap}) and for objects "
                f"({self.positive_overlap}) must be in that order, above 0 and at most 1."
            )

    @paddle.no_grad()
    def __call__(self, boxes: Tensor, batch: Batch) -> Match:
        """`boxes` is [B, L, 4], or [1, L, 4] for the same in every image."""
        overlaps = pairwise_iou(Truth.of(batch).boxes, boxes)
        most = overlaps.max(axis=1)
        positive = most >= self.positive_overlap
        if self.allow_low_quality:
            positive |= (overlaps >= overlaps.max(axis=2, keepdim=True).clip(min=1e-20)).any(axis=1)
        return Match.of(overlaps.argmax(axis=1), positive, most < self.negative_overlap, boxes, batch)


@dataclass(frozen=True)
class _Sampling:
    """
    Args:
        batch_size_per_im: Boxes of an image that count in the loss.
        fg_fraction: The most of those that are positive.
        use_random: Draw them at random. Otherwise the first are taken, which makes a loss repeatable.
    """

    batch_size_per_im: int
    fg_fraction: float
    use_random: bool = True

    def __post_init__(self) -> None:
        if not 1 <= self.most_positives <= self.batch_size_per_im:
            raise ValueError(
                "fg_fraction must be at most 1, and leave batch_size_per_im room for a positive."
            )

    @property
    def most_positives(self) -> int:
        return int(self.batch_size_per_im * self.fg_fraction)

    @paddle.no_grad()
    def sample(self, match: Match) -> tuple[Tensor, Tensor]:
        """[B, S] the places of the drawn boxes, positives first, and [B, S] 0 for each slot left spare."""
        shape, length = match.positive.shape, match.positive.shape[1]
        luck = paddle.uniform(shape, min=1e-3, max=1) if self.use_random else paddle.linspace(1, 1e-3, length)
        drawn, places = (match.positive * luck).topk(min(self.most_positives, length))
        ranking = sum_at(places, drawn + drawn.sign(), length) + match.negative * luck
        drawn, places = ranking.topk(min(self.batch_size_per_im, length))
        return places, drawn.sign()


@register
@dataclass(frozen=True)
class RPNTargetAssign(_Sampling):
    """Chooses the anchors that a region proposal network learns from.

    Args:
        positive_overlap: From this IoU an anchor learns its object, as does each object's best.
        negative_overlap: Below this one it learns the background.
    """

    batch_size_per_im: int = 256
    fg_fraction: float = 0.5
    positive_overlap: float = 0.7
    negative_overlap: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        self.matcher()

    def matcher(self) -> MaxIoUAssigner:
        return MaxIoUAssigner(self.positive_overlap, self.negative_overlap)


@register
@dataclass(frozen=True)
class BBoxAssigner(_Sampling):
    """Chooses the proposals that an R-CNN's box head learns from.

    Args:
        fg_thresh: From this IoU a proposal learns its object.
        bg_thresh: Below this one it learns the background.
        cascade_iou: The IoU that parts the two in each stage of a cascade. The first stage's is not read.
    """

    batch_size_per_im: int = 512
    fg_fraction: float = 0.25
    fg_thresh: float = 0.5
    bg_thresh: float = 0.5
    cascade_iou: tuple[float, ...] = (0.5, 0.6, 0.7)

    def matcher(self, stage: int) -> MaxIoUAssigner:
        limits = (self.cascade_iou[stage],) * 2 if stage else (self.fg_thresh, self.bg_thresh)
        return MaxIoUAssigner(*limits, allow_low_quality=False)
