"""Fitting anchor boxes to a data set."""

import numpy as np

from ppcore.ops.boxes import pairwise_iou
from ppcore.structures import Array

_MOST_BOXES = 20_000
_RESTARTS, _ROUNDS = 8, 50


def fit_anchors(sizes: Array, count: int) -> Array:
    """`count` anchors [count, 2], small to large, for boxes of these (width, height) sizes [N, 2].

    This is k-means with 1 - IoU as the distance, as in YOLOv2, and it is seeded.
    """
    rng = np.random.default_rng(0)
    sizes = rng.permutation(np.maximum(sizes, 1))[:_MOST_BOXES]
    # Augmentation rescales the boxes, and so does this. It also parts the anchors of a set with one size.
    sizes = np.tile(sizes, (-(-100 * count // len(sizes)), 1))
    sizes = sizes * np.exp(rng.uniform(-0.25, 0.25, (len(sizes), 1)))
    best = max((_k_means(sizes, count, rng) for _ in range(_RESTARTS)), key=lambda a: mean_best_iou(sizes, a))
    return best[np.argsort(best.prod(axis=1))].round(1)


def mean_best_iou(sizes: Array, anchors: Array) -> float:
    """How well the anchors fit: each box's IoU with its nearest one, centres aligned, on average."""
    return float(_ious(sizes, anchors).max(axis=1).mean())


def _k_means(sizes: Array, count: int, rng: np.random.Generator) -> Array:
    anchors = sizes[rng.choice(len(sizes), count, replace=False)]
    for _ in range(_ROUNDS):
        nearest, before = _ious(sizes, anchors).argmax(axis=1), anchors.copy()
        for index in np.unique(nearest):
            anchors[index] = np.median(sizes[nearest == index], axis=0)
        if np.array_equal(anchors, before):
            break
    return anchors


def _ious(sizes: Array, anchors: Array) -> Array:
    """Of boxes that share a corner, which is the same as sharing their centre."""
    return pairwise_iou(np.pad(sizes, ((0, 0), (2, 0))), np.pad(anchors, ((0, 0), (2, 0))))
