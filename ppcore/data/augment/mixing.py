"""Augmentations that change which objects a sample has."""

import logging
from dataclasses import dataclass, replace

import cv2

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context
from ppcore.data.augment.picture import Picture
from ppcore.ops.labels import labels_of, store_labels
from ppcore.structures import Array, Detections, Sample

log = logging.getLogger(__name__)


@register
@dataclass(frozen=True)
class Mixup(Augmentation):
    """Blend the image with another, each one's boxes scoring its share. Needs the reader's `mixup_epoch`.

    Args:
        alpha: The first parameter of the beta distribution that the share is drawn from.
        beta: Its second parameter.
    """

    lazy = True

    alpha: float = 1.5
    beta: float = 1.5

    def __post_init__(self) -> None:
        if min(self.alpha, self.beta) <= 0:
            raise ValueError("alpha and beta must be above 0.")

    def __call__(self, sample: Sample, context: Context) -> Sample:
        share = context.rng.beta(self.alpha, self.beta)
        other = context.draw()
        first, second = Picture.of(sample).render(), Picture.of(other).render()
        height, width = max(first.shape[0], second.shape[0]), max(first.shape[1], second.shape[1])
        blend = cv2.addWeighted(
            _padded(first, height, width), share, _padded(second, height, width), 1 - share, 0
        )
        shares = zip(map(labels_of, (sample, other)), (share, 1 - share), strict=True)
        parts = [replace(labels, scores=labels.scores * weight) for labels, weight in shares]
        store_labels(sample, Detections.concatenate(parts))
        return Picture(blend, height, width).store(sample)


def _padded(image: Array, height: int, width: int) -> Array:
    if image.shape[:2] == (height, width):
        return image
    return cv2.copyMakeBorder(
        image, 0, height - image.shape[0], 0, width - image.shape[1], cv2.BORDER_CONSTANT
    )


@register
class PadBox(Augmentation):
    """Limit the boxes an image is trained on. A batch is padded only as far as its fullest image needs.

    Args:
        num_max_boxes: Boxes after this many are dropped, with a warning.
    """

    lazy = True

    def __init__(self, num_max_boxes: int = 50) -> None:
        if num_max_boxes < 1:
            raise ValueError("num_max_boxes must be at least 1.")
        self.num_max_boxes = num_max_boxes
        self._warned = False

    def __call__(self, sample: Sample, context: Context) -> Sample:
        count = len(sample["gt_bbox"])
        if count <= self.num_max_boxes:
            return sample
        if not self._warned:
            self._warned = True
            log.warning(
                "%s: PadBox keeps %d of %d boxes, here and in any other crowded image. "
                "Raise PadBox.num_max_boxes to train on them all.",
                *(sample.get("im_file", "An image"), self.num_max_boxes, count),
            )
        return store_labels(sample, labels_of(sample)[: self.num_max_boxes])
