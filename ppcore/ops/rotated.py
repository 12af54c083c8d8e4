"""Arithmetic of rotated boxes on the host. A box is its [4, 2] corners, in order round it."""

import numpy as np

from ppcore.ops.boxes import pairwise_iou
from ppcore.structures import Array

_CORNER_SIGNS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def corners_of(rectangles: Array) -> Array:
    """From [N, 5] (centre x, centre y, width, height, radians from the x axis towards the y axis)."""
    centre, half, angle = rectangles[:, None, :2], rectangles[:, None, 2:4] / 2, rectangles[:, 4]
    cos, sin = np.cos(angle), np.sin(angle)
    return centre + (_CORNER_SIGNS * half) @ np.stack([cos, sin, -sin, cos], axis=1).reshape(-1, 2, 2)


def rectangles_of(corners: Array) -> Array:
    """The inverse of `corners_of`."""
    corners = corners.astype(np.float64)
    along, across = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 1]
    sides = np.hypot(*along.T), np.hypot(*across.T)
    return np.column_stack([corners.mean(axis=1), *sides, np.arctan2(along[:, 1], along[:, 0])])


def hulls(corners: Array) -> Array:
    """The upright [N, 4] xyxy boxes around rotated ones."""
    return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)


def rotated_areas(corners: Array) -> Array:
    return rectangles_of(corners)[:, 2:4].prod(axis=1)


def pairwise_rotated_iou(a: Array, b: Array) -> Array:
    """IoU of each of [M, 4, 2] with each of [N, 4, 2], as [M, N]."""
    overlaps = pairwise_iou(hulls(a), hulls(b)).astype(np.float64)
    rows, columns = np.nonzero(overlaps)
    shared = shared_areas(a[rows], b[columns])
    union = rotated_areas(a)[rows] + rotated_areas(b)[columns] - shared
    overlaps[rows, columns] = shared / np.maximum(union, 1e-30)
    return overlaps


def shared_areas(a: Array, b: Array) -> Array:
    """The area that each of [M, 4, 2] boxes has in common with its counterpart.

    Seen from the first, which is then upright, it is the integral of x dy round the second, with both
    held inside the first. That has no special case for sides that touch or coincide.
    """
    centre_x, centre_y, width, height, angle = rectangles_of(a).T[:, :, None]
    dx, dy = b[..., 0] - centre_x, b[..., 1] - centre_y
    x, y = dx * np.cos(angle) + dy * np.sin(angle), dy * np.cos(angle) - dx * np.sin(angle)
    run, rise = np.roll(x, -1, axis=1) - x, np.roll(y, -1, axis=1) - y
    y_from, y_to = (each.clip(-height / 2, height / 2) for each in (y, y + rise))
    slope = np.divide(run, rise, out=np.zeros_like(run), where=y_from != y_to)
    mean_x = _mean_held(x + slope * (y_from - y), x + slope * (y_to - y), width / 2)
    return np.abs((mean_x * (y_to - y_from)).sum(axis=1))


def _mean_held(start: Array, end: Array, limit: Array) -> Array:
    """The mean of a value that goes evenly from `start` to `end`, and is held within `limit` of zero."""

    def integral(value: Array) -> Array:
        held = value.clip(-limit, limit)
        return held * (value - held / 2)

    span = end - start
    return np.divide(
        integral(end) - integral(start), span, out=start.clip(-limit, limit), where=abs(span) > 1e-6
    )
