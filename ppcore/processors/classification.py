"""A classifier's answer, and an image classifier's work on either side of the network."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ppcore.config import register
from ppcore.errors import UserError
from ppcore.media.image import as_image
from ppcore.processors.collate import Transform, collate, make_batch
from ppcore.processors.transforms import stretch_of
from ppcore.structures import Array, Batch, Sample


@dataclass(frozen=True)
class Classification:
    """The class of one image or text."""

    label: str
    score: float
    class_id: int
    probabilities: Array  # [C] float32, in the order of the model's classes


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def likeliest_classes(logits: Array, class_names: Sequence[str]) -> list[Classification]:
    """The answer for each row of [B, C] logits."""
    rows = softmax(logits)
    return [
        Classification(class_names[best], float(row[best]), best, row)
        for row, best in zip(rows, rows.argmax(axis=1).tolist(), strict=True)
    ]


@register
@dataclass(frozen=True)
class ImageClassProcessor:
    """From images to a batch, and from logits to the likeliest class.

    Args:
        sample_transforms: Applied to each image, in order.
        batch_transforms: Applied next, once a batch's images are together.
        class_names: The classes, in the order of the logits.
    """

    __inject__ = ("sample_transforms", "batch_transforms")

    sample_transforms: Sequence[Transform]
    batch_transforms: Sequence[Transform]
    class_names: Sequence[str]

    def sample(self, source: Any) -> Sample:
        if isinstance(source, str | os.PathLike):
            return {"im_file": Path(source)}
        return {"image": as_image(source, stretch=stretch_of(self))}

    def preprocess(self, samples: Sequence[Sample]) -> Batch:
        if "features" in samples[0]:  # cached by a training run
            return collate(samples)
        return {"image": make_batch(samples, self.sample_transforms, self.batch_transforms)["image"]}

    def postprocess(self, decoded: dict[str, Array], batch: Batch) -> list[Classification]:
        return likeliest_classes(decoded["logits"], self.class_names)

    def select(self, prediction: Classification, threshold: float | None) -> Classification:
        if threshold is not None:
            raise UserError("A classifier takes no threshold. Compare the score in its answer instead.")
        return prediction
