"""Turning an image that has no upright side."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context, check_probability
from ppcore.data.augment.picture import Picture
from ppcore.errors import UserError
from ppcore.ops.labels import labels_of, store_labels
from ppcore.ops.rotated import rectangles_of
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


@register
@dataclass(frozen=True)
class RandomRRotate(Augmentation):
    """Turn the image about its centre, and shrink it to stay in its frame. It suits rotated boxes.

    Args:
        angle: Degrees clockwise: one number, or a list that `angle_mode` picks from.
        angle_mode: `value` picks one of the list, and `range` any number between its two.
        rotate_prob: The chance of a turn.
        fill_value: The grey of the corners that the turn uncovers, from 0 to 255.
    """

    lazy = True

    angle: float | Sequence[float] = 0.0
    angle_mode: Literal["value", "range"] | None = None
    rotate_prob: float = 1.0
    fill_value: float = 0.0

    def __post_init__(self) -> None:
        check_probability("rotate_prob", self.rotate_prob)
        count = np.size(self.angle)
        if not {None: count == 1, "range": count == 2, "value": count > 0}[self.angle_mode]:
            raise ValueError(
                "angle takes one number, [low, high] with angle_mode: range, or a list with value."
            )

    def __call__(self, sample: Sample, context: Context) -> Sample:
        rng, angles = context.rng, np.atleast_1d(self.angle)
        if rng.random() >= self.rotate_prob:
            return sample
        turn = Affine.rotation(
            rng.uniform(*sorted(angles)) if self.angle_mode == "range" else rng.choice(angles)
        )
        picture = Picture.of(sample)
        size, half = (picture.height, picture.width), np.array([picture.width, picture.height]) / 2
        shrink = min(half / (np.abs(turn.matrix[:, :2]) @ half))
        affine = Affine.shift(*-half).then(turn).then(Affine.scale(shrink, shrink)).then(Affine.shift(*half))
        return Picture(picture.warped(affine, size, (self.fill_value,) * 3), *size).store(sample, affine)


@register
@dataclass(frozen=True)
class Poly2RBox(Augmentation):
    """Leave out the rotated boxes that are too small to learn from.

    Args:
        filter_threshold: The least size that is kept, in pixels.
        filter_mode: What is measured: the shorter side (`edge`) or the `area`. Null keeps all.
    """

    lazy = True

    filter_threshold: float = 4
    filter_mode: Literal["edge", "area"] | None = None

    def __call__(self, sample: Sample, context: Context) -> Sample:
        labels = labels_of(sample)
        if labels.corners is None:
            raise UserError(
                "Poly2RBox needs labels that have rotated boxes. Set shape: rotated, or take it out."
            )
        if self.filter_mode is None:
            return sample
        sides = rectangles_of(labels.corners)[:, 2:4]
        sizes = sides.min(axis=1) if self.filter_mode == "edge" else sides.prod(axis=1)
        return store_labels(sample, labels[sizes >= self.filter_threshold])
