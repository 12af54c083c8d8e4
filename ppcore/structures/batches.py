"""Samples, batches and feature maps."""

from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict

Sample: TypeAlias = dict[str, Any]
"""One example on its way through the transforms. Collation batches its arrays and drops the rest."""

Batch: TypeAlias = dict[str, Any]
"""Collated samples: arrays on the host, tensors on the device."""


class DetectionBatch(TypedDict, total=False):
    """What every detector is given, whatever its family. Sizes are (height, width)."""

    image: Any  # [B, 3, H, W] float32 RGB, normalised
    im_shape: Any  # [B, 2] float32, the resized image before any padding
    scale_factor: Any  # [B, 2] float32, resized over original
    gt_bbox: Any  # [B, M, 4] float32, xyxy in the input's pixels; M >= 1
    gt_class: Any  # [B, M] int64
    gt_score: Any  # [B, M] float32: 1, a mixup weight, or 0 for a padding row or a doubtful object
    gt_has_doubts: Any  # [B] bool; there only if the set has doubtful objects
    gt_labelled: Any  # [B, C] float32, 0 for a class that the image's set lacks; there only if one does
    epoch: int  # from 0; training only


class TableBatch(TypedDict, total=False):
    """What a regression model is given. Both arrays are standardised."""

    features: Any  # [B, F] float32
    targets: Any  # [B, T] float32


@dataclass(frozen=True)
class ShapeSpec:
    """One feature map that a part hands to the next."""

    channels: int
    stride: int = 1
