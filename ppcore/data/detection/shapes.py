"""Which shapes a set has, and its labels with the one that a model learns."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ppcore.data.dataset import KeypointLayout, LabelledImage, LabelledImages, ShapeKind
from ppcore.data.detection import geometry
from ppcore.data.detection.keypoints import reorder_keypoints
from ppcore.data.detection.shape import Holds, Shape
from ppcore.errors import UserError
from ppcore.ops.run_lengths import fill_rings, flat_points
from ppcore.structures import Array, Masks, Polygons
from ppcore.structures.masks import Patch

log = logging.getLogger(__name__)

CONFIGS = {"box": "quick", "mask": "quick_seg", "rotated": "quick_obb", "keypoints": "quick_pose"}
NOUNS = {"box": "boxes", "mask": "masks", "rotated": "rotated boxes", "keypoints": "keypoints"}

_FREE_FORM = Holds.OUTLINE | Holds.PIXELS
_TILTED = Holds.CORNERS | Holds.TILTED_RECTANGLE
_ANY_AREA = _FREE_FORM | _TILTED | Holds.UPRIGHT_RECTANGLE
_GIVEN_BY = {
    "mask": _FREE_FORM | Holds.TILTED_RECTANGLE,
    "rotated": _FREE_FORM | _TILTED,
    "keypoints": Holds.KEYPOINTS,
}


def shape_counts(*splits: LabelledImages) -> dict[ShapeKind, int]:
    """How many objects have each of the set's shapes. Polygons, if mostly rectangles, are rotated boxes."""
    count = _counter(image for split in splits for image in split.images)
    counts: dict[ShapeKind, int] = {"keypoints": count(Holds.KEYPOINTS)}
    if count(_TILTED) > count(_FREE_FORM):
        counts = {"rotated": count(_ANY_AREA), **counts}
    elif count(_FREE_FORM):
        counts = {"mask": count(_ANY_AREA), **counts}
    return {kind: number for kind, number in counts.items() if number}


def _counter(images: Iterable[LabelledImage]) -> Callable[[int], int]:
    tally = Counter(packed[0] for image in images for packed in image.packed_shapes if packed)
    return lambda wanted: sum(number for holds, number in tally.items() if holds & wanted)


def require_shape(splits: Iterable[LabelledImages], kind: ShapeKind, where: object) -> None:
    """Refuse a set that has objects, of which none has the shape."""
    splits = list(splits)
    images = [image for split in splits for image in split.images]
    if kind == "box" or _counter(images)(_GIVEN_BY[kind]) or not any(len(image.boxes) for image in images):
        return
    own: list[ShapeKind] = list(shape_counts(*splits)) or ["box"]
    raise UserError(
        f"{where}: has no {NOUNS[kind]}, only {' and '.join(NOUNS[each] for each in own)}. "
        f"Train on it with {' or '.join(f'-c {CONFIGS[each]}' for each in own)}, or label the {NOUNS[kind]}."
    )


def shapes_in_words(splits: Iterable[LabelledImages]) -> list[str]:
    """Such as `There are masks (305), which -c quick_seg learns.`"""
    counts = shape_counts(*splits).items()
    return [f"There are {NOUNS[kind]} ({count}), which -c {CONFIGS[kind]} learns." for kind, count in counts]


def with_shape(split: LabelledImages, kind: ShapeKind, where: object) -> LabelledImages:
    """Every image with the same field of `Detections`, be it empty."""
    if kind == "box":
        return split
    if kind == "rotated":
        return replace(split, images=list(map(with_corners, split.images)))
    if kind == "keypoints":
        layout = split.keypoints or KeypointLayout(())
        return replace(split, images=[_with_keypoints(image, layout) for image in split.images])
    boxes = sum(np.count_nonzero(~image.crowd & ~holding(image, _ANY_AREA)) for image in split.images)
    if boxes:
        log.warning(
            "%s: %d objects have a box and no mask. They are ignored, as are images with only such.",
            where,
            boxes,
        )
    as_pixels = any((~image.crowd & holding(image, Holds.PIXELS)).any() for image in split.images)
    # An image with objects and no mask at all would teach that they are background.
    kept = [image for image in split.images if image.crowd.all() or holding(image, _ANY_AREA).any()]
    if not kept:
        raise UserError(f"{where}: the objects of one split have only boxes. Label their masks too.")
    images = [_with_masks(image, as_pixels) for image in kept]
    return replace(split, images=images, has_crowd_masks=not as_pixels)


def shapes_of(image: LabelledImage) -> list[Shape]:
    """One for each box, as it was labelled."""
    return list(map(Shape.unpacked, image.packed_shapes or [b""] * len(image.boxes)))


def with_layout(split: LabelledImages, layout: KeypointLayout | None) -> LabelledImages:
    """With its keypoints in the order of a layout that has all of their names."""
    own, images = split.keypoints, split.images
    if own and layout and own.names != layout.names:

        def repacked(shape: Shape) -> bytes:
            points = shape.keypoints
            return (
                shape if points is None else shape._replace(keypoints=reorder_keypoints(points, own, layout))
            ).packed()

        images = [replace(each, packed_shapes=tuple(map(repacked, shapes_of(each)))) for each in images]
    return replace(split, images=images, keypoints=layout)


def coco_segmentations(image: LabelledImage) -> list[Any]:
    """The `segmentation` of each object of an image that was loaded with its masks, crowds included."""
    objects = image.objects
    outlines, masks = list(objects.polygons or [()] * len(objects)), objects.compact_masks
    return [
        masks[[row]].tolist()[0] if masks and not rings else list(map(flat_points, rings))
        for row, rings in enumerate(outlines)
    ]


def holding(image: LabelledImage, wanted: int) -> Array:
    """Which objects have any of these bits of `Holds`."""
    firsts = [packed[0] if packed else 0 for packed in image.packed_shapes] or [0] * len(image.boxes)
    return np.array(firsts, np.uint8) & wanted > 0


def _with_masks(image: LabelledImage, as_pixels: bool) -> LabelledImage:
    """An object with only a box becomes a region to ignore."""
    size, shapes = (image.height, image.width), shapes_of(image)
    patches = [shape.mask if isinstance(shape.mask, Patch) else Patch() for shape in shapes]
    outlines = [
        shape.rings or (() if shape.mask else (geometry.turned_corners(box, 0),))
        for shape, box in zip(shapes, image.boxes, strict=True)
    ]
    fields: dict[str, Any] = {}
    if as_pixels:
        patches = [p if p.runs else fill_rings(o, size) for p, o in zip(patches, outlines, strict=True)]
    else:
        fields["polygons"] = Polygons.of(outlines)
    if as_pixels or any(patch.runs for patch in patches):
        fields["masks"] = Masks(tuple(patches), size)
    is_bare, doubtful = ~(image.crowd | holding(image, _ANY_AREA)), image.doubtful
    if is_bare.any():
        doubtful = np.vstack([image.boxes[is_bare], *([] if doubtful is None else [doubtful])])
    return replace(image, shapes=fields, crowd=image.crowd | is_bare, doubtful=doubtful)


def with_corners(image: LabelledImage) -> LabelledImage:
    def corners_of(shape: Shape, box: Any) -> Array:
        if isinstance(shape.mask, Patch):
            return geometry.smallest_rectangle(geometry.hull_points(shape.mask))
        if shape.rings:
            return geometry.smallest_rectangle(np.concatenate(shape.rings))
        return geometry.turned_corners(box, 0)

    corners = np.array(list(map(corners_of, shapes_of(image), image.boxes)), np.float32).reshape(-1, 4, 2)
    hulls = np.hstack([corners.min(axis=1), corners.max(axis=1)]).clip(0, [image.width, image.height] * 2)
    areas = np.array(list(map(geometry.ring_area, corners)))
    return replace(image, shapes={"corners": corners}, boxes=hulls.astype(np.float64), areas=areas)


def _with_keypoints(image: LabelledImage, layout: KeypointLayout) -> LabelledImage:
    points = np.zeros((len(image.boxes), len(layout.names), 3), np.float32)
    for row, shape in enumerate(shapes_of(image)):
        if shape.keypoints is not None:
            points[row] = shape.keypoints
    return replace(image, shapes={"keypoints": points, "flip_order": layout.flip_order})
