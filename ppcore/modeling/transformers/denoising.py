"""Contrastive denoising: extra training queries made from jittered copies of the ground truth."""

from typing import NamedTuple

import paddle
from paddle import Tensor, nn

from ppcore.modeling.geometry import centre_size, corners
from ppcore.modeling.transformers.layers import BLOCKED


class DenoisingQueries(NamedTuple):
    """D = groups * 2 * M queries: in each group, M near copies to restore, then M far ones to reject.

    Where the denoising is not contrastive, there are no far ones.
    """

    content: Tensor  # [B, D, C]
    box_logits: Tensor  # [B, D, 4]
    mask: Tensor  # [D + Q, D + Q], for these queries followed by the Q ordinary ones


def inverse_sigmoid(x: Tensor) -> Tensor:
    """The logit, kept finite."""
    return (x.clip(1e-5, 1) / (1 - x).clip(1e-5, 1)).log()


def denoising_queries(
    boxes: Tensor,
    labels: Tensor,
    real: Tensor,
    embedding: nn.Embedding,
    groups: int,
    ordinary: int,
    label_noise: float,
    box_noise: float,
    is_contrastive: bool = True,
) -> DenoisingQueries:
    """Make queries from `boxes` [B, M, 4], (cx, cy, w, h) from 0 to 1, with `real` [B, M] 0 on padding."""
    objects, kinds = boxes.shape[1], 1 + is_contrastive
    boxes, labels, real = (
        boxes.tile([1, kinds * groups, 1]),
        labels.tile([1, kinds * groups]),
        real.tile([1, kinds * groups]),
    )
    copy = paddle.arange(kinds * groups * objects) // objects

    random_labels = paddle.randint(0, embedding.weight.shape[0], labels.shape)
    labels = paddle.where(paddle.rand(labels.shape) < label_noise / 2, random_labels, labels)
    # Without noise PaddleDetection takes the boxes for logits as they are, and so does this.
    if box_noise > 0 and not is_contrastive:
        reach = paddle.concat([boxes[..., 2:] / 2, boxes[..., 2:]], axis=2) * box_noise
        boxes = inverse_sigmoid(boxes + reach * (2 * paddle.rand(boxes.shape) - 1))
    elif box_noise > 0:
        far = (copy % 2).astype("float32").unsqueeze(1)
        signs = paddle.randint(0, 2, boxes.shape).astype("float32") * 2 - 1
        shifts = (paddle.rand(boxes.shape) + far) * signs * boxes[..., 2:].tile([1, 1, 2]) * (box_noise / 2)
        boxes = inverse_sigmoid(centre_size((corners(boxes) + shifts).clip(0, 1)))

    # A query sees the ordinary queries and its own group, so that no answer leaks.
    group = paddle.concat([copy // kinds, paddle.full([ordinary], -1, "int64")])
    hidden = (group.unsqueeze(1) != group.unsqueeze(0)) & (group >= 0).unsqueeze(0)
    return DenoisingQueries(embedding(labels) * real.unsqueeze(2), boxes, hidden.astype("float32") * BLOCKED)
