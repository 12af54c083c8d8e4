"""YOLOX's augmentations: four images in one, and shifts in hue, saturation and value."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context, check_probability, check_range
from ppcore.data.augment.picture import Picture
from ppcore.ops.boxes import box_areas
from ppcore.ops.labels import labels_of, store_labels
from ppcore.structures import Affine, Array, Detections, Sample, Size

_GREY = (114.0, 114.0, 114.0)


@register
@dataclass(frozen=True)
class Mosaic(Augmentation):
    """Lay four images around a point, and turn, rescale and cut the whole. Needs the reader's `mosaic_epoch`.

    Args:
        prob: The chance that an image is touched at all.
        input_dim: The result's [height, width], or one number for both. Each image is first fitted into it.
        degrees: [low, high] of the turn.
        translate: [low, high] of the shift, as a share of `input_dim`.
        scale: [low, high] of the factor by which the whole is rescaled.
        shear: [low, high] of the shear, in degrees.
        enable_mixup: Blend the result half and half with a fifth image.
        mixup_prob: The chance of that.
        mixup_scale: [low, high] of the factor by which the fifth is rescaled.
    """

    lazy = True

    prob: float = 1.0
    input_dim: int | tuple[int, int] = (640, 640)
    degrees: tuple[float, float] = (-10, 10)
    translate: tuple[float, float] = (-0.1, 0.1)
    scale: tuple[float, float] = (0.1, 2.0)
    shear: tuple[float, float] = (-2, 2)
    enable_mixup: bool = True
    mixup_prob: float = 1.0
    mixup_scale: tuple[float, float] = (0.5, 1.5)

    def __post_init__(self) -> None:
        for name in ("prob", "mixup_prob"):
            check_probability(name, getattr(self, name))
        for name in ("scale", "mixup_scale"):
            check_range(name, getattr(self, name))
        for name in ("degrees", "translate", "shear"):
            if (bounds := list(getattr(self, name))) != sorted(bounds):
                raise ValueError(f"{name} is {bounds}. Give [low, high].")
        if min(self._size) < 32:
            raise ValueError(f"input_dim is {self.input_dim}. Each side must be at least 32.")

    @property
    def _size(self) -> Size:
        return (self.input_dim, self.input_dim) if isinstance(self.input_dim, int) else self.input_dim

    def __call__(self, sample: Sample, context: Context) -> Sample:
        rng, size = context.rng, self._size
        if rng.random() >= self.prob:
            return sample
        canvas, labels = self._quilt([sample, *(context.draw() for _ in range(3))], rng)
        view = self._view(rng)
        pixels, labels = (
            Picture(canvas, *canvas.shape[:2]).warped(view, size, _GREY),
            labels.transformed(view, size),
        )
        if self.enable_mixup and rng.random() < self.mixup_prob:
            overlay, others = self._overlay(context.draw(), rng)
            pixels, labels = (
                cv2.addWeighted(pixels, 0.5, overlay, 0.5, 0),
                Detections.concatenate([labels, others]),
            )
        return Picture(pixels, *size).store(store_labels(sample, labels[box_areas(labels.boxes) > 0]))

    def _fit_within(self, sample: Sample, factor: float = 1.0) -> tuple[Picture, Detections]:
        picture = Picture.of(sample)
        factor *= min(self._size[0] / picture.height, self._size[1] / picture.width)
        size = max(int(picture.height * factor), 1), max(int(picture.width * factor), 1)
        pixels, rescaling = picture.resized(*size, cv2.INTER_LINEAR)
        return Picture(pixels, *size), labels_of(sample).transformed(rescaling, size)

    def _quilt(self, samples: Sequence[Sample], rng: np.random.Generator) -> tuple[Array, Detections]:
        """A canvas of twice the size, on which the four meet at a corner."""
        height, width = 2 * self._size[0], 2 * self._size[1]
        y, x = (int(side * rng.uniform(0.25, 0.75)) for side in (height, width))
        canvas, parts = np.full((height, width, 3), _GREY[0], np.uint8), []
        for sample, (is_above, is_left) in zip(samples, product((True, False), repeat=2), strict=True):
            tile, labels = self._fit_within(sample)
            top, left = y - tile.height * is_above, x - tile.width * is_left
            seen = tile.cropped(-left, -top, width - left, height - top)
            canvas[seen.top :, seen.left :][: seen.pixels.shape[0], : seen.pixels.shape[1]] = seen.pixels
            parts.append(labels.transformed(Affine.shift(left, top), (height, width)))
        labels = Detections.concatenate(parts)
        return canvas, labels[box_areas(labels.boxes) > 0]  # a turn would give a flat box some area again

    def _view(self, rng: np.random.Generator) -> Affine:
        """From the canvas to the result. It turns and rescales about the top left corner."""
        degrees, scale, shear, shift = (
            rng.uniform(*bounds) for bounds in (self.degrees, self.scale, self.shear, self.translate)
        )
        slant, (height, width) = math.tan(math.radians(shear)), self._size
        slanting = Affine(xy=slant, dx=shift * width, yx=slant, dy=shift * height)
        return Affine.rotation(-degrees).then(Affine.scale(scale, scale)).then(slanting)

    def _overlay(self, sample: Sample, rng: np.random.Generator) -> tuple[Array, Detections]:
        """The fifth image: rescaled, perhaps mirrored, and cut at random if that made it too large."""
        factor, (height, width) = rng.uniform(*self.mixup_scale), self._size
        picture, labels = self._fit_within(sample, factor)
        left, top = (int(side * max(factor - 1, 0) * rng.random()) for side in (width, height))
        view = (
            Affine.flip(int(width * factor))
            if rng.random() < 0.5 and not sample.get("is_sided")
            else Affine()
        )
        view = view.then(Affine.shift(-left, -top))
        return picture.warped(view, self._size, _GREY), labels.transformed(view, self._size)


@register
@dataclass(frozen=True)
class AugmentHSV(Augmentation):
    """Change the hue, saturation and value at random.

    Args:
        fraction: Without the gains, saturation and value are each multiplied by up to this much more or less.
        hgain: The most that is added to the hue or taken from it, half the time; a full turn is 180.
        sgain: The same for the saturation, of 255.
        vgain: The same for the value, of 255.
    """

    fraction: float = 0.5
    hgain: float | None = None
    sgain: float | None = None
    vgain: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.fraction <= 1:
            raise ValueError(f"fraction is {self.fraction}. Give a number from 0 to 1.")

    def __call__(self, sample: Sample, context: Context) -> Sample:
        gains, draws = (self.hgain, self.sgain, self.vgain), context.rng.uniform(-1, 1, 3)
        levels = np.arange(256)[:, None]
        if gains == (None, None, None):
            table = levels * (1 + draws * [0, self.fraction, self.fraction])
        else:
            table = levels + draws * [gain or 0 for gain in gains] * context.rng.integers(2, size=3)
        table[:, 0] %= 180
        hsv = cv2.cvtColor(Picture.of(sample).render(), cv2.COLOR_RGB2HSV)
        sample["image"] = cv2.cvtColor(
            cv2.LUT(hsv, table.clip(0, 255).astype(np.uint8)[None]), cv2.COLOR_HSV2RGB
        )
        return sample
