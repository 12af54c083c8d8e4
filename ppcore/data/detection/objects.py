"""An image's labels as plain data, in which they are edited and stored.

An object has a `label` and a `box`. It may have one area (`polygons`, `corners`, or a `mask` in COCO's run
lengths), `keypoints` as `{name: [x, y, visibility]}`, and the flags `crowd` and `difficult`.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from ppcore.data.dataset import KeypointLayout, LabelledImage, LabelledImages
from ppcore.data.detection.attributes import carried_attributes
from ppcore.data.detection.geometry import as_points, ring_area
from ppcore.data.detection.keypoints import keypoint_layout
from ppcore.data.detection.shape import Shape
from ppcore.data.detection.shapes import shapes_of
from ppcore.data.detection.verify.shapes import verified_shape
from ppcore.data.edits.store import Objects
from ppcore.ops.contours import trace_outline
from ppcore.ops.run_lengths import RunLengths
from ppcore.structures import Array, Detections, Masks, Size
from ppcore.structures.masks import Patch

_FLAGS = ("crowd", "difficult")
_ROUGHNESS = 1 / 2000  # of a photo's side; no model sees finer, and a person must drag each point
_SEEN = 0.5  # the score from which a predicted keypoint is drafted


def objects_of(image: LabelledImage, split: LabelledImages) -> Objects:
    size, points = (image.height, image.width), split.keypoints.names if split.keypoints else ()
    return [
        {"label": split.class_names[image.class_ids[row]], "box": _plain(image.boxes[row])}
        | _shape_fields(shape, size, points)
        | {flag: True for flag in _FLAGS if getattr(image, flag)[row]}
        for row, shape in enumerate(shapes_of(image))
    ]


def objects_found(found: Detections, keypoint_names: Sequence[str] = ()) -> Objects:
    """A model's objects with their scores, and with outlines in place of masks."""
    if found.keypoints is not None:
        keypoint_names = keypoint_layout(keypoint_names or found.keypoints.shape[1]).names
    objects = []
    for row in range(len(found)):
        shape = Shape()
        if (masks := found.compact_masks) is not None:
            shape = Shape(tuple(trace_outline(masks.patches[row], max(masks.size) * _ROUGHNESS)))
        elif found.corners is not None:
            shape = Shape((found.corners[row],), is_rotated_box=True)
        if found.keypoints is not None:
            points = found.keypoints[row]
            shape = shape._replace(keypoints=np.column_stack([points[:, :2], 2 * (points[:, 2] >= _SEEN)]))
        label = found.class_names[found.class_ids[row]] if found.class_names else ""
        fields = {"label": label, "box": _plain(found.boxes[row]), "score": _plain(found.scores[row])}
        objects.append(fields | _shape_fields(shape, (0, 0), keypoint_names))
    return objects


def with_outlines(objects: Objects) -> Objects:
    """A copy, in which each object that has a `mask` also has the `polygons` around that."""
    objects = deepcopy(objects)
    for each in (each for each in objects if "mask" in each):
        each["polygons"] = list(map(_plain, trace_outline(_run_lengths(each["mask"]).patch())))
    return objects


def with_objects(image: LabelledImage, objects: Objects, split: LabelledImages) -> LabelledImage:
    """The image with these in place of its labels, as a person's."""
    shapes = [_shape(each, split.keypoints.names if split.keypoints else ()) for each in objects]
    shapes = [s._replace(mask=s.mask.patch()) if isinstance(s.mask, RunLengths) else s for s in shapes]
    boxes = np.array([each["box"] for each in objects], np.float64).reshape(-1, 4)
    packed = tuple(shape.packed() for shape in shapes)
    flags: dict[str, Any] = {flag: np.array([flag in each for each in objects], bool) for flag in _FLAGS}
    return replace(
        image,
        boxes=boxes,
        class_ids=np.array([split.class_names.index(each["label"]) for each in objects], np.int64),
        areas=np.array(list(map(_area, shapes, boxes)), np.float64),
        packed_shapes=packed if any(packed) else (),
        attributes=carried_attributes(image, boxes),
        is_model_labelled=False,
        doubtful=None,
        **flags,
    )


def verified_fields(given: Mapping[str, Any], size: Size) -> dict[str, Any]:
    """All of an object but its label, as it is stored. Raises ValueError with the reason.

    The box and the keypoints are kept to the image. Without a box, it gets the one around its shape.
    """
    keypoint_names = list(given.get("keypoints") or ())
    if not all(isinstance(name, str) and name for name in keypoint_names):
        raise ValueError("its keypoints are not a dict of [x, y, visibility] by name")
    shape = _shape(given, keypoint_names)
    if shape.keypoints is not None:
        shape = shape._replace(keypoints=shape.keypoints.clip(0, [*size[::-1], 2]))
    corners = _extent(shape) if given.get("box") is None else as_points(given["box"]).reshape(2, 2)
    box = np.concatenate([corners.min(axis=0), corners.max(axis=0)]).clip(0, size[::-1] * 2)
    if min(box[2:] - box[:2]) < 0.01:
        raise ValueError("its box has no area inside the image")
    shape = verified_shape(shape, box.tolist(), size, shape.layout)
    if shape.fault:
        raise ValueError(shape.fault)
    flags = {flag: True for flag in _FLAGS if given.get(flag)}
    return {"box": _plain(box)} | _shape_fields(shape, size, keypoint_names) | flags


def _shape(each: Mapping[str, Any], keypoint_names: Sequence[str]) -> Shape:
    if each.get("mask"):
        shape = Shape(mask=_run_lengths(each["mask"]))
    elif each.get("corners") is not None:
        shape = Shape((as_points(each["corners"]).reshape(4, 2),), is_rotated_box=True)
    else:
        shape = Shape(tuple(map(as_points, each.get("polygons") or ())))
    if not (named := each.get("keypoints")):
        return shape
    points = as_points([named.get(name, (0, 0, 0)) for name in keypoint_names], 3)
    return shape._replace(keypoints=points, layout=KeypointLayout(tuple(keypoint_names)))


def _shape_fields(shape: Shape, size: Size, keypoint_names: Sequence[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if isinstance(shape.mask, Patch):
        fields["mask"] = Masks((shape.mask,), size).tolist()[0]
    elif shape.is_rotated_box:
        fields["corners"] = _plain(shape.rings[0])
    elif shape.rings:
        fields["polygons"] = list(map(_plain, shape.rings))
    rows = () if shape.keypoints is None else zip(keypoint_names, _plain(shape.keypoints), strict=True)
    points = {name: [x, y, min(round(seen), 2)] for name, (x, y, seen) in rows if seen >= 1}
    return fields | ({"keypoints": points} if points else {})


def _run_lengths(mask: Mapping[str, Any]) -> RunLengths:
    height, width = mask["size"]
    return RunLengths((height, width), str(mask["counts"]))


def _extent(shape: Shape) -> Array:
    if isinstance(shape.mask, RunLengths):
        return as_points(shape.mask.patch().box)
    if not shape.rings:
        raise ValueError("it has no box")
    return np.concatenate(shape.rings)


def _area(shape: Shape, box: Array) -> float:
    if isinstance(shape.mask, Patch):
        return float(np.count_nonzero(shape.mask.pixels()))
    return sum(map(ring_area, shape.rings)) or float(np.prod(box[2:] - box[:2]))


def _plain(numbers: Any) -> Any:
    return np.asarray(numbers, np.float64).round(3).tolist()
