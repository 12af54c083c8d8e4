"""SimOTA, the assigner of YOLOX and of the first PicoDet."""

from dataclasses import dataclass, replace

import paddle
from paddle import Tensor

from ppcore.config import register
from ppcore.modeling.assigners.dense import Assignment, Truth, inside, near_centre, settle
from ppcore.modeling.geometry import AnchorGrid, gather_rows, giou, pairwise_iou
from ppcore.modeling.losses.scores import VarifocalLoss, cross_entropy
from ppcore.structures import Batch

_LEAST_OVERLAP = 1e-7
_LAST_RESORT = 1e4  # above any real cost, yet small enough for float32 to keep the costs apart


@register
@dataclass(frozen=True)
class SimOTAAssigner:
    """Give each object the anchors that would lose least on it, and more of them the better they fit.

    Args:
        center_radius: How near the object's centre, in strides, an anchor should be.
        candidate_topk: An object gets as many anchors as its best IoUs, this many, add up to.
        iou_weight: Weight of the box's loss in an anchor's cost.
        cls_weight: Weight of the classes' loss in it.
        use_vfl: These are PicoDet's, the GIoU and the varifocal loss. Otherwise they are YOLOX's: the
            negative log of the IoU, and cross-entropy.
    """

    center_radius: float = 2.5
    candidate_topk: int = 10
    iou_weight: float = 3.0
    cls_weight: float = 1.0
    use_vfl: bool = True

    @paddle.no_grad()
    def __call__(self, scores: Tensor, boxes: Tensor, grid: AnchorGrid, batch: Batch) -> Assignment:
        truth = Truth.of(batch)
        real, objects = truth.real.unsqueeze(2), truth.boxes.unsqueeze(2)
        within, central = inside(grid.points, objects), near_centre(grid, truth, self.center_radius)
        in_play = paddle.maximum(within, central).max(axis=1, keepdim=True)  # near some object, [B, 1, L]
        overlaps = pairwise_iou(truth.boxes, boxes)  # [B, M, L]

        by_class = scores.transpose([0, 2, 1])
        own = gather_rows(by_class, truth.labels)
        if self.use_vfl:
            loss, box_costs = VarifocalLoss(), 1 - giou(objects, boxes.unsqueeze(1))
            as_negative = loss.as_negative(by_class)
            correction = loss.corrections(own, overlaps) * (overlaps > 0).astype("float32")
        else:
            as_negative, box_costs = cross_entropy(by_class, 0.0), -(overlaps + _LEAST_OVERLAP).log()
            correction = cross_entropy(own, 1.0) - cross_entropy(own, 0.0)
        class_costs = as_negative.sum(axis=1, keepdim=True) + correction
        costs = self.cls_weight * class_costs + self.iou_weight * box_costs
        costs += _LAST_RESORT * (3 - within * central - in_play - real)

        count = min(self.candidate_topk, costs.shape[2])
        wanted = (overlaps * in_play).topk(count)[0].sum(axis=2, keepdim=True).floor().clip(min=1)
        accepted = (paddle.arange(count, dtype="float32") < wanted).astype("float32") * real
        found = settle(costs.topk(count, largest=False)[1], accepted, -costs, truth)
        return replace(found, quality=found.pick_paired(overlaps))
