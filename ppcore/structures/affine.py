"""Maps from one image's coordinates to another's. Pixel (0, 0) spans 0 to 1 on both axes."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ppcore.arrays import Array

Size: TypeAlias = tuple[int, int]
"""An image's (height, width)."""


class Affine(NamedTuple):
    """Takes (x, y) to (xx * x + xy * y + dx, yx * x + yy * y + dy). With no arguments it moves nothing."""

    xx: float = 1.0
    xy: float = 0.0
    dx: float = 0.0
    yx: float = 0.0
    yy: float = 1.0
    dy: float = 0.0

    @classmethod
    def shift(cls, x: float, y: float) -> "Affine":
        return cls(dx=x, dy=y)

    @classmethod
    def scale(cls, x: float, y: float) -> "Affine":
        return cls(xx=x, yy=y)

    @classmethod
    def rotation(cls, degrees: float) -> "Affine":
        """Clockwise on the screen, about the origin."""
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        return cls(xx=cos, xy=-sin, yx=sin, yy=cos)

    @classmethod
    def flip(cls, width: float) -> "Affine":
        """Swaps left and right in an image of this width."""
        return cls(xx=-1.0, dx=width)

    @property
    def matrix(self) -> Array:
        """[2, 3], in the order of the constructor's arguments."""
        return np.array(self, np.float64).reshape(2, 3)

    @property
    def mirrors(self) -> bool:
        """Whether a left hand becomes a right one."""
        return self.xx * self.yy < self.xy * self.yx

    def then(self, other: "Affine") -> "Affine":
        """This map followed by another."""
        return Affine(
            other.xx * self.xx + other.xy * self.yx,
            other.xx * self.xy + other.xy * self.yy,
            other.xx * self.dx + other.xy * self.dy + other.dx,
            other.yx * self.xx + other.yy * self.yx,
            other.yx * self.xy + other.yy * self.yy,
            other.yx * self.dx + other.yy * self.dy + other.dy,
        )

    def points(self, points: Array) -> Array:
        """Where [..., 2] points land, as float64."""
        matrix = self.matrix
        return points @ matrix[:, :2].T + matrix[:, 2]

    def boxes(self, boxes: Array) -> Array:
        """The upright boxes around where [N, 4] xyxy boxes land, as float64."""
        xx, xy, dx, yx, yy, dy = self
        if xy or yx:
            corners = self.points(boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]])
            return np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
        if xx < 0 or yy < 0:  # opposite sides change places
            boxes = boxes.take((2 * (xx < 0), 1 + 2 * (yy < 0), 2 * (xx >= 0), 1 + 2 * (yy >= 0)), axis=1)
        moved = boxes.astype(np.float64)
        if xx != 1 or yy != 1:
            moved *= np.array((xx, yy, xx, yy), np.float64)
        moved += np.array((dx, dy, dx, dy), np.float64)
        return moved

    def bounds(self, box: Sequence[float]) -> list[int]:
        """The whole pixels, xyxy, that one xyxy box covers once it is moved."""
        moved = self.boxes(np.array([box]))[0].round(6)
        return np.concatenate([np.floor(moved[:2]), np.ceil(moved[2:])]).astype(int).tolist()
