"""Finding lines of text with DB (Liao et al., 2020), whose network marks the core of each line."""

from dataclasses import dataclass

import cv2
import numpy as np

from ppcore.config import register
from ppcore.ops.rotated import corners_of, hulls
from ppcore.processors.transforms import Resize
from ppcore.structures import Array, Batch, Detections, Sample
from ppcore.structures.crops import in_reading_order

_STRIDE = 32
_THINNEST = 3  # pixels of the network's map, across a core
_GROWN = np.ones((2, 2), np.uint8)


@register
@dataclass(frozen=True)
class ResizeForText(Resize):
    """Leave a photo near its own size, at which its text is legible, with sides that are multiples of 32.

    Args:
        target_size: The most for the long side.
        keep_ratio: It is always kept, but for that rounding.
        least_side: A smaller photo is enlarged until its short side has this length.
        most_zoom: But by no more than this.
    """

    keep_ratio: bool = True
    least_side: int = 736
    most_zoom: float = 3.0

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        zoom = min(max(1, self.least_side / min(height, width)), self.most_zoom)
        scale = min(zoom, max(self._target) / max(height, width))
        rows, columns = (_STRIDE * max(1, round(int(scale * side) / _STRIDE)) for side in (height, width))
        return rows, columns


@register
@dataclass(frozen=True)
class ReverseChannels:
    """Give a [3, H, W] image's channels as blue, green and red."""

    def __call__(self, sample: Sample) -> Sample:
        return sample | {"image": sample["image"][::-1]}


@register
@dataclass(frozen=True)
class DBPostProcess:
    """From `maps` [B, 1, H, W] of probabilities to rotated boxes, each scored by the mean in its core.

    Args:
        thresh: The probability above which a pixel is in a core.
        unclip_ratio: A core is widened on every side by this times its area over its perimeter.
        use_dilation: Grow the cores by a pixel first, which joins those that nearly touch.
        max_candidates: The most lines in an image.
    """

    thresh: float = 0.3
    unclip_ratio: float = 1.6
    use_dilation: bool = True
    max_candidates: int = 1000

    def __post_init__(self) -> None:
        if not 0 < self.thresh < 1 or self.unclip_ratio < 0 or self.max_candidates < 1:
            raise ValueError("thresh lies between 0 and 1, unclip_ratio from 0, and max_candidates from 1.")

    def __call__(self, decoded: dict[str, Array], batch: Batch) -> list[Detections]:
        images = zip(decoded["maps"], batch["im_shape"].astype(int), batch["scale_factor"], strict=True)
        return [self._lines(maps[0, :height, :width], scale[::-1]) for maps, (height, width), scale in images]

    def _lines(self, probabilities: Array, scale: Array) -> Detections:
        cores = self._cores(probabilities)
        scores = np.array([_mean_within(probabilities, each) for each in corners_of(cores)], np.float32)
        best = np.argsort(-scores, kind="stable")[: self.max_candidates]
        lines, sides = cores[best], cores[best, 2:4]
        lines[:, 2:4] += self.unclip_ratio * (sides.prod(axis=1) / sides.sum(axis=1))[:, None]
        # Outlines run through the pixels' centres, and growing has moved them by that half pixel.
        corners = (corners_of(lines) + (0 if self.use_dilation else 0.5)) / scale
        corners = np.reshape(list(map(in_reading_order, corners)), (-1, 4, 2))
        boxes = hulls(corners).clip(0, np.tile(probabilities.shape[::-1] / scale, 2)).astype(np.float32)
        return Detections(boxes, scores[best], np.zeros(len(best), np.int64), corners=corners)

    def _cores(self, probabilities: Array) -> Array:
        """[N, 5] rectangles."""
        marked: Array = (probabilities > self.thresh).view(np.uint8)
        marked = cv2.dilate(marked, _GROWN) if self.use_dilation else marked
        outlines, family = cv2.findContours(marked, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        outer = (outline for row, outline in enumerate(outlines) if family[0, row, 3] < 0)  # not holes
        fitted = [
            (*centre, *sides, np.radians(degrees)) for centre, sides, degrees in map(cv2.minAreaRect, outer)
        ]
        rectangles = np.array(fitted).reshape(-1, 5)
        return rectangles[rectangles[:, 2:4].min(axis=1) >= _THINNEST]


def _mean_within(values: Array, corners: Array) -> float:
    points = np.rint(corners).astype(np.int32)
    (left, top), (right, bottom) = points.min(axis=0).clip(0), points.max(axis=0) + 1
    window = values[top:bottom, left:right]
    inside = cv2.fillConvexPoly(
        np.zeros(window.shape, np.uint8), points - np.array([left, top], np.int32), (1,)
    )
    return cv2.mean(window, inside)[0]
