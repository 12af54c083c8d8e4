"""What training and evaluation ask of a data set."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np

from ppcore.data.sides import sided_names
from ppcore.ops.boxes import box_areas
from ppcore.ops.labels import as_entries
from ppcore.ops.run_lengths import fill_rings
from ppcore.structures import Affine, Array, Detections, Masks, Sample, Size

ShapeKind = Literal["box", "mask", "rotated", "keypoints"]
"""What a model learns of each object."""


class KeypointLayout(NamedTuple):
    """The keypoints of a set. What its files do not say is empty."""

    names: tuple[str, ...]
    flip_order: tuple[int, ...] = ()  # the keypoint that takes each one's place in a mirror
    skeleton: tuple[tuple[int, int], ...] = ()  # the pairs that are joined by a line, counted from 0
    sigmas: tuple[float, ...] = ()  # how far each may be off, as COCO's keypoint similarity has it


class Dataset(Protocol):
    """Examples by index. Each call returns a fresh sample, which transforms may change."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int) -> Sample: ...


@dataclass(frozen=True, slots=True)
class LabelledImage:
    """One image and its objects. Sizes and boxes are those seen after EXIF rotation."""

    path: Path
    image_id: int | str
    width: int
    height: int
    boxes: Array  # [N, 4] float64 xyxy; rounding would tip overlaps that sit exactly on a threshold
    class_ids: Array  # [N] int64, into the set's class names
    difficult: Array  # [N] bool
    crowd: Array  # [N] bool
    areas: Array  # [N] float64, as COCO's size bands count them
    shapes: Mapping[str, Any] | None = field(default=None, kw_only=True)  # other fields of `Detections`
    packed_shapes: tuple[bytes, ...] = field(default=(), kw_only=True, repr=False)  # all that its file gives
    attributes: tuple[Mapping[str, str], ...] = field(default=(), kw_only=True)  # each object's, or none
    is_model_labelled: bool = field(default=False, kw_only=True)  # and no person has corrected it
    doubtful: Array | None = field(default=None, kw_only=True)  # [K, 4]: neither objects nor background
    part: int | None = field(default=None, kw_only=True)  # which of several joined sets it is from

    @classmethod
    def from_prediction(cls, path: Path, image_id: int | str, size: Size, found: Detections) -> Self:
        """An image of (height, width) whose labels are those of a model's objects that lie in it."""
        inside = replace(found, boxes=found.boxes.astype(np.float64)).transformed(Affine(), size)
        kept = inside[(inside.boxes[:, 2] > inside.boxes[:, 0]) & (inside.boxes[:, 3] > inside.boxes[:, 1])]
        unset, areas = np.zeros(len(kept), bool), box_areas(kept.boxes)
        shapes = kept.extras | ({"flip_order": kept.flip_order} if kept.flip_order else {})
        return cls(
            path, image_id, *size[::-1], kept.boxes, kept.class_ids, unset, unset, areas, shapes=shapes
        )

    @property
    def objects(self) -> Detections:
        """The labels, crowds included, each with a score of 1."""
        scores = np.ones(len(self.boxes), np.float32)
        return Detections(self.boxes, scores, self.class_ids, **self.shapes or {})


@dataclass(frozen=True)
class LabelledImages:
    """One split of a detection set, read and checked."""

    labels_whole_images: ClassVar[bool] = False

    images: Sequence[LabelledImage]
    class_names: tuple[str, ...]
    category_ids: tuple[int, ...]  # each class's id in COCO result files
    keypoints: KeypointLayout | None = None
    has_crowd_masks: bool = False  # the objects have polygons, and `masks` are only there to score crowds
    digests: Mapping[Path, int] = field(default_factory=dict, kw_only=True, repr=False, compare=False)
    thumbnails: Mapping[Path, bytes] = field(default_factory=dict, kw_only=True, repr=False, compare=False)
    unlabelled: Mapping[int | None, Set[str]] = field(default_factory=dict, kw_only=True)  # classes, by part

    def __len__(self) -> int:
        return len(self.images)

    @property
    def paths(self) -> set[Path]:
        return {image.path for image in self.images}

    def without(self, paths: Set[Path]) -> Self:
        return replace(self, images=[image for image in self.images if image.path not in paths])

    def box_counts(self) -> Array:
        """How many boxes each class has: [C] int."""
        class_ids = np.concatenate([np.zeros(0, np.int64), *(image.class_ids for image in self.images)])
        return np.bincount(class_ids, minlength=len(self.class_names))

    def totals(self) -> dict[str, Any]:
        """What `ppcore check` counts, with the counts by class last."""
        learnt = np.concatenate([np.zeros(0, np.int64), *(e.class_ids[~e.crowd] for e in self.images)])
        counts = np.bincount(learnt, minlength=len(self.class_names)).tolist()
        return {
            "images": len(self),
            "images_without_objects": sum(not len(image.boxes) for image in self.images),
            "crowds": sum(int(image.crowd.sum()) for image in self.images),
            "boxes": len(learnt),
            "boxes_by_class": dict(zip(self.class_names, counts, strict=True)),
        }

    def own_labelled(self) -> list[int]:
        """The indices of the images that a person has labelled or corrected."""
        return [index for index, image in enumerate(self.images) if not image.is_model_labelled]

    @cached_property
    def why_not_mirrored(self) -> str | None:
        """What a mirror would make untrue, if anything. The samples of such a set are marked `is_sided`."""
        if sided := sided_names(self.class_names):
            return f"the class {sided[0]!r} has a side, which a mirror would change"
        order = list(self.keypoints.flip_order if self.keypoints else ())
        if order == sorted(order) and any("keypoints" in (image.shapes or ()) for image in self.images):
            return "nothing says which keypoints a mirror would swap"
        return None

    def __getitem__(self, index: int) -> Sample:
        image = self.images[index]
        objects = image.objects[~image.crowd]
        if self.has_crowd_masks and objects.compact_masks is not None:
            objects = replace(objects, compact_masks=None)
        if image.doubtful is not None and len(image.doubtful):
            objects = Detections.concatenate([objects, _as_ignored(image.doubtful, objects)])
        sample = {"im_file": image.path, "labelled_size": (image.height, image.width), **as_entries(objects)}
        if self.why_not_mirrored:
            sample["is_sided"] = True
        if self.unlabelled:
            lacking = self.unlabelled.get(image.part, ())
            sample["gt_labelled"] = np.array([name not in lacking for name in self.class_names], np.float32)
        return sample | {"gt_has_doubts": np.True_} if self._has_doubts else sample

    @cached_property
    def _has_doubts(self) -> bool:
        return any(image.doubtful is not None and len(image.doubtful) for image in self.images)


def _as_ignored(boxes: Array, like: Detections) -> Detections:
    """Rows with a score of 0, which teach nothing. Their boxes stand in for the shapes that `like` has."""
    count, corners = len(boxes), boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    masks = like.compact_masks
    if masks is not None:
        masks = Masks(tuple(fill_rings([ring], masks.size) for ring in corners), masks.size)
    return Detections(
        boxes,
        np.zeros(count, np.float32),
        np.zeros(count, np.int64),
        masks=masks,
        polygons=None if like.polygons is None else corners[:, None],
        corners=None if like.corners is None else corners,
        keypoints=None if like.keypoints is None else np.zeros((count, *like.keypoints.shape[1:])),
        flip_order=like.flip_order,
    )
