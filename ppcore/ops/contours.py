"""From a mask to polygons that a person can correct."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from ppcore.structures import Array
from ppcore.structures.masks import Patch

_TOLERANCE = 0.75  # pixels: just enough to straighten a slanted edge's steps


def trace_outline(patch: Patch, tolerance: float = 0.0) -> list[Array]:
    """A ring around each part, along its pixels' outer edges. A hole is part of its ring.

    Args:
        tolerance: The pixels by which it may stray, for the sake of fewer points.
    """
    import cv2

    if not patch.runs:
        return []
    # OpenCV goes through the pixels' centres. At twice the size, each centre is next to one corner.
    doubled = patch.pixels().repeat(2, axis=0).repeat(2, axis=1).view(np.uint8)
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parts: dict[int, list[Array]] = {}
    for number, (contour, parent) in enumerate(zip(contours, tree[0, :, 3].tolist(), strict=True)):
        exact = (contour + 1) // 2
        simple = cv2.approxPolyDP(exact, max(tolerance, _TOLERANCE), closed=True)
        ring = (simple if len(simple) > 3 else exact).reshape(-1, 2) + np.array(
            [patch.left, patch.top], float
        )
        parts.setdefault(number if parent < 0 else parent, []).append(ring)
    return list(map(as_one_ring, parts.values()))


def as_one_ring(rings: Sequence[Array]) -> Array:
    """Joined by cuts of no width where they are nearest, for formats that have one ring an object."""
    return reduce(_bridge, rings)


def _bridge(ring: Array, other: Array) -> Array:
    here = int(np.square(ring - other.mean(axis=0)).sum(axis=1).argmin())
    there = int(np.square(other - ring[here]).sum(axis=1).argmin())
    return np.concatenate([ring[: here + 1], other[there:], other[: there + 1], ring[here:]])
