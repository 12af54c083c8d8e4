"""Choosing a few points that leave none of the others far away."""

import numpy as np

from ppcore.structures import Array

_SKETCH = 128  # dimensions, in which distances are about the same and cost less
_ROUND, _CANDIDATES = 64, 512


def coreset(points: Array, count: int) -> Array:
    """At most `count` rows of [N, D], each chosen for being the farthest from those before it.

    A round takes several, from among the farthest few, so that one matrix product serves them all.
    """
    if len(points) <= count:
        return points
    sketch = points.astype(np.float32, copy=False)
    if (width := points.shape[1]) > _SKETCH:
        sketch = sketch @ np.linalg.qr(np.random.default_rng(0).normal(size=(width, _SKETCH)))[0].astype(
            np.float32
        )
    halves = np.square(sketch).sum(axis=1) / 2
    gaps, chosen, new = np.full(len(points), np.inf, np.float32), [0], np.zeros(1, int)
    while len(chosen) < count:
        np.minimum(gaps, halves - (sketch[new] @ sketch.T - halves[new, None]).max(axis=0), out=gaps)
        gaps[new] = -np.inf
        farthest = np.argpartition(gaps, -min(_CANDIDATES, len(gaps)))[-_CANDIDATES:]
        # The first few are far apart, and rounds can grow once the rough shape is covered.
        size = min(_ROUND, len(chosen), count - len(chosen))
        new = farthest[_farthest_first(sketch[farthest], gaps[farthest], size)]
        chosen += new.tolist()
    return points[chosen]


def _farthest_first(points: Array, gaps: Array, count: int) -> list[int]:
    """`gaps` are half the squared distances to what is chosen already."""
    halves, chosen = np.square(points).sum(axis=1) / 2, []
    for _ in range(count):
        chosen.append(row := int(gaps.argmax()))
        gaps = np.minimum(gaps, halves + halves[row] - points @ points[row])
        gaps[row] = -np.inf
    return chosen


class GrowingCoreset:
    """A coreset of all the points that are added, which never holds more than a few times its size."""

    def __init__(self, count: int) -> None:
        self.count, self._parts = count, list[Array]()

    def add(self, points: Array) -> None:
        self._parts.append(points)
        if sum(map(len, self._parts)) > 4 * self.count:
            self._parts = [self.points()]

    def points(self) -> Array:
        return coreset(np.concatenate(self._parts), self.count)
