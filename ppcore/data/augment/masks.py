"""Each object's mask as a small array, which is what a batch can hold."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context
from ppcore.errors import UserError
from ppcore.ops.labels import labels_of
from ppcore.ops.run_lengths import fill_rings
from ppcore.structures import Affine, Array, Detections, Sample, Size

CROP_OVER_BOX = 1.2
"""How much larger than its box a crop is, so that a loose box is not filled."""

MASK_STRIDE = 4
"""The image's pixels for each cell of `Poly2Mask`'s targets, by default."""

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
        labels, fine = masked_labels(sample, self), self.size * _SAMPLES
        crops = np.zeros((len(labels), self.size, self.size), np.uint8)
        for row, box in enumerate(labels.boxes):
            extent = np.maximum((box[2:] - box[:2]) * CROP_OVER_BOX, 1e-3)
            corner = (box[:2] + box[2:] - extent) / 2
            to_crop = Affine.shift(*-corner).then(Affine.scale(*fine / extent))
            drawn = drawn_mask(labels, row, to_crop, (fine, fine)) * np.uint8(255)
            crops[row] = cv2.resize(drawn, (self.size, self.size), interpolation=cv2.INTER_AREA)
        sample["gt_mask_crops"] = crops
        return sample


@register
@dataclass(frozen=True)
class Poly2Mask(Augmentation):
    """Give `gt_segm`: each object's mask in the whole image.

    List it after the last transform that moves objects.

    Args:
        stride: Take only every nth pixel. PP-YOLOE's mask head needs 4.
    """

    lazy = True

    stride: Literal[1, 2, 4] = 4

    def __call__(self, sample: Sample, context: Context) -> Sample:
        labels, (height, width) = masked_labels(sample, self), sample["im_shape"].astype(int).tolist()
        masks = np.zeros((len(labels), -(-height // self.stride), -(-width // self.stride)), np.uint8)
        outlined = (fill_rings(rings, (height, width)) for rings in labels.polygons or ())
        for row, patch in enumerate(outlined if labels.polygons else labels.compact_masks or ()):
            masks[row] = patch.within(0, 0, width, height)[:: self.stride, :: self.stride]
        sample["gt_segm"] = masks
        return sample


def masked_labels(sample: Sample, transform: Augmentation) -> Detections:
    labels = labels_of(sample)
    if labels.polygons is None and labels.compact_masks is None:
        name = type(transform).__name__
        raise UserError(f"{name} needs labels that have masks. Set shape: mask, or take it out.")
    return labels


def drawn_mask(labels: Detections, row: int, affine: Affine, size: Size) -> Array:
    """[height, width] bool: one object's mask, moved into an image of `size`."""
    if labels.polygons is None:
        patch = labels.columns["masks"].patches[row].transformed(affine, size)
    else:
        patch = fill_rings(list(map(affine.points, labels.polygons.outlines[row])), size)
    return patch.within(0, 0, *size[::-1])
