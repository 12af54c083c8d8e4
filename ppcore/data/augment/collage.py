"""Training images made of crops around objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context, check_probability, check_range
from ppcore.data.augment.picture import Picture
from ppcore.ops.boxes import box_areas
from ppcore.ops.labels import labels_of, store_labels
from ppcore.processors.transforms import require_feasible
from ppcore.structures import Affine, Array, Detections, Sample

_DRAWS = 3
_MAX_ENLARGEMENT = 4
_GREY = (124.0, 116.0, 104.0)


@register
@dataclass(frozen=True)
class Collage(Augmentation):
    """Fill a square with rescaled crops of one image or of four, each usually around an object.

    Most of a photo is background. Crops put several times the objects into each step, at the
    scale at which the model will meet them.

    Args:
        size: The square's side.
        scale: [low, high] of the factor by which each image is rescaled.
        prob: The chance of four crops rather than one.
        on_object: The chance that a crop is placed around an object, of any of its image's classes alike.
        close_up: The chance that such a crop is enlarged until the object fills half or more of it.
        min_visible: An object with less than this share of its area in a crop loses its box.
    """

    lazy = True

    size: int = 320
    scale: Sequence[float] = (0.55, 1.5)
    prob: float = 0.7
    on_object: float = 0.8
    close_up: float = 0.25
    min_visible: float = 0.4

    def __post_init__(self) -> None:
        check_range("scale", self.scale)
        for name in ("prob", "on_object", "close_up", "min_visible"):
            check_probability(name, getattr(self, name))
        if self.size < 32:
            raise ValueError(f"size is {self.size}. It must be at least 32.")
        require_feasible("size", self.size)

    def __call__(self, sample: Sample, context: Context) -> Sample:
        size, rng = self.size, context.rng
        tiles = [(0, 0, size, size)]
        if rng.random() < self.prob:
            x, y = rng.integers(size // 3, 2 * size // 3, 2).tolist()
            tiles = [(0, 0, x, y), (x, 0, size, y), (0, y, x, size), (x, y, size, size)]
        canvas = np.empty((size, size, 3), np.uint8)
        parts: list[Detections] = []
        for index, (left, top, right, bottom) in enumerate(tiles):
            source = _with_new_class(parts, context) if index else sample
            canvas[top:bottom, left:right], labels = self._crop(source, right - left, bottom - top, rng)
            parts.append(labels.transformed(Affine.shift(left, top)))
        return Picture(canvas, size, size).store(store_labels(sample, Detections.concatenate(parts)))

    def _crop(
        self, sample: Sample, width: int, height: int, rng: np.random.Generator
    ) -> tuple[Array, Detections]:
        """The sample's pixels and objects, rescaled and cut to a tile."""
        picture, labels = Picture.of(sample), labels_of(sample)
        window = self._window(
            labels, np.array([picture.width, picture.height]), np.array([width, height]), rng
        )
        view = Picture(picture.render(), picture.height, picture.width, fill=_GREY).cropped(*window)
        pixels, rescaling = view.resized(height, width, cv2.INTER_LINEAR)

        affine = Affine.shift(-window[0], -window[1]).then(rescaling)
        inside, whole = labels.transformed(affine, (height, width)), affine.boxes(labels.boxes)
        return pixels, inside[box_areas(inside.boxes) > np.maximum(self.min_visible * box_areas(whole), 0)]

    def _window(self, labels: Detections, image: Array, tile: Array, rng: np.random.Generator) -> list[int]:
        """The xyxy part of the image that fills the tile. It overhangs only an image that is too small."""
        extent = tile / np.exp(rng.uniform(*np.log(self.scale)))
        box = None
        if not labels.scores.all():  # a doubtful object is nothing to aim at
            labels = labels[labels.scores > 0]
        if len(labels) and rng.random() < self.on_object:
            classes = sorted(set(labels.class_ids.tolist()))
            boxes = labels.boxes[labels.class_ids == classes[rng.integers(len(classes))]]
            box = boxes[rng.integers(len(boxes))]
            filled = max((box[2:] - box[:2]) / extent)
            if rng.random() < self.close_up:  # large objects are rare, and the coarse levels need them
                extent *= max(filled / rng.uniform(0.5, 1), 1 / _MAX_ENLARGEMENT)
            else:
                extent *= max(filled, 1)
        first, last = np.minimum(image - extent, 0), np.maximum(image - extent, 0)
        if box is not None:
            first, last = (box[2:] - extent).clip(first, last), box[:2].clip(first, last)
        corner = np.round(first + rng.random(2) * (last - first))
        return np.concatenate([corner, corner + np.ceil(extent)]).astype(int).tolist()


def _with_new_class(parts: list[Detections], context: Context) -> Sample:
    """Another image, by preference one with a class that the collage lacks: so rare classes recur."""
    present = {class_id for part in parts for class_id in part.class_ids[part.scores > 0].tolist()}
    for _ in range(_DRAWS):
        labels = labels_of(other := context.draw())
        if not present.issuperset(labels.class_ids[labels.scores > 0].tolist()):
            break
    return other
