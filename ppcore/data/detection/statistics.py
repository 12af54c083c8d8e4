"""What a labelled set's images and objects are like, in the few figures that a recipe is chosen by."""

from dataclasses import dataclass

import numpy as np

from ppcore.data.dataset import LabelledImages
from ppcore.ops.rotated import rectangles_of
from ppcore.structures import Array

_FULL_CLASS = 100  # boxes; a rarer class has less say, so that a few odd labels decide nothing
_EVEN_DIRECTIONS = 0.3  # the length of their mean, which is 1 if all agree


@dataclass(frozen=True)
class SetStatistics:
    """An object's size is the side of a square of its area, as a share of its image's long side.

    Classes count alike, as they do in mAP.
    """

    images: int
    long_side: int  # of the median image, in pixels
    small: float  # the size that 15% of the objects are under
    large: float  # the long side, as such a share, that 90% are under
    spread: float  # the deviation of the log of the size, within a class
    crowd: int  # objects in the fullest image
    lies_any_way: bool = False  # its rotated boxes or keypoints favour no direction

    @classmethod
    def of(cls, dataset: LabelledImages) -> "SetStatistics":
        """The set must have at least one box."""
        images = dataset.images
        counts = [np.count_nonzero(~image.crowd) for image in images]
        long_sides = np.array([max(image.width, image.height) for image in images])
        boxes = np.concatenate([image.boxes[~image.crowd] for image in images])
        class_ids = np.concatenate([image.class_ids[~image.crowd] for image in images])
        sides = (boxes[:, 2:] - boxes[:, :2]).clip(1) / long_sides.repeat(counts)[:, None]
        log_sizes = np.log(sides).mean(axis=1)

        per_class = np.bincount(class_ids)
        weights = 1 / np.maximum(per_class, _FULL_CLASS)[class_ids]
        class_means = np.bincount(class_ids, log_sizes) / per_class.clip(1)
        return cls(
            images=len(images),
            long_side=int(np.median(long_sides)),
            small=_quantile(np.exp(log_sizes), 0.15, weights),
            large=_quantile(sides.max(axis=1), 0.9, weights),
            spread=float(np.sqrt(np.average(np.square(log_sizes - class_means[class_ids]), weights=weights))),
            crowd=int(max(counts)),
            lies_any_way=_lies_any_way(dataset),
        )


def _lies_any_way(dataset: LabelledImages) -> bool:
    """Whether the objects' directions, as unit vectors, roughly cancel."""
    if not dataset.images[0].shapes:
        return False
    objects = [image.objects for image in dataset.images]
    if objects[0].corners is not None:
        _, _, width, height, angle = rectangles_of(np.concatenate([e.columns["corners"] for e in objects])).T
        directions = np.exp(2j * angle) * np.sign(width - height)  # a long side has no head or tail
        return bool(max(abs(directions.mean()), abs(np.square(directions).mean())) < _EVEN_DIRECTIONS)
    if objects[0].keypoints is not None:
        x, y, marks = np.concatenate([each.columns["keypoints"] for each in objects]).transpose(2, 1, 0)
        first, *others = np.argsort(-np.count_nonzero(marks, axis=1), kind="stable")
        limbs = [(x[k] - x[first] + 1j * (y[k] - y[first]))[marks[k] * marks[first] > 0] for k in others]
        leanings = [abs(np.exp(1j * np.angle(limb)).mean()) for limb in limbs if len(limb)]
        return max(leanings, default=1) < _EVEN_DIRECTIONS
    return False


def _quantile(values: Array, share: float, weights: Array) -> float:
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))
