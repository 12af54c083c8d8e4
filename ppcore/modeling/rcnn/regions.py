"""A fixed number of boxes for each image, and choosing among them inside the network."""

from typing import NamedTuple

import paddle
from paddle import Tensor

from ppcore.modeling.geometry import gather_rows, pairwise_iou


class Regions(NamedTuple):
    """R slots for each image, of which some may be spare."""

    boxes: Tensor  # [B, R, 4] xyxy in the input's pixels
    real: Tensor  # [B, R] float32, 0 in a spare slot

    def take(self, index: Tensor) -> "Regions":
        return Regions(gather_rows(self.boxes, index), gather_rows(self.real, index))


def best(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest of each row of [B, L], and their places. All of them, if there are fewer than `count`."""
    length = values.shape[1]
    if isinstance(length, int):
        return paddle.topk(values, min(count, length))
    return paddle.topk(values, paddle.minimum(length, paddle.full_like(length, count)))


def within_image(boxes: Tensor, im_shape: Tensor) -> Tensor:
    """[B, R, 4] boxes, cut off at the edges of images of [B, 2] (height, width)."""
    height, width = im_shape.unbind(1)
    return paddle.minimum(
        boxes.clip(min=0), paddle.stack([width, height, width, height], axis=1).unsqueeze(1)
    )


def shorter_sides(boxes: Tensor) -> Tensor:
    left, top, right, bottom = boxes.unbind(-1)
    return paddle.minimum(right - left, bottom - top)


def survivors(ranked: Regions, threshold: float) -> Tensor:
    """NMS on regions that come best first: [B, R], with 1 for each that is kept."""
    boxes = ranked.boxes * ranked.real.unsqueeze(2)  # a point overlaps nothing
    if not paddle.in_dynamic_mode():
        return _survivors_in_graph(boxes, threshold) * ranked.real
    kept = [
        paddle.zeros([len(own)]).index_fill(paddle.vision.ops.nms(own, threshold), 0, 1.0) for own in boxes
    ]
    return paddle.stack(kept) * ranked.real


def _survivors_in_graph(boxes: Tensor, threshold: float) -> Tensor:
    """The same result for a whole batch, which the converter cannot give for Paddle's operator.

    Each round keeps the boxes that no box of the last round beats. The best are settled first, and
    a few rounds settle all (Cluster-NMS).
    """
    ranks = paddle.arange(boxes.shape[1])
    beats = ((pairwise_iou(boxes, boxes) > threshold) & (ranks.unsqueeze(1) < ranks)).astype("float32")

    def next_round(kept: Tensor, changes: Tensor) -> list[Tensor]:
        unbeaten = (paddle.matmul(kept, beats) < 0.5).astype("float32")
        return [unbeaten, (unbeaten - kept).abs().sum().reshape([1])]

    start = [paddle.ones_like(boxes[:, :, 0]).unsqueeze(1), paddle.ones([1])]
    return paddle.static.nn.while_loop(lambda kept, changes: changes > 0, next_round, start)[0].squeeze(1)
