"""What is neither taught nor punished: doubtful model labels, and classes that an image's set lacks.

In a batch the first are rows with a box and a `gt_score` of 0. Only a set that has any gives `gt_has_doubts`.
"""

from collections.abc import Callable

import paddle
from paddle import Tensor

from ppcore.modeling.geometry import pairwise_iou, sum_at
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


def labelled_only(scores: Tensor, batch: Batch) -> Tensor:
    """`scores` [B, L, C], with 0 for the classes that an image's set never labelled."""
    return scores * batch["gt_labelled"].unsqueeze(1) if "gt_labelled" in batch else scores


def labelled_logits(logits: Tensor, batch: Batch) -> Tensor:
    """A softmax's `logits` [B, L, C + 1], background last, with those classes out of the contest."""
    if "gt_labelled" not in batch:
        return logits
    is_labelled = paddle.nn.functional.pad(batch["gt_labelled"], [0, 0, 0, 1], value=1.0).unsqueeze(1)
    return logits * is_labelled + (is_labelled - 1) * 1e4


def without_ignored(
    scores: Tensor, boxes: Callable[[], Tensor], anchors: Tensor, positive: Tensor, batch: Batch
) -> Tensor:
    """`scores` [B, L, C], with 0 where nothing is to be taught. `anchors` [B, P] may be `positive`."""
    if has_doubts(batch):
        is_taught = beyond_doubt(boxes(), batch) + sum_at(anchors, positive, scores.shape[1])
        scores = scores * is_taught.clip(max=1).unsqueeze(2)
    return labelled_only(scores, batch)
