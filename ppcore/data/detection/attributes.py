"""What labels say of an object besides its class and its shape, such as its text or its grade."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.shapes import shapes_of, with_corners
from ppcore.ops.boxes import pairwise_iou
from ppcore.structures import Array, Detections

TEXT = "text"
"""The attribute that holds a transcription, and the class of a line of text."""

CLASS = "class"
"""The attribute that stands for an object's class in its own set, before any classes are merged."""

_TEXT_NAMES = (TEXT, "transcription", "utf8_string", "description")  # the last is X-AnyLabeling's
_SAME_OBJECT = 0.5  # IoU


def is_text(attribute: str) -> bool:
    return attribute.casefold() in _TEXT_NAMES[:-1]


def values_of(image: LabelledImage, attribute: str) -> list[str | None]:
    """Each object's value for an attribute, whatever the case of its name."""
    names = (attribute.casefold(), *_TEXT_NAMES * is_text(attribute))
    folded = ({name.casefold(): value for name, value in own.items()} for own in image.attributes)
    values = [next((own[name] for name in names if name in own), None) for own in folded]
    return values or [None] * len(image.boxes)


def attribute_names(*splits: LabelledImages) -> list[str]:
    return sorted(
        {name for split in splits for image in split.images for own in image.attributes for name in own}
    )


def carried_attributes(image: LabelledImage, boxes: Array) -> tuple[Mapping[str, str], ...]:
    """For other boxes on the same image: each has those of the object that it is, if it is one."""
    if not (image.attributes and len(boxes)):
        return ()
    overlaps = pairwise_iou(boxes, image.boxes)
    return tuple(
        image.attributes[best] if overlaps[row, best] >= max(_SAME_OBJECT, overlaps[:, best].max()) else {}
        for row, best in enumerate(overlaps.argmax(axis=1).tolist())
    )


def with_class_attribute(split: LabelledImages, original: LabelledImages) -> LabelledImages:
    """With `CLASS` on each object, from a set of the same images whose classes are unchanged."""
    by_path = {image.path: image for image in original.images}

    def named(image: LabelledImage) -> LabelledImage:
        own = by_path[image.path]
        pairs = zip(own.class_ids.tolist(), own.attributes or [{}] * len(own.boxes), strict=True)
        attributes = tuple({CLASS: original.class_names[number], **others} for number, others in pairs)
        return replace(image, attributes=carried_attributes(replace(own, attributes=attributes), image.boxes))

    return replace(split, images=list(map(named, split.images)))


def objects_to_cut(image: LabelledImage, class_names: tuple[str, ...], *, rotated: bool) -> Detections:
    """As boxes, or with `corners`, which are a quadrilateral's own and otherwise a rectangle's."""
    objects = Detections(image.boxes, np.ones(len(image.boxes), np.float32), image.class_ids, class_names)
    if not rotated:
        return objects
    corners = with_corners(image).objects.corners
    assert corners is not None
    for row, shape in enumerate(shapes_of(image)):
        if [len(ring) for ring in shape.rings] == [4] and _is_convex(shape.rings[0]):
            corners[row] = shape.rings[0]
    return replace(objects, corners=corners)


def _is_convex(ring: Array) -> bool:
    (x, y), (next_x, next_y) = (sides := np.roll(ring, -1, axis=0) - ring).T, np.roll(sides, -1, axis=0).T
    return abs(np.sign(x * next_y - y * next_x).sum()) == len(ring)
