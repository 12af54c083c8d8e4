"""The image preprocessing that evaluation, prediction and exported models share.

The arithmetic is PaddleDetection's, to the bit, so that its checkpoints score the same here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Literal

import cv2
import numpy as np

from ppcore.config import register
from ppcore.errors import UserError
from ppcore.media.bit_depth import Stretch, check_stretch
from ppcore.media.image import read_image
from ppcore.ops.labels import move_labels
from ppcore.structures import Affine, Array, Sample, Size

Interpolation = Literal[0, 1, 2, 3, 4]

MAX_SIDE = 10_000


def require_feasible(setting: str, side: int) -> None:
    """Refuse a side of a network's input that would only exhaust the memory."""
    if side > MAX_SIDE:
        raise ValueError(f"{setting} is {side}. Give at most {MAX_SIDE}, and cut larger photos into tiles.")


def image_of(sample: Sample, stretch: Stretch = None) -> Array:
    """A sample's pixels. Its file must still have the size that it had when its labels were read."""
    if "image" in sample:
        return sample["image"]
    image = read_image(sample["im_file"], stretch=stretch)
    height, width = sample.get("labelled_size", image.shape[:2])
    if (height, width) != image.shape[:2]:
        raise UserError(
            f"{sample['im_file']}: was {width}x{height} when its labels were read, and is now "
            f"{image.shape[1]}x{image.shape[0]}. Put the earlier file back, or label this one."
        )
    return image


@register
@dataclass(frozen=True)
class Decode:
    """Read `im_file` as an RGB image, unless the sample already holds an `image`.

    Args:
        stretch: For images of more than 8 bits, the levels that become black and white: `auto` for each
            image's own, or [low, high]. Unset, they are the ends of the type's range.
    """

    __shared__ = ("stretch",)

    stretch: Stretch = None

    def __post_init__(self) -> None:
        check_stretch(self.stretch)

    def __call__(self, sample: Sample) -> Sample:
        sample["image"] = image_of(sample, self.stretch)
        sample.pop("labelled_size", None)
        sample["im_shape"] = np.array(sample["image"].shape[:2], np.float32)
        sample["scale_factor"] = np.ones(2, np.float32)
        return sample


def stretch_of(steps: Sequence[object]) -> Stretch:
    """How these transforms decode deep images, for those who decode one on their behalf."""
    return next((step.stretch for step in steps if isinstance(step, Decode)), None)


@register
@dataclass(frozen=True)
class Resize:
    """Resize the image and its objects.

    Args:
        target_size: (height, width), or one number for both.
        keep_ratio: Keep the shape: the short side fits the smaller number and the long side the larger.
        interp: OpenCV's code: 0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos.
    """

    target_size: int | Sequence[int]
    keep_ratio: bool
    interp: Interpolation = 1

    def __post_init__(self) -> None:
        if len(self._target) != 2 or min(self._target) < 1:
            raise ValueError(f"target_size is {self.target_size}. Give a positive size or [height, width].")
        require_feasible("target_size", min(self._target) if self.keep_ratio else max(self._target))

    @property
    def _target(self) -> Sequence[int]:
        return [self.target_size] * 2 if isinstance(self.target_size, int) else self.target_size

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        """The (height, width) that an image of this size is given."""
        if not self.keep_ratio:
            return self._target[0], self._target[1]
        scale = min(min(self._target) / min(height, width), max(self._target) / max(height, width))
        return max(1, int(scale * height + 0.5)), max(1, int(scale * width + 0.5))

    def __call__(self, sample: Sample) -> Sample:
        image = _interleaved(sample, self)
        height, width = self.size_for(*image.shape[:2])
        scale_y, scale_x = height / image.shape[0], width / image.shape[1]
        sample["image"] = cv2.resize(image, None, fx=scale_x, fy=scale_y, interpolation=self.interp)
        return record_resize(sample, Affine.scale(scale_x, scale_y))

    def at_static_size(self, size: Size) -> "Resize":
        if self.keep_ratio:
            return ResizeToFit(list(size), interp=self.interp)
        return replace(self, target_size=list(size))


@register
@dataclass(frozen=True)
class ResizeToFit(Resize):
    """Resize the image, in its own shape, to fit inside `target_size`, which does not turn with it."""

    keep_ratio: bool = True

    def size_for(self, height: int, width: int) -> tuple[int, int]:
        scale = min(self._target[0] / height, self._target[1] / width)
        return max(1, int(scale * height + 0.5)), max(1, int(scale * width + 0.5))


def record_resize(sample: Sample, affine: Affine) -> Sample:
    """Bring a sample's sizes and objects in line with its new image, to which `affine` leads."""
    size, scale = sample["image"].shape[:2], np.array([affine.yy, affine.xx])
    sample["im_shape"] = np.array(size, np.float32)
    sample["scale_factor"] = (sample.get("scale_factor", 1.0) * scale).astype(np.float32)
    return move_labels(sample, affine, size)


def colour_of(fill_value: float | Sequence[float]) -> tuple[float, ...]:
    """The red, green and blue that a `fill_value` setting stands for."""
    colour = tuple(fill_value) if isinstance(fill_value, Sequence) else (fill_value,) * 3
    if len(colour) != 3 or not all(0 <= value <= 255 for value in colour):
        raise ValueError(f"fill_value is {fill_value}. Give one or three numbers from 0 to 255.")
    return colour


@register
@dataclass(frozen=True)
class Pad:
    """Pad the image below and to the right.

    Args:
        size: The (height, width) to pad to, or one number for both.
        size_divisor: A side that is longer than that is padded to a multiple of this.
        fill_value: The padding's colour: one number, or red, green and blue.
    """

    size: int | tuple[int, int] = 0
    size_divisor: int = 32
    fill_value: float | Sequence[float] = 127.5

    def __post_init__(self) -> None:
        colour_of(self.fill_value)
        if min(self.sides) < 0 or self.size_divisor < 1:
            raise ValueError("size cannot be negative, and size_divisor must be at least 1.")
        require_feasible("size", max(*self.sides, self.size_divisor))

    @property
    def sides(self) -> tuple[int, int]:
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    def __call__(self, sample: Sample) -> Sample:
        image, colour = _interleaved(sample, self), colour_of(self.fill_value)
        below, right = (
            wanted - side if side <= wanted else -side % self.size_divisor
            for side, wanted in zip(image.shape, self.sides, strict=False)
        )
        if any(value % 1 for value in colour):
            image = image.astype(np.float32)
        sample["image"] = cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT, value=colour)
        return move_labels(sample, Affine(), sample["image"].shape[:2])


@register
@dataclass(frozen=True)
class NormalizeImage:
    """Turn pixel values into the float32 numbers that the network was trained on.

    Args:
        mean: Subtracted from red, green and blue, after any scaling.
        std: What each channel is then divided by.
        is_scale: First scale 0..255 to 0..1.
        norm_type: `none` leaves out `mean` and `std`.
    """

    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    is_scale: bool = True
    norm_type: Literal["mean_std", "none"] = "mean_std"

    def __post_init__(self) -> None:
        if len(self.mean) != 3 or len(self.std) != 3:
            raise ValueError("mean and std each need three numbers, for red, green and blue.")
        if 0 in self.std:
            raise ValueError("std holds a zero. Use 1 to leave a channel unscaled.")

    @cached_property
    def table(self) -> Array:
        """[256, 3] float32: what each byte becomes in each channel."""
        return self._normalise(np.arange(256).repeat(3).reshape(256, 3))

    def _normalise(self, pixels: Array) -> Array:
        values = pixels.astype(np.float32)
        if self.is_scale:
            values *= 1 / 255
        if self.norm_type == "mean_std":
            values -= np.array(self.mean)
            values /= np.array(self.std)
        return values

    def __call__(self, sample: Sample) -> Sample:
        image = _interleaved(sample, self)
        is_bytes = image.dtype == np.uint8
        sample["image"] = cv2.LUT(image, self.table[None]) if is_bytes else self._normalise(image)
        return sample


@register
@dataclass(frozen=True)
class Permute:
    """Put the channels first: [H, W, 3] becomes [3, H, W]."""

    def __call__(self, sample: Sample) -> Sample:
        sample["image"] = _interleaved(sample, self).transpose(2, 0, 1).astype(np.float32, copy=False)
        return sample


@register
@dataclass(frozen=True)
class PadBatch:
    """Pad a batch's [3, H, W] images to one size, with zeros below and to the right.

    Args:
        pad_to_stride: Round that size up to a multiple of this; 0 does not round.
    """

    whole_batch: ClassVar[bool] = True

    pad_to_stride: int = 0

    def __post_init__(self) -> None:
        if self.pad_to_stride < 0:
            raise ValueError("pad_to_stride cannot be negative. Use 0 for no rounding.")
        require_feasible("pad_to_stride", self.pad_to_stride)

    def __call__(self, samples: list[Sample]) -> list[Sample]:
        if any(sample["image"].shape[0] != 3 for sample in samples):
            raise UserError("PadBatch needs the channels first. List Permute before it in the reader.")
        stride = self.pad_to_stride or 1
        largest = np.max([sample["image"].shape[1:] for sample in samples], axis=0)
        return list(map(PadToSize((-(-largest // stride) * stride).tolist()), samples))


@register
@dataclass(frozen=True)
class PadToSize:
    """Pad a [3, H, W] image with zeros below and to the right.

    Args:
        size: The [height, width] that it then has.
    """

    size: Sequence[int]

    def __call__(self, sample: Sample) -> Sample:
        (_, rows, columns), (height, width) = sample["image"].shape, self.size
        if rows > height or columns > width:
            raise UserError(
                f"PadToSize got {rows} x {columns} pixels, more than its size. Resize to fit first."
            )
        if (rows, columns) != (height, width):
            sample["image"] = np.pad(sample["image"], [(0, 0), (0, height - rows), (0, width - columns)])
            move_labels(sample, Affine(), (height, width))
        return sample


def _interleaved(sample: Sample, transform: object) -> Array:
    """The sample's [H, W, 3] image, or a fault that says how to reorder the reader."""
    name = type(transform).__name__
    if "image" not in sample:
        raise UserError(f"{name} was given no image. List Decode before it in the reader.")
    if sample["image"].shape[2:] != (3,):
        shape = list(sample["image"].shape)
        raise UserError(f"{name} needs an image of [H, W, 3], not {shape}. List it before Permute.")
    return sample["image"]
