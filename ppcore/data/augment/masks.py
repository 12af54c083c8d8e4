"""Each object's mask as a small square, which is what a batch can hold."""

from dataclasses import dataclass

import cv2
import numpy as np

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context
from ppcore.data.detection.geometry import filled
from ppcore.errors import UserError
from ppcore.processing.labels import labels_of
from ppcore.structures import Affine, Array, Detections, Sample

CROP_OVER_BOX = 1.2
"""How much larger than its box a crop is, so that a loose box is not filled."""

_SAMPLES = 4  # along each side of a crop's pixel


@register
@dataclass(frozen=True)
class CropMasks(Augmentation):
    """Give `gt_mask_crops`: how much of each pixel of a square around its box an object covers, of 255.

    List it after the last transform that moves objects.

    Args:
        size: The square's side.
    """

    lazy = True

    size: int = 32

    def __post_init__(self) -> None:
        if self.size < 4:
            raise ValueError(f"size is {self.size}. It must be at least 4.")

    def __call__(self, sample: Sample, context: Context) -> Sample:
        labels, fine = labels_of(sample), self.size * _SAMPLES
        if labels.polygons is None and labels.compact_masks is None:
            raise UserError("CropMasks needs labels that have masks. Set shape: mask, or take it out.")
        crops = np.zeros((len(labels), self.size, self.size), np.uint8)
        for row, box in enumerate(labels.boxes):
            extent = np.maximum((box[2:] - box[:2]) * CROP_OVER_BOX, 1e-3)
            corner = (box[:2] + box[2:] - extent) / 2
            to_crop = Affine.shift(*-corner).then(Affine.scale(*fine / extent))
            drawn = _drawn(labels, row, to_crop, fine)
            crops[row] = cv2.resize(drawn, (self.size, self.size), interpolation=cv2.INTER_AREA)
        sample["gt_mask_crops"] = crops
        return sample


def _drawn(labels: Detections, row: int, to_crop: Affine, side: int) -> Array:
    if labels.polygons is None:
        patch = labels.columns["masks"].patches[row].transformed(to_crop, (side, side))
    else:
        patch = filled(list(map(to_crop.points, labels.polygons.outlines[row])), (side, side))
    return patch.within(0, 0, side, side) * np.uint8(255)
