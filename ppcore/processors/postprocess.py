"""From a detector's dense predictions to each image's detections.

Every class here is called with `decoded` (`boxes` [B, N, 4], xyxy in the input's pixels, and
`scores` [B, N, C]) and the batch's `im_shape` and `scale_factor`, and answers in the original
images' pixels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ppcore.config import register
from ppcore.ops.nms import NMS
from ppcore.structures import Array, Batch, Detections


@register
@dataclass(frozen=True)
class DensePostProcess:
    """Rescale an anchor-free head's boxes, then suppress duplicates.

    Args:
        nms: How duplicates are suppressed.
        clip: Cut boxes off at the image's edges first.
    """

    __inject__ = ("nms",)

    nms: NMS
    clip: bool = False

    def __call__(self, decoded: dict[str, Array], batch: Batch) -> list[Detections]:
        found = []
        for boxes, scores, size, scale in each_image(decoded, batch):
            inside = boxes.clip(0, size) if self.clip else boxes
            found.append(self.nms(inside / scale, scores))
        return found


@register
@dataclass(frozen=True)
class YOLOBox:
    """How an anchor-based YOLO head's outputs become boxes.

    Args:
        conf_thresh: Boxes with less objectness than this score 0.
        downsample_ratio: Stride of the coarsest level. It is checked against the neck's.
        clip_bbox: Cut boxes off at the image's edges.
        scale_x_y: How far a centre can range, in cells. Above 1 it can reach the cell's edges.
    """

    conf_thresh: float = 0.005
    downsample_ratio: int = 32
    clip_bbox: bool = True
    scale_x_y: float = 1.0


@register
@dataclass(frozen=True)
class BBoxPostProcess:
    """Rescale and clip an anchor-based YOLO head's boxes, then suppress duplicates.

    Args:
        decode: How the head's outputs become boxes.
        nms: How duplicates are suppressed.
    """

    __inject__ = ("decode", "nms")

    decode: YOLOBox
    nms: NMS

    def __call__(self, decoded: dict[str, Array], batch: Batch) -> list[Detections]:
        found = []
        for boxes, scores, size, scale in each_image(decoded, batch):
            # As in Paddle's yolo_box, the original size is truncated, which now and then loses a
            # pixel to rounding, and the far edges stop one pixel short of it.
            original = np.trunc(size / scale)
            boxes = boxes * (original / size)
            if self.decode.clip_bbox:
                boxes = np.hstack([np.maximum(boxes[:, :2], 0), np.minimum(boxes[:, 2:], original[2:] - 1)])
            found.append(self.nms(boxes, scores))
        return found


@register
@dataclass(frozen=True)
class DETRPostProcess:
    """Rescale a DETR's boxes and keep the best-scoring ones, with no NMS.

    Args:
        num_top_queries: Boxes kept for an image.
        use_focal_loss: Scores are sigmoids, so one query may be reported under several classes.
    """

    __shared__ = ("use_focal_loss",)

    num_top_queries: int = 100
    use_focal_loss: bool = False

    def __call__(self, decoded: dict[str, Array], batch: Batch) -> list[Detections]:
        found = []
        for boxes, scores, size, scale in each_image(decoded, batch):
            queries, class_ids = self.best(scores)
            original = np.floor(size / scale + 0.5)
            found.append(
                Detections(boxes[queries] * (original / size), scores[queries, class_ids], class_ids)
            )
        return found

    def best(self, scores: Array) -> tuple[Array, Array]:
        """The queries and the classes that are kept of [Q, C] scores, best first."""
        if self.use_focal_loss:
            candidates = np.arange(scores.size)
        else:
            candidates = np.arange(len(scores)) * scores.shape[1] + scores.argmax(axis=1)
        best = candidates[np.argsort(-scores.ravel()[candidates], kind="stable")[: self.num_top_queries]]
        return np.divmod(best, scores.shape[1])


def each_image(decoded: dict[str, Array], batch: Batch) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Each image's boxes and scores, with its resized size and its scale laid out as (x, y, x, y)."""
    sizes, scales = (
        np.asarray(batch[key], np.float32)[:, [1, 0, 1, 0]] for key in ("im_shape", "scale_factor")
    )
    return zip(decoded["boxes"], decoded["scores"], sizes, scales, strict=True)
