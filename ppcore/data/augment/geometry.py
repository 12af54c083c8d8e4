"""Augmentations that move the image and its objects. Only the final resize touches pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context, check_probability, check_range
from ppcore.data.augment.picture import Picture
from ppcore.ops.boxes import pairwise_iou
from ppcore.ops.labels import labels_of, store_labels
from ppcore.processors.transforms import Interpolation, Resize, colour_of, record_resize
from ppcore.structures import Affine, Array, Sample


@register
@dataclass(frozen=True)
class RandomExpand(Augmentation):
    """Zoom out: lay the image somewhere on a larger, plain canvas.

    Args:
        ratio: The canvas's sides are up to this many times the image's.
        prob: The chance of leaving the image as it is (not of expanding it, as in PaddleDetection).
        fill_value: The canvas's colour, from 0 to 255: one number, or red, green and blue.
    """

    lazy = True

    ratio: float = 4.0
    prob: float = 0.5
    fill_value: float | Sequence[float] = (127.5, 127.5, 127.5)

    def __post_init__(self) -> None:
        check_probability("prob", self.prob)
        if self.ratio <= 1:
            raise ValueError(f"ratio is {self.ratio}. It must be above 1.")
        colour_of(self.fill_value)

    def __call__(self, sample: Sample, context: Context) -> Sample:
        rng = context.rng
        if rng.random() < self.prob:
            return sample
        picture = Picture.of(sample)
        ratio = rng.uniform(1, self.ratio)
        height, width = int(picture.height * ratio), int(picture.width * ratio)
        if height == picture.height or width == picture.width:
            return sample
        top, left = int(rng.integers(height - picture.height)), int(rng.integers(width - picture.width))
        canvas = picture.expanded(height, width, top, left, colour_of(self.fill_value))
        return canvas.store(sample, Affine.shift(left, top))


@register
@dataclass(frozen=True)
class RandomCrop(Augmentation):
    """Zoom in on a window that overlaps the objects, keeping those whose centres are inside, as SSD does.

    Args:
        aspect_ratio: [low, high] for the window's shape, relative to the image's. With null, the
            two sides are scaled independently.
        thresholds: The IoU that the window must have with some box is one of these, at random.
        scaling: [low, high] for the window's side, as a share of the image's.
        num_attempts: How many windows are tried before the next threshold is.
        allow_no_crop: Leaving the image whole is as likely as any one threshold.
        cover_all_box: Every box must reach the threshold, not just one.
        prob: The chance that a crop is tried at all.
    """

    lazy = True

    aspect_ratio: Sequence[float] | None = (0.5, 2.0)
    thresholds: Sequence[float] = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)
    scaling: Sequence[float] = (0.3, 1.0)
    num_attempts: int = 50
    allow_no_crop: bool = True
    cover_all_box: bool = False
    prob: float = 1.0

    def __post_init__(self) -> None:
        check_probability("prob", self.prob)
        check_range("scaling", self.scaling)
        if self.aspect_ratio is not None:
            check_range("aspect_ratio", self.aspect_ratio)
        if self.scaling[1] > 1:
            raise ValueError("scaling cannot go above 1. Use RandomExpand to zoom out.")
        if self.num_attempts < 1:
            raise ValueError("num_attempts must be at least 1.")

    def __call__(self, sample: Sample, context: Context) -> Sample:
        rng = context.rng
        boxes = sample.get("gt_bbox", ())
        if not len(boxes) or rng.random() >= self.prob:
            return sample
        order = list(rng.permutation(len(self.thresholds) + self.allow_no_crop))
        if self.allow_no_crop:
            order = order[: order.index(len(self.thresholds))]
        if not order:
            return sample
        # Every attempt at every threshold is drawn at once; the first that passes is taken.
        needed = np.array(self.thresholds)[order].repeat(self.num_attempts)
        picture = Picture.of(sample)
        windows, usable = self._windows(len(needed), picture.height, picture.width, rng)
        iou, kept = _overlaps(boxes, windows)
        reached = iou.min(axis=0) if self.cover_all_box else iou.max(axis=0)
        passed = usable & (reached >= needed) & kept.any(axis=0)
        if not passed.any():
            return sample
        chosen = passed.argmax()
        x1, y1, x2, y2 = windows[:, chosen].astype(int).tolist()
        if not kept[:, chosen].all():
            store_labels(sample, labels_of(sample)[kept[:, chosen]])
        return picture.cropped(x1, y1, x2, y2).store(sample, Affine.shift(-x1, -y1))

    def _windows(self, count: int, height: int, width: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Random windows as [4, count] whole xyxy pixels, and [count] whether each has an allowed shape."""
        extent = np.array([[width], [height]])
        if self.aspect_ratio is None:
            sides = rng.uniform(self.scaling[0], self.scaling[1], (2, count)) * extent
            usable = (sides[0] <= 2 * sides[1]) & (sides[1] <= 2 * sides[0])
        else:
            scale = rng.uniform(self.scaling[0], self.scaling[1], count)
            low, high = (
                np.maximum(self.aspect_ratio[0], scale**2),
                np.minimum(self.aspect_ratio[1], scale**-2),
            )
            stretch = np.sqrt(low + (high - low) * rng.random(count))
            sides = np.array([scale * stretch, scale / stretch]) * extent
            usable = low <= high
        sides = np.floor(sides)
        corner = np.floor(rng.random((2, count)) * (extent - sides))
        return np.concatenate([corner, corner + sides]).astype(np.float32), usable


def _overlaps(boxes: Array, windows: Array) -> tuple[Array, Array]:
    """For [N, 4] boxes and [4, W] windows: the [N, W] IoU, and whether the window keeps the box."""
    iou, centres = pairwise_iou(boxes, windows.T), (boxes[:, :2, None] + boxes[:, 2:, None]) / 2
    return iou, ((windows[:2] <= centres) & (centres < windows[2:])).all(axis=1) & (iou > 0)


@register
@dataclass(frozen=True)
class RandomFlip(Augmentation):
    """Swap left and right, unless the set has classes with a side, or keypoints whose pairs are unknown.

    Args:
        prob: The chance of a flip.
    """

    lazy = True

    prob: float = 0.5

    def __post_init__(self) -> None:
        check_probability("prob", self.prob)

    def __call__(self, sample: Sample, context: Context) -> Sample:
        if context.rng.random() >= self.prob or sample.get("is_sided"):
            return sample
        picture = Picture.of(sample)
        return picture.flipped().store(sample, Affine.flip(picture.width))


@register
@dataclass(frozen=True)
class BatchRandomResize(Augmentation):
    """Resize each batch to a size picked at random.

    Args:
        target_size: The sizes to pick from, each a number or [height, width]; or the one size.
        keep_ratio: Keep each image's shape, as `Resize` does.
        interp: OpenCV's code: 0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos.
        random_size: Pick one entry of `target_size` for each batch.
        random_interp: Pick one of the five interpolations for each batch.
    """

    lazy = True
    whole_batch = True

    target_size: int | Sequence[int | Sequence[int]]
    keep_ratio: bool
    interp: Interpolation = 0
    random_size: bool = True
    random_interp: bool = False

    def __post_init__(self) -> None:
        if not self._choices():
            raise ValueError("target_size is empty. List at least one size.")

    def _choices(self) -> list[Resize]:
        sizes = self.target_size
        if isinstance(sizes, int):
            return [Resize(sizes, self.keep_ratio)]
        if self.random_size:
            return [Resize(size, self.keep_ratio) for size in sizes]
        sides = [side for side in sizes if isinstance(side, int)]
        if len(sides) != len(sizes):
            raise ValueError("target_size lists several sizes. Set random_size: true, or give one size.")
        return [Resize(sides, self.keep_ratio)]

    def __call__(self, samples: list[Sample], context: Context) -> list[Sample]:
        choices = self._choices()
        resize = choices[context.rng.integers(len(choices))]
        interpolation = int(context.rng.integers(5)) if self.random_interp else self.interp
        for sample in samples:
            picture = Picture.of(sample)
            size = resize.size_for(picture.height, picture.width)
            sample["image"], affine = picture.resized(*size, interpolation)
            record_resize(sample, affine)
        return samples


@register
@dataclass(frozen=True)
class RandomResize(BatchRandomResize):
    """Resize each image to a size of its own, picked at random. `PadBatch` must follow."""

    whole_batch = False

    keep_ratio: bool = True
    interp: Interpolation = 1

    def __call__(self, sample: Any, context: Context) -> Any:
        return super().__call__([sample], context)[0]


@register
@dataclass(frozen=True)
class BatchRandomScale(Augmentation):
    """Resize each batch to a height picked at random, and a width to match, as YOLOX does.

    Args:
        input_size: The [height, width] whose shape is kept.
        size_stride: Both sides are multiples of this.
        size_range: The least and the greatest height, in those strides.
    """

    lazy = True
    whole_batch = True

    input_size: tuple[int, int] = (640, 640)
    size_stride: int = 32
    size_range: tuple[int, int] = (15, 25)

    def __post_init__(self) -> None:
        check_range("size_range", self.size_range)
        if min(*self.input_size, self.size_stride) < 1:
            raise ValueError("input_size and size_stride must be at least 1.")

    def __call__(self, samples: list[Sample], context: Context) -> list[Sample]:
        rows = int(context.rng.integers(self.size_range[0], self.size_range[1] + 1))
        columns = max(rows * self.input_size[1] // self.input_size[0], 1)
        size = [rows * self.size_stride, columns * self.size_stride]
        return BatchRandomResize(size, keep_ratio=False, interp=1, random_size=False)(samples, context)


@register
@dataclass(frozen=True)
class PadResize(Augmentation):
    """Fit the image into a canvas of one size, at its top left corner, and keep its shape.

    Args:
        target_size: The canvas's [height, width], or one number for both.
        fill_value: Its grey, from 0 to 255.
    """

    lazy = True

    target_size: int | tuple[int, int]
    fill_value: float = 114

    def __post_init__(self) -> None:
        Resize(self.target_size, keep_ratio=False)  # checks the size
        colour_of(self.fill_value)

    def __call__(self, sample: Sample, context: Context) -> Sample:
        picture = Picture.of(sample)
        height, width = Resize(self.target_size, keep_ratio=False).size_for(picture.height, picture.width)
        scale = min(height / picture.height, width / picture.width)
        size = max(round(picture.height * scale), 1), max(round(picture.width * scale), 1)
        pixels, affine = picture.resized(*size, cv2.INTER_LINEAR)
        return Picture(pixels, height, width, fill=colour_of(self.fill_value)).store(sample, affine)
