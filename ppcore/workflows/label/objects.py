"""From a photo's scored boxes to the objects that are sure, and those that are doubtful."""

from typing import Any, NamedTuple

import numpy as np

from ppcore.ops.boxes import pairwise_iou
from ppcore.structures import Array, Detections

DOUBT = 1.1
"""A box is doubtful down to this far below its threshold, in logits: a third of the odds."""

SAME_OBJECT = 0.5
"""The IoU above which two boxes of a class are one object."""

_SAME_BOX = 0.7  # and that above which two of different classes are
_LEAST_SIDE = 2.0  # pixels
_EDGE = 1e-6


class Objects(NamedTuple):
    """Both are best first."""

    sure: Detections
    doubtful: Detections
    doubt: float  # about how many of them could as well be on the other side of their threshold


def logit(scores: Any) -> Array:
    scores = np.clip(np.asarray(scores, np.float64), _EDGE, 1 - _EDGE)
    return np.log(scores / (1 - scores))


def sigmoid(logits: Any) -> Array:
    return (1 + np.tanh(np.asarray(logits) / 2)) / 2


def within(boxes: Array, size: Array) -> tuple[Array, Array]:
    """The boxes cut off at the edges of a photo of (height, width), and which still have an area."""
    boxes = boxes.clip(0, np.tile(size[::-1], 2)).astype(np.float32)
    return boxes, (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= _LEAST_SIDE


def objects_in(boxes: Array, size: Array, logits: Array, cuts: Array) -> Objects:
    """Each box takes the class whose threshold it passes by most. `logits` are [N, C], and `cuts` [C]."""
    boxes, has_area = within(boxes, size)
    class_ids, margins = (logits - cuts).argmax(axis=1), (logits - cuts).max(axis=1)
    rows = np.flatnonzero(has_area & (margins >= -DOUBT))
    rows = rows[np.argsort(-margins[rows], kind="stable")]
    limits = np.where(class_ids[rows, None] == class_ids[rows], SAME_OBJECT, _SAME_BOX)
    beats = np.triu(pairwise_iou(boxes[rows], boxes[rows]) > limits, k=1)
    alive = np.ones(len(rows), bool)
    for place in range(len(rows)):
        if alive[place]:
            alive &= ~beats[place]
    rows = rows[alive]
    scores = sigmoid(logits[rows, class_ids[rows]]).astype(np.float32)
    order = np.argsort(-scores, kind="stable")
    found, margins = Detections(boxes[rows], scores, class_ids[rows])[order], margins[rows][order]
    return Objects(found[margins >= 0], found[margins < 0], float(np.exp(-np.abs(margins)).sum()))
