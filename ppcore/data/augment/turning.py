"""Turning an image that has no upright side."""

from dataclasses import dataclass

import cv2

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context, check_probability
from ppcore.data.augment.picture import Picture
from ppcore.structures import Affine, Sample


@register
@dataclass(frozen=True)
class RandomTurn(Augmentation):
    """Turn the image by one, two or three right angles, which keeps every box tight.

    Args:
        prob: The chance of a turn. At 0.75, all four ways up are as likely.
    """

    lazy = True

    prob: float = 0.75

    def __post_init__(self) -> None:
        check_probability("prob", self.prob)

    def __call__(self, sample: Sample, context: Context) -> Sample:
        if not self.prob or context.rng.random() >= self.prob:
            return sample
        picture = Picture.of(sample)
        height, width = picture.height, picture.width
        code, affine = (
            (cv2.ROTATE_90_CLOCKWISE, Affine(0, -1, height, 1, 0, 0)),
            (cv2.ROTATE_180, Affine(-1, 0, width, 0, -1, height)),
            (cv2.ROTATE_90_COUNTERCLOCKWISE, Affine(0, 1, 0, -1, 0, width)),
        )[context.rng.integers(3)]
        turned = cv2.rotate(picture.render(), code)
        return Picture(turned, *turned.shape[:2]).store(sample, affine)
