"""Outlines, as label files hold them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ppcore.arrays import Array
from ppcore.structures.affine import Affine, Size


@dataclass(frozen=True)
class Polygons:
    """For each object, a ring of [P, 2] points around each of its parts."""

    outlines: tuple[tuple[Array, ...], ...]

    @classmethod
    def of(cls, outlines: Iterable[Iterable[Any]]) -> "Polygons":
        """A ring may be a list of (x, y), or flat, as COCO writes it."""
        rings = ((np.asarray(ring, np.float32).reshape(-1, 2) for ring in each) for each in outlines)
        return cls(tuple(map(tuple, rings)))

    @classmethod
    def concatenate(cls, parts: Sequence["Polygons"]) -> "Polygons":
        return cls(tuple(outline for part in parts for outline in part))

    def __len__(self) -> int:
        return len(self.outlines)

    def __iter__(self) -> Iterator[tuple[Array, ...]]:
        return iter(self.outlines)

    def __getitem__(self, rows: Iterable[int]) -> "Polygons":
        return Polygons(tuple(self.outlines[row] for row in rows))

    def transformed(self, affine: Affine, window: Size | None = None) -> "Polygons":
        """Moved, and cut to the window. A ring that is wholly outside it is dropped."""

        def moved(outline: Iterable[Array]) -> list[Array]:
            rings = list(map(affine.points, outline))
            return [cut for ring in rings if len(cut := _inside(ring, window)) > 2] if window else rings

        return Polygons.of(map(moved, self))

    def tolist(self) -> list[list[list[list[float]]]]:
        return [[ring.tolist() for ring in outline] for outline in self]


def _inside(ring: Array, window: Size) -> Array:
    """Sutherland and Hodgman's clipping: cut along each of the window's sides in turn."""
    for axis, sign, limit in ((0, 1, 0), (1, 1, 0), (0, -1, window[1]), (1, -1, window[0])):
        depth = sign * (ring[:, axis] - limit)
        if (depth >= 0).all():
            continue
        next_depth = np.roll(depth, -1)
        crosses = depth * next_depth < 0
        share = np.divide(depth, depth - next_depth, out=np.zeros_like(depth), where=crosses)
        crossings = ring + share[:, None] * (np.roll(ring, -1, axis=0) - ring)
        crossings[:, axis] = limit
        ring = np.stack([ring, crossings], axis=1)[np.stack([depth >= 0, crosses], axis=1)]
    return ring
