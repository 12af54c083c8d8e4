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

    @property
    def caption(self) -> str:
        return self.label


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


def chance_of_fault(probabilities: Array, is_fault: Array) -> Array:
    """The score of a verdict: how likely these classes are together."""
    return probabilities[..., is_fault].sum(axis=-1, dtype=np.float64)


@register
@dataclass(frozen=True)
class ImageClassProcessor(ImageProcessor):
    """From images to a batch, and from logits to the likeliest class.

    Args:
        class_names: The classes, in the order of the logits.
        good_classes: Those that pass a photo, for `reject_threshold`.
        reject_threshold: The answer is one of the other classes as soon as they are this likely together, and
            otherwise a good one. Unset, it is the likeliest class.
    """

    class_names: Sequence[str]
    good_classes: Sequence[str] = ()
    reject_threshold: float | None = None

    def __post_init__(self) -> None:
        if self.reject_threshold is not None and not set() < set(self.good_classes) < set(self.class_names):
            raise ValueError("reject_threshold needs some of the classes, but not all, as good_classes.")

    def preprocess(self, samples: Sequence[Sample]) -> Batch:
        if "features" in samples[0]:  # cached by a training run
            return collate(samples)
        return {"image": super().preprocess(samples)["image"]}

    def postprocess(self, decoded: dict[str, Array], batch: Batch) -> list[Classification]:
        found = likeliest_classes(decoded["logits"], self.class_names)
        return found if self.reject_threshold is None else list(map(self._by_verdict, found))

    def _by_verdict(self, found: Classification) -> Classification:
        row, is_fault = found.probabilities, ~np.isin(self.class_names, self.good_classes)
        is_rejected = chance_of_fault(row, is_fault) >= self.reject_threshold
        best = int(np.where(is_fault == is_rejected, row, -1).argmax())
        return Classification(self.class_names[best], float(row[best]), best, row)
