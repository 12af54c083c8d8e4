"""LabelMe and X-AnyLabeling: one JSON file an image, with a list of shapes."""

import base64
import hashlib
import io
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ppcore.data.checking.problems import Cause
from ppcore.data.detection.formats.writing import Labelled, outline_of, score_field
from ppcore.data.detection.geometry import as_points, ellipse
from ppcore.data.detection.read.annotations import (
    Box,
    Entry,
    bounds,
    parse_flag,
    parse_number,
    parse_size,
    parse_word,
)
from ppcore.data.detection.read.object_flags import apply_flags, attributes_of, marks_of
from ppcore.data.detection.read.parts import Part, Point, assemble_objects
from ppcore.data.detection.shape import Shape
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk
from ppcore.data.files.json_file import parse_json
from ppcore.data.files.naming import MODEL_LABELLED
from ppcore.errors import UserError
from ppcore.files import cache_dir, write_atomically
from ppcore.ops.run_lengths import flat_points
from ppcore.structures import Array, Detections
from ppcore.structures.masks import Patch


def read_labelme(path: Path, disk: Disk) -> Entry:
    document = _document(path, disk)
    if isinstance(flags := document.get("flags"), dict) and flags.get(MODEL_LABELLED):
        disk.problems.add(Cause.MODEL_LABELLED, str(path))
    size = parse_size(document.get("imageWidth"), document.get("imageHeight"))
    entry = Entry(path, stated_name=str(document.get("imagePath") or ""), stated_size=size)
    parts, points = [], []
    for number, shape in enumerate(document["shapes"] or [], 1):
        where, fields = f": shape {number}", shape if isinstance(shape, dict) else {}
        group = None if fields.get("group_id") is None else str(fields["group_id"])
        marks = marks_of(fields.get("attributes")) | marks_of(fields.get("flags")) | marks_of(fields)
        kind = parse_word(fields.get("shape_type"))
        try:
            if kind in ("point", "points"):
                points.append(_point(fields, where, group, bool(parse_flag(marks.get("difficult")))))
            elif box := apply_flags(_box(fields, kind, where), marks, path, disk.problems):
                box = box._replace(attributes=_attributes(fields))
                is_area = bool(box.shape and not box.shape.fault and not box.shape.is_rotated_box)
                parts.append(Part(box, None if kind in ("line", "linestrip") else group, is_area))
        except ValueError as error:
            disk.problems.add(Cause.BAD_ANNOTATION, f"{path}{where}: {error}")
    entry.boxes = assemble_objects(parts, points, path, disk.problems)
    return entry


def extract_embedded_image(path: Path, disk: Disk) -> Path | None:
    """Write the picture inside a LabelMe file to the cache, under the file's own stem."""
    encoded = _document(path, disk).get("imageData")
    if not encoded or not isinstance(encoded, str):
        return None
    try:
        raw = base64.b64decode(encoded.rpartition(",")[2])
    except ValueError:
        raise UserError(f"{path}: imageData is not base64; put the image file beside it") from None
    suffix = ".png" if raw.startswith(b"\x89PNG") else ".jpg"
    image = cache_dir().absolute() / "embedded" / hashlib.sha256(raw).hexdigest()[:24] / (path.stem + suffix)
    if not image.exists():
        with write_atomically(image) as file:
            file.write(raw)
    return image


def _document(path: Path, disk: Disk) -> dict[str, Any]:
    document = parse_json(disk.text(path), path)
    if not isinstance(document, dict) or not isinstance(document.get("shapes", 0), list | None):
        raise UserError(
            f"{path}: has no list of 'shapes', as a LabelMe file does. If another tool wrote it, "
            "export the set as COCO or YOLO"
        )
    return document


def _point(shape: dict[str, Any], where: str, group: str | None, is_hidden: bool) -> Point:
    """Anything but one point is given no name, and so belongs to no object."""
    try:
        ((x, y),) = as_points(_coordinates(shape)).tolist()
    except ValueError:
        return Point("", 0, 0, 0, where)
    return Point(clean_name(shape.get("label")), x, y, 1 if is_hidden else 2, where, group)


def _attributes(shape: dict[str, Any]) -> dict[str, str]:
    own = attributes_of(shape, "text", "transcription", "description")
    return own | attributes_of(shape.get("flags")) | attributes_of(shape.get("attributes"))


def _coordinates(shape: dict[str, Any]) -> list[float]:
    points = shape.get("points")
    if not isinstance(points, list) or not all(isinstance(p, list) and len(p) == 2 for p in points):
        raise ValueError("'points' is not a list of [x, y] pairs")
    return [parse_number(value) for point in points for value in point]


def _box(shape: dict[str, Any], kind: str, where: str) -> Box:
    if not (name := clean_name(shape.get("label"))):
        raise ValueError("it has no 'label'")
    values = _coordinates(shape) or [0.0, 0.0]
    box = Box(name, *bounds(values), where)
    if kind == "circle" and len(values) == 4:  # the centre, and a point on the rim
        radius = math.dist(values[:2], values[2:])
        return Box.around(name, Shape((ellipse(values[0], values[1], radius, radius),)), where)
    if kind == "mask":
        own = _mask(shape.get("mask"), int(box.x1), int(box.y1))
        patch = own.mask if isinstance(own.mask, Patch) else Patch()  # the second point is its last pixel
        return Box(name, *patch.box, where, shape=own) if patch.runs else box._replace(shape=own)
    if kind in ("rotation", "oriented_rectangle") and len(values) == 8:  # the points are turned already
        return box._replace(shape=Shape((as_points(values),), is_rotated_box=True))
    if kind in ("polygon", "quadrilateral") or (not kind and len(values) > 4):
        return box._replace(shape=Shape((as_points(values),)))
    if kind in ("", "rectangle", "line", "linestrip"):
        return box
    return box._replace(shape=Shape(fault=f"its shape_type is {kind[:40]!r}, with {len(values) // 2} points"))


def _mask(encoded: Any, left: int, top: int) -> Shape:
    """A PNG of the part of the image that starts at the shape's first point."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(str(encoded))), formats=["PNG"]) as picture:
            return Shape(mask=Patch.of(np.asarray(picture.convert("L")) > 0, left, top))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return Shape(fault="its 'mask' is not a PNG in base64")


def write_labelme(image: Labelled) -> str:
    shapes = [
        {"label": label, "points": np.reshape(flat_points(points), (-1, 2)).tolist(), "flags": {}, **fields}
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
    """A group holds an object's pieces or its points. Every tool opens a rotated box as a polygon."""
    label, rings = one.labels[0], outline_of(one)
    grouped = {"group_id": group if len(rings) > 1 or one.keypoints is not None else None}
    if rings:
        yield from ((label, ring, grouped | {"shape_type": "polygon"}) for ring in rings)
    else:
        yield label, one.boxes, grouped | {"shape_type": "rectangle"}
    for name, point in () if one.keypoints is None else zip(keypoint_names, one.keypoints[0], strict=True):
        if point[2]:
            yield name, point[:2], grouped | {"shape_type": "point"}
