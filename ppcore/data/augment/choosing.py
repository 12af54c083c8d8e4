"""The first DETR's augmentations: a choice between two lists of transforms, and what it chooses from."""

from collections.abc import Sequence
from dataclasses import dataclass

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context, check_probability, check_range
from ppcore.data.augment.geometry import RandomResize
from ppcore.data.augment.picture import Picture
from ppcore.ops.boxes import box_areas
from ppcore.ops.labels import labels_of, store_labels
from ppcore.processors.collate import Transform, takes_whole_batch
from ppcore.processors.transforms import MAX_SIDE, Interpolation
from ppcore.structures import Affine, Sample


@register
@dataclass(frozen=True)
class RandomSelect(Augmentation):
    """Apply one of two lists of transforms.

    Args:
        transforms1: The first list.
        transforms2: The second.
        p: The chance of the first.
    """

    __inject__ = ("transforms1", "transforms2")
    lazy = True

    transforms1: Sequence[Transform]
    transforms2: Sequence[Transform]
    p: float = 0.5

    def __post_init__(self) -> None:
        check_probability("p", self.p)
        for step in filter(takes_whole_batch, (*self.transforms1, *self.transforms2)):
            raise ValueError(f"{type(step).__name__} works on a batch. Move it to batch_transforms.")

    def __call__(self, sample: Sample, context: Context) -> Sample:
        for step in self.transforms1 if context.rng.random() < self.p else self.transforms2:
            if not getattr(step, "lazy", False):
                sample["image"] = Picture.of(sample).render().copy()
            sample = step(sample, context) if isinstance(step, Augmentation) else step(sample)
        return sample


@register
@dataclass(frozen=True)
class RandomShortSideResize(Augmentation):
    """Resize the image, in its own shape, so that its short side has one of these lengths.

    Args:
        short_side_sizes: The lengths to pick from.
        max_size: The most that its long side may then have.
        interp: OpenCV's code: 0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos.
        random_interp: Pick one of the five interpolations for each image.
    """

    lazy = True

    short_side_sizes: Sequence[int]
    max_size: int | None = None
    interp: Interpolation = 1
    random_interp: bool = False

    def __post_init__(self) -> None:
        if not self.short_side_sizes or min(self.short_side_sizes) < 1:
            raise ValueError("short_side_sizes must list at least one positive length.")
        if max(self.short_side_sizes) > (self.max_size or MAX_SIDE):
            raise ValueError("short_side_sizes cannot go above max_size.")

    def __call__(self, sample: Sample, context: Context) -> Sample:
        size = [[int(context.rng.choice(self.short_side_sizes)), self.max_size or MAX_SIDE]]
        return RandomResize(size, interp=self.interp, random_interp=self.random_interp)(sample, context)


@register
@dataclass(frozen=True)
class RandomSizeCrop(Augmentation):
    """Cut out a window anywhere, and keep the objects of which it shows any part.

    Args:
        min_size: The least length of each of its sides, if the image has that.
        max_size: The greatest.
        keep_empty: Also take a window that shows none of the image's objects.
    """

    lazy = True

    min_size: int
    max_size: int
    keep_empty: bool = True

    def __post_init__(self) -> None:
        check_range("[min_size, max_size]", [self.min_size, self.max_size])

    def __call__(self, sample: Sample, context: Context) -> Sample:
        picture, rng, before = Picture.of(sample), context.rng, labels_of(sample)
        height, width = (
            int(rng.integers(min(self.min_size, side), min(self.max_size, side) + 1))
            for side in (picture.height, picture.width)
        )
        top, left = (
            int(rng.integers(picture.height - height + 1)),
            int(rng.integers(picture.width - width + 1)),
        )
        moved = before.transformed(Affine.shift(-left, -top), (height, width))
        kept = moved[box_areas(moved.boxes) > 0]
        if len(before) and not (len(kept) or self.keep_empty):
            return sample
        return picture.cropped(left, top, left + width, top + height).store(store_labels(sample, kept))
