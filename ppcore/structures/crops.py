"""Cutting objects out of an image, and the way from a crop back to the image."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from ppcore.arrays import Array
from ppcore.structures.affine import Affine, Size

_TALL = 1.5  # height over width, from which a rotated crop is laid on its side
_UPRIGHT = math.sin(math.radians(10))  # a long side this near the vertical is read from the top


@dataclass(frozen=True)
class Cut:
    """Where a crop lies in its image."""

    corners: Array  # [4, 2]: those of the crop, clockwise from its top left
    size: Size  # of the crop
    is_rotated: bool = False

    @classmethod
    def of_box(cls, box: Array, within: Size, margin: float = 0.0) -> "Cut":
        """The whole pixels of an xyxy box that lie in an image of (height, width), and at least one."""
        low, high = np.nan_to_num(box.astype(np.float64)).reshape(2, 2)
        extra, limit = margin * (high - low), np.array(within[::-1])
        start = np.rint(low - extra).clip(0, limit - 1)
        (left, top), (right, bottom) = start, np.rint(high + extra).clip(start + 1, limit)
        corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
        return cls(corners, (int(bottom - top), int(right - left)))

    @classmethod
    def of_corners(cls, corners: Array, within: Size, margin: float = 0.0) -> "Cut":
        """A rotated box or any quadrilateral, with its corners in order round it."""
        corners = in_reading_order(np.nan_to_num(corners.astype(np.float64)))
        across, down = (
            corners[[1, 1, 2, 2]] - corners[[0, 0, 3, 3]],
            corners[[3, 2, 2, 3]] - corners[[0, 1, 1, 0]],
        )
        corners += margin * (across * [[-1], [1], [1], [-1]] + down * [[-1], [-1], [1], [1]])
        longest = 2 * math.hypot(*within)  # a wild prediction must not exhaust the memory
        height, width = np.rint(_sides(corners)).clip(1, longest).astype(int).tolist()
        return cls(corners, (height, width), True)

    @property
    def to_image(self) -> Affine:
        """From the crop's coordinates to the image's. It is exact for boxes, be they upright or rotated."""
        (x, y), (height, width) = self.corners[0].tolist(), self.size
        (xx, yx), (xy, yy) = ((self.corners[[1, 3]] - self.corners[0]) / [[width], [height]]).tolist()
        return Affine(xx, xy, x, yx, yy, y)

    @property
    def from_image(self) -> Array:
        """[3, 3]: the perspective map from the image's coordinates to the crop's."""
        return cv2.getPerspectiveTransform(self.corners.astype(np.float32), self._own_corners)

    def pixels(self, image: Array) -> Array:
        """The crop. An upright one is a view, and beyond the image a rotated one repeats its edge."""
        if not self.is_rotated:
            (left, top), (right, bottom) = self.corners[[0, 2]].astype(int).tolist()
            return image[top:bottom, left:right]
        # OpenCV counts from the centre of the first pixel.
        matrix = cv2.getPerspectiveTransform(self._own_corners - 0.5, (self.corners - 0.5).astype(np.float32))
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(
            image, matrix, self.size[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )

    @property
    def _own_corners(self) -> Array:
        height, width = self.size
        return np.array([[0, 0], [width, 0], [width, height], [0, height]], np.float32)


def _sides(corners: Array) -> tuple[float, float]:
    """Height and width: of two opposite sides, the longer."""
    top, right, bottom, left = np.hypot(*(corners[[1, 2, 3, 0]] - corners).T).tolist()
    return max(left, right), max(top, bottom)


def in_reading_order(corners: Array) -> Array:
    """Clockwise, from the corner that becomes the top left. It does not depend on which comes first.

    A squarish shape is turned by the least angle. A long one ends up lying, with its left end on the left.
    """
    (ax, ay), (bx, by) = corners[2] - corners[0], corners[3] - corners[1]
    corners = corners if ax * by > ay * bx else corners[::-1]
    along = corners[[1, 2, 3, 0]] - corners + corners[[2, 3, 0, 1]] - corners[[3, 0, 1, 2]]
    cos, sin = along.T / np.maximum(np.hypot(*along.T), 1e-9)
    first = int((cos + 1e-6 * sin).argmax())
    height, width = _sides(np.roll(corners, -first, axis=0))
    if height >= _TALL * width:
        downwards = (first + 1) % 4
        first = downwards if cos[downwards] > -_UPRIGHT else first - 1
    return np.roll(corners, -first, axis=0)
