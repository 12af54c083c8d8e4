"""The text of one image's pre-labels, in the formats that have a file for each image."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from ppcore.data.dataset import LabelledImage
from ppcore.data.detection.geometry import flat, turned_corners
from ppcore.data.detection.read.annotations import MODEL_LABELLED
from ppcore.ops.contours import as_one_ring, traced
from ppcore.structures import Array, Detections


class Labelled(NamedTuple):
    """An image with objects of one shape."""

    source: LabelledImage
    objects: Detections  # with their class names
    keypoint_names: Sequence[str]
    scores: Array | None = None  # if they are to be written


class Renderer(NamedTuple):
    suffix: str
    render: Callable[[Labelled], str]
    holds: tuple[str, ...]  # the fields of `Detections` of which it can hold one


def score_field(scores: Array | None, row: int) -> dict[str, float]:
    return {} if scores is None else {"score": round(float(scores[row]), 4)}


def _rings(one: Detections) -> list[Array]:
    """The outline of a row, if it has one."""
    if one.compact_masks:
        return traced(one.compact_masks.patches[0])
    if one.polygons:
        return list(one.polygons.outlines[0])
    return [] if one.corners is None else [one.corners[0]]


def _voc(image: Labelled) -> str:
    def add(parent: ElementTree.Element, **children: Any) -> None:
        for name, value in children.items():
            child = ElementTree.SubElement(parent, name)
            if isinstance(value, dict):
                add(child, **value)
            else:
                child.text = str(value)

    root = ElementTree.Element("annotation")
    size = {"width": image.source.width, "height": image.source.height, "depth": 3}
    mark = {"source": {"annotation": MODEL_LABELLED}} if image.source.is_model_labelled else {}
    add(root, filename=image.source.path.name, **mark, size=size)
    for row, one in enumerate(image.objects):
        values = (int(value) if value.is_integer() else round(value, 6) for value in one.boxes[0].tolist())
        corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), values, strict=True))
        shape = {"bndbox": corners} if one.corners is None else _robndbox(one.corners[0])
        fields = {"name": one.labels[0], "difficult": int(image.source.difficult[row]), **shape}
        add(root, object=fields | score_field(image.scores, row))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _robndbox(corners: Array) -> dict[str, Any]:
    """roLabelImg's rotated box."""
    sides = [math.dist(corners[0], corners[1]), math.dist(corners[1], corners[2])]
    values = [*flat(corners.mean(axis=0)), *flat(np.array(sides)), round(_direction(corners) % math.pi, 6)]
    return {"type": "robndbox", "robndbox": dict(zip(("cx", "cy", "w", "h", "angle"), values, strict=True))}


def _direction(corners: Array) -> float:
    """The first side's angle in radians, clockwise from the x axis."""
    x, y = (corners[1] - corners[0]).tolist()
    return math.atan2(y, x) % math.tau


def _yolo(image: Labelled) -> str:
    size, lines = np.array([image.source.width, image.source.height]), []
    for one in image.objects:
        low, high = one.boxes.reshape(2, 2) / size
        if rings := _rings(one):
            values = (as_one_ring(rings) / size).reshape(-1)
        else:
            values = np.concatenate([(low + high) / 2, high - low])
        fields = [str(one.class_ids[0]), *(f"{value:.6f}" for value in values)]
        for x, y, score in () if one.keypoints is None else one.keypoints[0]:
            fields.append(
                f"{x / image.source.width:.6f} {y / image.source.height:.6f} 2" if score else "0 0 0"
            )
        lines.append(" ".join(fields) + "\n")
    return "".join(lines)


def _dota(image: Labelled) -> str:
    lines = [f"imagesource:{MODEL_LABELLED}\n", "gsd:null\n"]
    for one in image.objects:
        corners = turned_corners(one.boxes[0], 0) if one.corners is None else one.corners[0]
        name = "-".join(one.labels[0].split())  # a space would end it for other tools
        lines.append(f"{' '.join(f'{value:.2f}' for value in flat(corners))} {name} 0\n")
    return "".join(lines)


def _labelme(image: Labelled) -> str:
    shapes = [
        {"label": label, "points": np.reshape(flat(points), (-1, 2)).tolist(), "flags": {}, **fields}
        | score_field(image.scores, group)
        for group, one in enumerate(image.objects)
        for label, points, fields in _labelme_shapes(one, group, image.keypoint_names)
    ]
    document = {
        "version": "5.0.1",
        "flags": {MODEL_LABELLED: True} if image.source.is_model_labelled else {},
        "shapes": shapes,
        "imagePath": image.source.path.name,
        "imageData": None,
        "imageHeight": image.source.height,
        "imageWidth": image.source.width,
    }
    return json.dumps(document, indent=2)


def _labelme_shapes(
    one: Detections, group: int, keypoint_names: Sequence[str]
) -> Iterator[tuple[str, Array, dict[str, Any]]]:
    """A group holds an object's pieces or its points together. `rotation` is X-AnyLabeling's."""
    label, rings = one.labels[0], _rings(one)
    grouped = {"group_id": group if len(rings) > 1 or one.keypoints is not None else None}
    if one.corners is not None:
        yield label, rings[0], grouped | {"shape_type": "rotation", "direction": _direction(rings[0])}
    elif rings:
        yield from ((label, ring, grouped | {"shape_type": "polygon"}) for ring in rings)
    else:
        yield label, one.boxes, grouped | {"shape_type": "rectangle"}
    for name, point in () if one.keypoints is None else zip(keypoint_names, one.keypoints[0], strict=True):
        if point[2]:
            yield name, point[:2], grouped | {"shape_type": "point"}


_ANY_SHAPE = ("masks", "polygons", "corners", "keypoints")
RENDERERS = {
    "voc": Renderer(".xml", _voc, ("corners",)),
    "yolo": Renderer(".txt", _yolo, _ANY_SHAPE),
    "labelme": Renderer(".json", _labelme, _ANY_SHAPE),
    "dota": Renderer(".txt", _dota, ("corners",)),
}
