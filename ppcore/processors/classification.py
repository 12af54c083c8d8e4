"""A classifier's answer, and an image classifier's work on either side of the network."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ppcore.config import register
from ppcore.processors.base import ImageProcessor
from ppcore.processors.collate import collate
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
class ImageClassProcessor(ImageProcessor):
    """From images to a batch, and from logits to the likeliest class.

    Args:
        class_names: The classes, in the order of the logits.
    """

    class_names: Sequence[str]

    def preprocess(self, samples: Sequence[Sample]) -> Batch:
        if "features" in samples[0]:  # cached by a training run
            return collate(samples)
        return {"image": super().preprocess(samples)["image"]}

    def postprocess(self, decoded: dict[str, Array], batch: Batch) -> list[Classification]:
        return likeliest_classes(decoded["logits"], self.class_names)
