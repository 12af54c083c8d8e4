"""An anomaly model's answer, and its work on either side of the network."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil
from typing import Any, Self

import cv2
import numpy as np
from PIL import Image

from ppcore.config import register
from ppcore.errors import UserError
from ppcore.media.image import as_image
from ppcore.processors.base import ImageProcessor
from ppcore.processors.options import Options
from ppcore.processors.slicing import Slicing, Window
from ppcore.structures import Array, Batch, Detections, Masks, Size
from ppcore.structures.draw import draw_boxes, mask_outlines
from ppcore.structures.masks import Patch

FITTED_THRESHOLD = 0.5
"""Scores are scaled so that this rejects the share of good photos that the model was fitted for."""

ONE_VIEW = (
    "Its memory and threshold hold only for the image_size and the tiles that it was fitted with. Leave "
    "those settings out, or fit it again with -o image_size=SIDE or -o slice_size=SIDE."
)

_WORST_SHARE = 0.01  # of the patches, whose mean is a photo's distance
_MOST_REGIONS = 100
_RED, _GREEN = (224, 36, 36), (20, 150, 80)


@dataclass(frozen=True, eq=False)
class Anomaly:
    """How unlike the good photos one photo is, and where."""

    score: float  # from 0 to 1
    is_anomalous: bool
    threshold: float
    regions: Detections  # the areas whose heat reaches the threshold, hottest first; none if it passes
    size: Size = field(repr=False)  # of the photo
    patch_scores: Array = field(repr=False)  # [rows, columns] float32, on a grid that covers the photo

    @classmethod
    def of(cls, score: float, threshold: float, size: Size, patch_scores: Array) -> Self:
        """With the verdict and the regions that follow from these."""
        is_anomalous = bool(score >= threshold)
        found = _regions(_stretched(patch_scores, size), threshold) if is_anomalous else []
        patches = tuple(patch for _, patch in found)
        boxes = np.array([patch.box for patch in patches], np.float32).reshape(-1, 4)
        scores, class_ids = np.array([peak for peak, _ in found], np.float32), np.zeros(len(found), np.int64)
        regions = Detections(boxes, scores, class_ids, ("anomaly",), masks=Masks(patches, size))
        return cls(score, is_anomalous, threshold, regions, size, patch_scores)

    def at(self, threshold: float) -> Self:
        """The answer at another threshold."""
        is_same = threshold == self.threshold
        return self if is_same else self.of(self.score, threshold, self.size, self.patch_scores)

    @property
    def caption(self) -> str:
        return "anomalous" if self.is_anomalous else "good"

    @cached_property
    def heat_map(self) -> Array:
        """[H, W] float32, on the scale of `score`."""
        return self.heat_at(self.size)

    def heat_at(self, size: Size) -> Array:
        """The heat map at any (height, width)."""
        return _stretched(self.patch_scores, size)

    def draw(self, image: Any, *, bgr: bool = False) -> Image.Image:
        """A copy of the photo under its heat map, with the regions' outlines and the verdict."""
        canvas = self.tinted(as_image(image, bgr, "auto"))
        height, width = canvas.shape[:2]
        caption = f"{self.caption} {self.score:.2f}"
        whole, colour = np.array([[0, 0, width, height]]), _RED if self.is_anomalous else _GREEN
        return Image.fromarray(draw_boxes(canvas, whole, [caption], [colour]))

    def tinted(self, image: Array) -> Array:
        """The photo, at any size: clear up to half the threshold, then yellow, and red at the threshold."""
        size = image.shape[0], image.shape[1]
        masks = self.regions.compact_masks  # a pipeline has moved them from the crop to its photo
        shown = (
            self
            if masks is not None and masks.size == size
            else self.of(self.score, self.threshold, size, self.patch_scores)
        )
        warmth = np.clip(self.heat_at(size) * (2 / max(self.threshold, 1e-6)) - 1, 0, 1)
        green = cv2.convertScaleAbs(1 - warmth**2, alpha=220)
        colours = cv2.merge([np.full_like(green, 255), green, np.zeros_like(green)])
        canvas = cv2.blendLinear(colours, np.ascontiguousarray(image), 0.4 * warmth, 1 - 0.4 * warmth)
        rings = [ring for patch in shown.regions.compact_masks or () for ring in mask_outlines(patch)]
        lines = [np.round(ring).astype(np.int32) for ring in rings]
        return cv2.polylines(canvas, lines, True, _RED, max(max(size) // 400, 1), cv2.LINE_AA)


def _stretched(patch_scores: Array, size: Size) -> Array:
    return cv2.resize(patch_scores, size[::-1], interpolation=cv2.INTER_LINEAR)


def _regions(heat: Array, threshold: float) -> list[tuple[float, Patch]]:
    """Each with its highest heat. Resampling can shave a lone peak, which must still get its region."""
    is_hot = heat >= min(threshold, heat.max())
    _, numbers, stats, _ = cv2.connectedComponentsWithStats(is_hot.view(np.uint8))
    found = []
    for number, (left, top, width, height, _) in enumerate(stats[1:].tolist(), start=1):
        window = np.s_[top : top + height, left : left + width]
        own = numbers[window] == number
        found.append((float(heat[window][own].max()), Patch.of(own, left, top)))
    return sorted(found, key=lambda region: -region[0])[:_MOST_REGIONS]


def photo_distance(distances: Array) -> float:
    """One number for a map of its patches' distances. A single patch would be too noisy."""
    return float(np.sort(distances, axis=None)[-ceil(_WORST_SHARE * distances.size) :].mean())


@register
@dataclass(frozen=True)
class HeatTiles(Slicing):
    """Tiles whose heat maps are joined by their maximum. A photo scores as its worst tile does."""

    def join(self, windows: Sequence[Window], found: Sequence[Anomaly]) -> Anomaly:  # type: ignore[override]
        if len(found) == 1:
            return found[0]
        _, _, width, height = windows[0]
        # Twice the tiles' own grid, as they do not start on its lines.
        density = 2 * np.divide(found[-1].patch_scores.shape, found[-1].size)
        rows, columns = np.ceil(density * (height, width)).astype(int).tolist()
        joined = np.zeros((rows, columns), np.float32)
        for window, part in zip(windows, found, strict=True):
            left, top, right, bottom = np.round(
                np.multiply(window, [columns / width, rows / height] * 2)
            ).astype(int)
            place = joined[top:bottom, left:right]
            np.maximum(place, part.heat_at(place.shape), out=place)
        return Anomaly.of(max(part.score for part in found), found[0].threshold, (height, width), joined)


@register
@dataclass(frozen=True)
class AnomalyProcessor(ImageProcessor):
    """From photos to a batch, and from their patches' distances to verdicts.

    Args:
        distance_limit: The distance that scores 0.5. A distance d scores d^2 / (d^2 + limit^2).
        threshold: The least score of a photo that fails.
        slicing: How a large photo is cut into tiles, as those that the model was fitted on were.
    """

    __inject__ = (*ImageProcessor.__inject__, "slicing")

    distance_limit: float
    threshold: float = FITTED_THRESHOLD
    slicing: HeatTiles | None = None

    def postprocess(self, decoded: dict[str, Array], batch: Batch) -> list[Anomaly]:
        sizes = np.round(batch["im_shape"] / batch["scale_factor"]).astype(int).tolist()
        return [
            self.judge(own, (size[0], size[1])) for own, size in zip(decoded["distances"], sizes, strict=True)
        ]

    def judge(self, distances: Array, size: Size) -> Anomaly:
        """The answer for a photo or a tile of this size, from its [rows, columns] distances."""
        return Anomaly.of(
            self.score_of(photo_distance(distances)), self.threshold, size, self.score_of(distances)
        )

    def score_of(self, distance: Any) -> Any:
        return distance**2 / (distance**2 + self.distance_limit**2)

    def select(self, prediction: Anomaly) -> Anomaly:
        return prediction.at(self.threshold)

    def with_options(self, options: Options) -> Self:
        for name in options.keys() & {"image_size", "slice_infer", "slice_size", "overlap_ratio"}:
            raise UserError(f"{name} cannot change for an anomaly model. {ONE_VIEW}")
        return super().with_options(options)
