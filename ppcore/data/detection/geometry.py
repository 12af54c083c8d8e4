"""The geometry that label formats leave to their readers: points, angles and rectangles."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ppcore.structures import Array
from ppcore.structures.masks import Patch

_FARTHEST = 1e7  # pixels; float32 holds no whole numbers much beyond


def as_points(values: Any, columns: int = 2) -> Array:
    """[P, columns] float64 from numbers, flat or in rows. Raises ValueError with the reason."""
    try:
        numbers = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{str(values)[:40]} is not a list of numbers") from None
    if numbers.size % columns:
        raise ValueError(f"a shape has {numbers.size} coordinates, which do not make points")
    if numbers.size and not np.abs(numbers).max() < _FARTHEST:
        raise ValueError("a coordinate is not a number, or is far outside any image")
    return numbers.reshape(-1, columns)


def turned_corners(box: Sequence[float], radians: float) -> Array:
    """[4, 2]: an xyxy box turned about its centre, clockwise as it is seen."""
    x1, y1, x2, y2 = box
    centre, cos, sin = ((x1 + x2) / 2, (y1 + y2) / 2), math.cos(radians), math.sin(radians)
    offsets = as_points([x1, y1, x2, y1, x2, y2, x1, y2]) - centre
    return (offsets @ np.array([[cos, sin], [-sin, cos]]) + centre).round(6)


def is_rectangle(ring: Array, tolerance: float) -> bool:
    """Whether the diagonals are equal and halve each other, within a share of their length."""
    if len(ring) != 4:
        return False
    a, b, c, d = (complex(x, y) for x, y in ring.tolist())
    return max(abs(abs(a - c) - abs(b - d)), abs(a + c - b - d)) <= tolerance * abs(a - c)


def is_upright(ring: Array) -> bool:
    """Whether every side runs along an axis."""
    points = ring.tolist()  # NumPy's cost for each call is many times the work on so few points
    return all(min(abs(a[0] - b[0]), abs(a[1] - b[1])) < 0.01 for a, b in pairwise([*points, points[0]]))


def smallest_rectangle(points: Array) -> Array:
    """[4, 2]: the rectangle of least area around the points. One that is given keeps its order."""
    import cv2

    if is_rectangle(points, 0.002):
        return points
    return cv2.boxPoints(cv2.minAreaRect(points.astype(np.float32)))


def ring_area(ring: Array) -> float:
    x, y = (ring - ring[0]).astype(np.float64).T
    return abs(float(x[:-1] @ y[1:] - x[1:] @ y[:-1])) / 2


def ellipse(x: float, y: float, radius_x: float, radius_y: float, radians: float = 0.0) -> Array:
    """A ring around an ellipse that is turned clockwise."""
    angles = np.linspace(0, 2 * math.pi, 64, endpoint=False)
    points = (radius_x * np.cos(angles) + 1j * radius_y * np.sin(angles)) * np.exp(1j * radians)
    return as_points(np.stack([x + points.real, y + points.imag], axis=1).round(6).tolist())


def hull_points(patch: Patch) -> Array:
    """The corners of the first and last pixel of each row, whose hull is the mask's."""
    pixels = patch.pixels()
    rows = np.flatnonzero(pixels.any(axis=1))
    sides = pixels[rows].argmax(axis=1), patch.width - pixels[rows, ::-1].argmax(axis=1)
    corners = [np.stack([side, rows + below], axis=1) for side in sides for below in (0, 1)]
    return np.concatenate(corners) + np.array([patch.left, patch.top], np.float32)
