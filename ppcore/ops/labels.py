"""A sample's labels as `Detections`.

A sample keeps each field under its own key, which is what batches and users' transforms read.
"""

import numpy as np

from ppcore.errors import UserError
from ppcore.structures import Affine, Detections, Sample, Size

_KEYS = {
    "boxes": "gt_bbox",
    "scores": "gt_score",
    "class_ids": "gt_class",
    "masks": "gt_masks",
    "polygons": "gt_polygons",
    "corners": "gt_corners",
    "keypoints": "gt_keypoints",
    "track_ids": "gt_track_ids",
    "flip_order": "gt_flip_order",
}
_SHAPE_KEYS = ("gt_masks", "gt_polygons", "gt_corners", "gt_keypoints")


def labels_of(sample: Sample) -> Detections:
    """The objects of a sample, of which an unlabelled one has none."""
    given = {name: sample[key] for name, key in _KEYS.items() if key in sample}
    if not given.keys() >= {"boxes", "scores", "class_ids"}:
        count = len(given.setdefault("boxes", np.zeros((0, 4), np.float32)))
        given = {"scores": np.ones(count, np.float32), "class_ids": np.zeros(count, np.int64)} | given
    return Detections(**given)


def store_labels(sample: Sample, labels: Detections) -> Sample:
    """Make these the sample's objects. A sample with no `gt_bbox` is unlabelled, and stays so."""
    if "gt_bbox" in sample:
        sample.update(as_entries(labels))
    return sample


def as_entries(labels: Detections) -> Sample:
    """Each field that is present, under a sample's key for it."""
    fields = labels.columns | {"boxes": labels.boxes.astype(np.float32, copy=False)}
    if labels.flip_order:
        fields["flip_order"] = labels.flip_order
    return {_KEYS[name]: value for name, value in fields.items()}


def move_labels(sample: Sample, affine: Affine, window: Size) -> Sample:
    """Have a sample's objects follow its image, which `affine` took to one of (height, width) `window`."""
    if "gt_bbox" not in sample:
        return sample
    return store_labels(sample, labels_of(sample).transformed(affine, window))


def shapes_in(sample: Sample) -> Sample:
    """A copy of the sample's boxes and other shapes, or nothing if it has only boxes."""
    keys = [key for key in _SHAPE_KEYS if key in sample]
    shapes = {key: sample[key] for key in ("gt_bbox", *keys)} if keys else {}
    return {key: value.copy() if isinstance(value, np.ndarray) else value for key, value in shapes.items()}


def require_moved_together(before: Sample, after: Sample, transform: str) -> None:
    """Refuse a transform that knows only of boxes, if it has left the `shapes_in` a sample behind."""

    def is_same(key: str) -> bool:
        old, new = before[key], after.get(key)
        return np.array_equal(old, np.asarray(new)) if isinstance(old, np.ndarray) else old is new

    if before and not is_same("gt_bbox") and (left := list(filter(is_same, before))):
        raise UserError(
            f"{transform} changed gt_bbox and not {', '.join(left)}. Have it move every shape, with "
            "ppcore.data.augment.move_labels(sample, affine, (height, width))."
        )
