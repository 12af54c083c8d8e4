"""A set with keypoints, as a top-down model sees it: one example for each object."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ppcore.config import register
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.labelled import COCODataSet
from ppcore.processors.top_down import object_at
from ppcore.structures import Sample


@register
@dataclass(frozen=True, kw_only=True)
class KeypointTopDownCocoDataset(COCODataSet):
    """`COCODataSet`, under the name that PaddleDetection's top-down configs use."""


@dataclass(frozen=True)
class PosedObjects(LabelledImages):
    """Each of its `images` holds one object, so a photo is there once for each. All are of one class."""

    @classmethod
    def of(cls, photos: LabelledImages, flip_order: tuple[int, ...] = ()) -> "PosedObjects":
        """The objects that have a labelled keypoint. A `flip_order` takes the place of the set's own."""
        assert photos.keypoints is not None
        layout = photos.keypoints._replace(flip_order=flip_order or photos.keypoints.flip_order)
        pairs = [pair for image in photos.images for pair in _objects_in(image, layout.flip_order)]
        first, *others = sorted({class_id for class_id, _ in pairs}) or [0]
        names = ("object" if others else photos.class_names[first],)
        images = [image for _, image in pairs]
        return cls(images, names, photos.category_ids[first:][:1], layout, digests=photos.digests)

    @property
    def flip_pairs(self) -> list[list[int]] | None:
        """The keypoints that a mirror swaps, or None if the objects must not be mirrored."""
        order = self.keypoints.flip_order if self.keypoints else ()
        return None if self.why_not_mirrored else [[a, b] for a, b in enumerate(order) if a < b]

    def __getitem__(self, index: int) -> Sample:
        return super().__getitem__(index) | object_at(self.images[index].boxes[0])


def _objects_in(image: LabelledImage, flip_order: tuple[int, ...]) -> Iterator[tuple[int, LabelledImage]]:
    points = image.objects.columns["keypoints"]
    for row in np.flatnonzero(points[..., 2].any(axis=1) & ~image.crowd).tolist():
        own = {name: getattr(image, name)[[row]] for name in ("boxes", "difficult", "crowd", "areas")}
        shapes = {"keypoints": points[[row]], "flip_order": flip_order}
        alone = replace(
            image, class_ids=np.zeros(1, np.int64), shapes=shapes, packed_shapes=(), attributes=(), **own
        )
        yield int(image.class_ids[row]), alone
