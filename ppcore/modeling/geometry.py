"""Boxes and anchor points as tensors. Boxes are xyxy unless a name says otherwise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import paddle
from paddle import Tensor

EPSILON = 1e-9
_MOST_GROWTH = math.log(1000 / 16)  # of a box's side, as a logarithm


def corners(centre_size: Tensor) -> Tensor:
    """[..., 4] (cx, cy, w, h) to xyxy."""
    centre, size = centre_size.split(2, axis=-1)
    return paddle.concat([centre - size * 0.5, centre + size * 0.5], axis=-1)


def centre_size(boxes: Tensor) -> Tensor:
    """[..., 4] xyxy to (cx, cy, w, h)."""
    low, high = boxes.split(2, axis=-1)
    return paddle.concat([(low + high) * 0.5, high - low], axis=-1)


def boxes_around(points: Tensor, distances: Tensor) -> Tensor:
    """The boxes whose left, top, right and bottom sides lie `distances` [..., 4] from `points` [..., 2]."""
    before, after = distances.split(2, axis=-1)
    return paddle.concat([points - before, points + after], axis=-1)


def side_distances(points: Tensor, boxes: Tensor) -> Tensor:
    """The inverse of `boxes_around`: negative where a point is outside its box."""
    low, high = boxes.split(2, axis=-1)
    return paddle.concat([points - low, high - points], axis=-1)


def deltas_to(boxes: Tensor, targets: Tensor, weights: Sequence[float] = (1, 1, 1, 1)) -> Tensor:
    """R-CNN's code for `targets`: each centre's shift in its box's sizes, and the log of its growth."""
    (centre, size), (goal, goal_size) = (centre_size(each).split(2, axis=-1) for each in (boxes, targets))
    size = size.clip(min=1e-3)  # padding has no size, and must give no NaN
    deltas = paddle.concat([(goal - centre) / size, (goal_size.clip(min=1e-3) / size).log()], axis=-1)
    return deltas * paddle.to_tensor(list(weights), "float32")


def moved_by(boxes: Tensor, deltas: Tensor, weights: Sequence[float] = (1, 1, 1, 1)) -> Tensor:
    """The inverse of `deltas_to`."""
    centre, size = centre_size(boxes).split(2, axis=-1)
    shift, growth = (deltas / paddle.to_tensor(list(weights), "float32")).split(2, axis=-1)
    return corners(
        paddle.concat([centre + shift * size, growth.clip(max=_MOST_GROWTH).exp() * size], axis=-1)
    )


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union of [..., 4] boxes, broadcast against each other, as [...]."""
    intersection, union = _intersection_and_union(a.unbind(-1), b.unbind(-1))
    return intersection / union


def giou(a: Tensor, b: Tensor) -> Tensor:
    """Generalised IoU, from -1 to 1: IoU less the empty share of the box that encloses both."""
    sides_a, sides_b = a.unbind(-1), b.unbind(-1)
    intersection, union = _intersection_and_union(sides_a, sides_b)
    width = paddle.maximum(sides_a[2], sides_b[2]) - paddle.minimum(sides_a[0], sides_b[0])
    height = paddle.maximum(sides_a[3], sides_b[3]) - paddle.minimum(sides_a[1], sides_b[1])
    enclosing = width * height + EPSILON
    return intersection / union - (enclosing - union) / enclosing


def pairwise_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU of each of [B, M, 4] with each of [B, L, 4], as [B, M, L]."""
    return iou(a.unsqueeze(2), b.unsqueeze(1))


def _intersection_and_union(a: Sequence[Tensor], b: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    width = (paddle.minimum(a[2], b[2]) - paddle.maximum(a[0], b[0])).clip(min=0)
    height = (paddle.minimum(a[3], b[3]) - paddle.maximum(a[1], b[1])).clip(min=0)
    intersection = width * height
    return intersection, _area(a) + _area(b) - intersection + EPSILON


def _area(sides: Sequence[Tensor]) -> Tensor:
    return (sides[2] - sides[0]).clip(min=0) * (sides[3] - sides[1]).clip(min=0)


def gather_rows(values: Tensor, index: Tensor) -> Tensor:
    """Each image's chosen rows: `values` [B, L, ...] at `index` [B, P], as [B, P, ...]."""
    # One flat gather copies whole rows; `take_along_axis` works element by element.
    images, rows = values.shape[0], values.shape[1]
    flat_index = index + paddle.arange(images, dtype="int64").unsqueeze(1) * rows
    chosen = paddle.gather(values.flatten(0, 1), flat_index.flatten())
    return chosen.reshape([images, index.shape[1], *values.shape[2:]])


def sum_at(index: Tensor, values: Tensor, size: int) -> Tensor:
    """Add [B, ...] `values` into zeros [B, size] at `index`."""
    zeros = paddle.zeros([index.shape[0], size], values.dtype)
    return zeros.put_along_axis(index.flatten(1), values.flatten(1), axis=1, reduce="add")


def map_size(feature: Tensor) -> Tensor:
    """The (width, height) of an NCHW tensor, as float [2]."""
    if paddle.in_dynamic_mode():
        return paddle.to_tensor([feature.shape[3], feature.shape[2]], "float32")
    shape = paddle.shape(feature).astype("float32")
    return paddle.concat([shape[3:4], shape[2:3]])


def cell_coordinates(feature: Tensor) -> Tensor:
    """The (column, row) of each cell of an NCHW map, in row-major order, as float [H * W, 2]."""
    height, width = feature.shape[2], feature.shape[3]
    columns = paddle.arange(width).astype("float32").unsqueeze(0).expand([height, width])
    rows = paddle.arange(height).astype("float32").unsqueeze(1).expand([height, width])
    return paddle.stack([columns, rows], axis=-1).reshape([-1, 2])


class AnchorGrid(NamedTuple):
    """One point for each cell of a feature pyramid, in the order of `flatten_levels`."""

    points: Tensor  # [L, 2] (x, y) in the input's pixels
    strides: Tensor  # [L, 1]
    counts: list[int]  # cells on each level
    square: float = 5.0  # side, in strides, of the box that stands for a point where one is needed


def anchor_grid(features: Sequence[Tensor], strides: Sequence[int], offset: float = 0.5) -> AnchorGrid:
    """Place a point `offset` of the way across each cell of these NCHW maps."""
    points, point_strides, counts = [], [], []
    for level, feature in enumerate(features):
        cells = cell_coordinates(feature)
        points.append((cells + offset) * float(strides[level]))
        point_strides.append(paddle.full_like(cells[:, :1], strides[level]))
        counts.append(cells.shape[0])
    return AnchorGrid(paddle.concat(points), paddle.concat(point_strides), counts)
