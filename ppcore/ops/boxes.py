"""Arithmetic of [..., 4] xyxy boxes on the host. Leading axes broadcast.

`pixel` is added to every length: 1 treats both corners as pixels inside the box.
"""

import numpy as np

from ppcore.structures import Array


def box_areas(boxes: Array, pixel: float = 0.0) -> Array:
    return _area(boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1], pixel)


def box_intersections(a: Array, b: Array, pixel: float = 0.0) -> Array:
    """The area that each box has in common with its counterpart."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return _area(width, height, pixel)


def box_iou(a: Array, b: Array, pixel: float = 0.0) -> Array:
    """IoU of each box with its counterpart."""
    shared = box_intersections(a, b, pixel)
    return shared / np.maximum(box_areas(a, pixel) + box_areas(b, pixel) - shared, 1e-30)


def pairwise_iou(a: Array, b: Array, pixel: float = 0.0) -> Array:
    """IoU of each of [M, 4] with each of [N, 4], as [M, N]."""
    return box_iou(a[:, None], b, pixel)


def _area(width: Array, height: Array, pixel: float) -> Array:
    return (width + pixel) * (height + pixel) * ((width >= 0) & (height >= 0))
