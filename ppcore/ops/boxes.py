"""Box arithmetic on the host."""

import numpy as np

from ppcore.structures import Array


def box_areas(boxes: Array) -> Array:
    """[N] areas of [N, 4] xyxy boxes."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def pairwise_iou(a: Array, b: Array, pixel: float = 0.0) -> Array:
    """IoU of each of [M, 4] with each of [N, 4] xyxy boxes, as [M, N].

    `pixel` is added to every length: 1 treats both corners as pixels inside the box.
    """
    width = np.minimum(a[:, 2, None], b[:, 2]) - np.maximum(a[:, 0, None], b[:, 0])
    height = np.minimum(a[:, 3, None], b[:, 3]) - np.maximum(a[:, 1, None], b[:, 1])
    intersection = _area(width, height, pixel)
    area_a, area_b = (_area(x[:, 2] - x[:, 0], x[:, 3] - x[:, 1], pixel) for x in (a, b))
    return intersection / np.maximum(area_a[:, None] + area_b - intersection, 1e-30)


def _area(width: Array, height: Array, pixel: float) -> Array:
    return (width + pixel) * (height + pixel) * ((width >= 0) & (height >= 0))
