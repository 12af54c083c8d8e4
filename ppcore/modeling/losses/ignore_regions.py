"""Objects that a model labeller was in doubt of, which are neither taught nor punished.

In a batch they are rows with a box and a `gt_score` of 0. Only a set that has any gives `gt_has_doubts`.
"""

import paddle
from paddle import Tensor

from ppcore.modeling.geometry import pairwise_iou
from ppcore.structures import Batch

_SAME_OBJECT = 0.4


def has_doubts(batch: Batch) -> bool:
    return "gt_has_doubts" in batch


@paddle.no_grad()
def beyond_doubt(boxes: Tensor, batch: Batch) -> Tensor:
    """[B, L]: 0 for each of the predicted `boxes` that fits a doubtful object best, and 1 for the rest."""
    fits, is_real = (
        pairwise_iou(batch["gt_bbox"], boxes),
        (batch["gt_score"] > 0).astype("float32").unsqueeze(2),
    )
    to_sure, to_doubtful = (fits * is_real).max(axis=1), (fits * (1 - is_real)).max(axis=1)
    return (to_doubtful <= to_sure.clip(min=_SAME_OBJECT)).astype("float32")


def without_doubted(scores: Tensor, boxes: Tensor, targets: Tensor, batch: Batch) -> Tensor:
    """`scores` [B, L, C], with 0 where a doubtful object is predicted and nothing is to be taught."""
    return scores * paddle.maximum(beyond_doubt(boxes, batch).unsqueeze(2), (targets > 0).astype("float32"))
