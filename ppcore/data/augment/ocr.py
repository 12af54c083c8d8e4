"""Augmentation for images of single lines of text, under PaddleOCR's names and probabilities."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import cv2
import numpy as np

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context, check_probability
from ppcore.errors import UserError
from ppcore.structures import Array, Sample

_LEAST_SIDE = 20  # a smaller crop would not survive being bent or cut


@register
@dataclass(frozen=True)
class RecAug(Augmentation):
    """Bend, crop, blur, dim, shift, roughen and invert a line, each with its own probability.

    Args:
        tia_prob: Bend, stretch and tilt it.
        crop_prob: Cut a strip off its top or bottom.
        reverse_prob: Invert its colours.
        noise_prob: Add Gaussian noise.
        jitter_prob: Shift it by a pixel or two.
        blur_prob: Blur it.
        hsv_aug_prob: Change its brightness.
    """

    tia_prob: float = 0.4
    crop_prob: float = 0.4
    reverse_prob: float = 0.4
    noise_prob: float = 0.4
    jitter_prob: float = 0.4
    blur_prob: float = 0.4
    hsv_aug_prob: float = 0.4

    def __post_init__(self) -> None:
        for name, probability in asdict(self).items():
            check_probability(name, probability)

    def __call__(self, sample: Sample, context: Context) -> Sample:
        steps = (
            (self.tia_prob, _bent),
            (self.crop_prob, _cropped),
            (self.blur_prob, _blurred),
            (self.hsv_aug_prob, _dimmed),
            (self.jitter_prob, _shifted),
            (self.noise_prob, _noisy),
            (self.reverse_prob, lambda image, rng: 255 - image),
        )
        image = _pixels(sample, self)
        for probability, step in steps:
            if context.rng.random() < probability:
                image = step(image, context.rng)
        return sample | {"image": image}


@register
@dataclass(frozen=True)
class RecConAug(Augmentation):
    """Join other lines on to the right of a line, as long as the image and the text still fit.

    Args:
        prob: How often.
        ext_data_num: The most lines that are added.
        image_shape: The model's [height, width, 3].
        max_text_length: The longest text.
    """

    __shared__ = ("max_text_length",)

    prob: float = 0.5
    ext_data_num: int = 1
    image_shape: Sequence[int] = (32, 320, 3)
    max_text_length: int = 25

    def __post_init__(self) -> None:
        check_probability("prob", self.prob)
        if len(self.image_shape) != 3 or min(self.image_shape[:2]) < 8:
            raise ValueError(f"image_shape is {list(self.image_shape)}. Here it is [height, width, 3].")

    def __call__(self, sample: Sample, context: Context) -> Sample:
        if context.rng.random() >= self.prob:
            return sample
        for _ in range(self.ext_data_num):
            other = context.draw()
            label = np.concatenate([sample["label"], other["label"]])
            images = [self._at_height(_pixels(part, self)) for part in (sample, other)]
            if len(label) > self.max_text_length or sum(i.shape[1] for i in images) > self.image_shape[1]:
                break
            sample = sample | {"image": np.hstack(images), "label": label}
        return sample

    def _at_height(self, image: Array) -> Array:
        height = self.image_shape[0]
        return cv2.resize(image, (max(1, round(image.shape[1] * height / image.shape[0])), height))


def _pixels(sample: Sample, step: Augmentation) -> Array:
    if "image" not in sample or sample["image"].dtype != np.uint8:
        raise UserError(
            f"{type(step).__name__} works on pixels. List it after Decode and before RecResizeImg."
        )
    return sample["image"]


def _bent(image: Array, rng: np.random.Generator) -> Array:
    """Move a few points along the top and the bottom edge, and let the pixels between them follow."""
    height, width = image.shape[:2]
    if min(height, width) < _LEAST_SIDE:
        return image
    points = int(rng.integers(4, 8))
    along = rng.uniform(-1, 1, (2, points)) * min(height / 8, width / points / 3)
    across = rng.uniform(-1, 1, (2, points)) * height / 12
    along[:, [0, -1]] = np.abs(along[:, [0, -1]]) * [-1, 1]  # outwards, so that no character is lost
    left, right = rng.uniform(0, height / 6, 2)  # margins of unequal size tilt the line in depth
    across += np.outer([-1, 1], np.linspace(left, right, points))
    x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
    dx, dy = (cv2.resize(moves.astype(np.float32), (width, height)) for moves in (along, across))
    return cv2.remap(image, x + dx, y + dy, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _cropped(image: Array, rng: np.random.Generator) -> Array:
    if min(image.shape[:2]) < _LEAST_SIDE:
        return image
    rows = int(rng.integers(1, min(8, len(image) // 7) + 1))
    return image[rows:] if rng.random() < 0.5 else image[:-rows]


def _blurred(image: Array, rng: np.random.Generator) -> Array:
    return cv2.GaussianBlur(image, (5, 5), 1) if min(image.shape[:2]) > _LEAST_SIDE / 2 else image


def _dimmed(image: Array, rng: np.random.Generator) -> Array:
    return cv2.convertScaleAbs(image, alpha=rng.uniform(0.7, 1.15))


def _shifted(image: Array, rng: np.random.Generator) -> Array:
    moves = np.column_stack([np.eye(2), rng.uniform(-0.03, 0.03, 2) * min(image.shape[:2])])
    return cv2.warpAffine(image, moves, image.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def _noisy(image: Array, rng: np.random.Generator) -> Array:
    noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(0, 6)
    return np.clip(image + noise, 0, 255).astype(np.uint8)
