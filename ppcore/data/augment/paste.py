"""More objects, smaller and partly hidden, cut out along their masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ppcore.config import register
from ppcore.data.augment.base import Augmentation, Context, check_probability, check_range
from ppcore.data.augment.masks import drawn_mask, masked_labels
from ppcore.data.augment.picture import Picture
from ppcore.ops.contours import trace_outline
from ppcore.ops.labels import store_labels
from ppcore.structures import Affine, Array, Detections, Sample
from ppcore.structures.masks import Masks, Patch

_LEAST_PIXELS = 40
_MIN_VISIBLE = 0.3


@register
@dataclass(frozen=True)
class CopyPaste(Augmentation):
    """Paste rescaled copies of an image's objects behind them, where they are often partly hidden.

    A few photos show few small or crowded objects, and those are what a model then misses. It needs masks.

    Args:
        prob: The chance that an image gets copies.
        most: The most copies in one image.
        scale: [low, high] of the factor by which a copy is rescaled.
        beside: The chance that a copy touches an object, rather than lies anywhere.
    """

    lazy = True

    prob: float = 0.5
    most: int = 8
    scale: Sequence[float] = (0.2, 0.9)
    beside: float = 0.7

    def __post_init__(self) -> None:
        check_range("scale", self.scale)
        check_probability("prob", self.prob)
        check_probability("beside", self.beside)
        if self.most < 1:
            raise ValueError(f"most is {self.most}. It must be at least 1.")

    def __call__(self, sample: Sample, context: Context) -> Sample:
        rng = context.rng
        if not self.prob or rng.random() >= self.prob:
            return sample
        labels, source = masked_labels(sample, self), Picture.of(sample).render()
        originals = np.flatnonzero(labels.scores > 0)
        if not len(originals):
            return sample
        canvas, size = source.copy(), source.shape[:2]
        masks = [drawn_mask(labels, row, Affine(), size) for row in range(len(labels))]
        taken = np.any(masks, axis=0)
        for row in rng.choice(originals, rng.integers(self.most) + 1):
            affine = self._move(labels.boxes[row], labels.boxes, size, rng)
            whole = drawn_mask(labels, row, affine, size)
            visible = whole & ~taken
            if visible.sum() >= max(_LEAST_PIXELS, _MIN_VISIBLE * whole.sum()):
                _blend(canvas, source, affine, visible)
                taken |= visible
                labels = Detections.concatenate([labels, _with_mask(labels[row], visible)])
        return Picture(canvas, *size).store(store_labels(sample, labels))

    def _move(self, box: Array, others: Array, size: tuple[int, ...], rng: np.random.Generator) -> Affine:
        """From the object in `box` to its copy."""
        factor = np.exp(rng.uniform(*np.log(self.scale)))
        centre = rng.random(2) * size[::-1]
        if rng.random() < self.beside:
            low, high = np.split(others[rng.integers(len(others))], 2)
            reach, angle = (high - low + factor * (box[2:] - box[:2])) / 2, rng.uniform(0, 2 * np.pi)
            centre = (low + high) / 2 + rng.uniform(0.5, 1) * reach * (np.cos(angle), np.sin(angle))
        to_origin = Affine.shift(*-(box[:2] + box[2:]) / 2)
        return to_origin.then(Affine.scale(factor, factor)).then(Affine.shift(*centre))


def _blend(canvas: Array, source: Array, affine: Affine, mask: Array) -> None:
    """Put the moved source on the canvas inside the mask, with an edge as soft as a photo's."""
    # OpenCV counts from the centre of the first pixel, and shrinks without averaging.
    matrix = Affine.shift(0.5, 0.5).then(affine).then(Affine.shift(-0.5, -0.5)).matrix
    smooth = cv2.GaussianBlur(source, (5, 5), max(0.4 * (1 / matrix[0, 0] - 1), 0.1))
    moved = cv2.warpAffine(smooth, matrix, mask.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    share = cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0.5)
    canvas[:] = cv2.blendLinear(moved, canvas, share, 1 - share)


def _with_mask(original: Detections, mask: Array) -> Detections:
    """An object of the same class with this mask, in the forms that the original has."""
    patch = Patch.of(mask)
    return Detections(
        np.array([patch.box], np.float32),
        original.scores,
        original.class_ids,
        masks=None if original.compact_masks is None else Masks((patch,), mask.shape[:2]),
        polygons=None if original.polygons is None else [trace_outline(patch)],
    )
