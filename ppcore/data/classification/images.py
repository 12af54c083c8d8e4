"""One split of a set of classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.structures import Array, Sample, Size

_MOST_WEIGHT = 50  # times the commonest class's, or one stray photo would steer the steps that it is in


def classed_image(path: Path, digest: int, size: Size, class_id: int) -> LabelledImage:
    """An image of (height, width) as its own one object. `digest` is of its bytes, and is its id."""
    height, width = size
    box, unset = np.array([[0.0, 0.0, width, height]]), np.zeros(1, bool)
    return LabelledImage(
        path, digest, width, height, box, np.array([class_id]), unset, unset, box[:, 2] * height
    )


@dataclass(frozen=True)
class ClassedImages(LabelledImages):
    """Each image is its own one object, so that splitting, checking and drawing go as for detection."""

    labels_whole_images = True

    features: Mapping[Path, Array] | None = field(default=None, repr=False)  # given in place of the pixels
    class_weights: Array | None = None  # [C], in the loss

    @classmethod
    def of(cls, images: Sequence[LabelledImage], class_names: Sequence[str]) -> Self:
        return cls(images, tuple(class_names), tuple(range(len(class_names))))

    @property
    def class_ids(self) -> list[int]:
        return [int(image.class_ids[0]) for image in self.images]

    def counts(self) -> dict[str, int]:
        """How many images each class has."""
        return dict(zip(self.class_names, self.box_counts().tolist(), strict=True))

    def balanced(self) -> Self:
        """With weights whose mean over the images is 1, and by which the classes count alike."""
        counts = self.box_counts()
        weights = 1 / np.maximum(counts, counts.max() / _MOST_WEIGHT)
        return replace(self, class_weights=(weights * counts.sum() / (weights @ counts)).astype(np.float32))

    def totals(self) -> dict[str, Any]:
        return {"images": len(self), "images_by_class": self.counts()}

    def relabelled(self, labels: Sequence[str | None], class_names: Sequence[str]) -> Self:
        """With each class under its new label, and less the images whose label is not in `class_names`."""
        numbers: dict[str | None, int] = {name: index for index, name in enumerate(class_names)}
        images = [
            replace(image, class_ids=np.array([numbers[labels[old]]]))
            for image, old in zip(self.images, self.class_ids, strict=True)
            if labels[old] in numbers
        ]
        return replace(self.of(images, class_names), thumbnails=self.thumbnails)

    def __getitem__(self, index: int) -> Sample:
        image = self.images[index]
        seen = {"im_file": image.path} if self.features is None else {"features": self.features[image.path]}
        sided = {"is_sided": True} if self.why_not_mirrored else {}
        label = np.int64(image.class_ids[0])
        weighed = {} if self.class_weights is None else {"weight": self.class_weights[label]}
        return {**seen, **sided, **weighed, "label": label}
