"""LabelMe: one JSON file an image, whose shapes each become the box around them."""

import base64
import hashlib
import math
from pathlib import Path
from typing import Any

from ppcore.data.detection.annotations import (
    MODEL_LABELLED,
    Box,
    Entry,
    bounds,
    clean_name,
    parse_flag,
    parse_number,
    parse_size,
)
from ppcore.data.detection.disk import Disk
from ppcore.data.detection.json_file import parse_json
from ppcore.data.detection.problems import Cause
from ppcore.errors import UserError
from ppcore.files import cache_dir, write_atomically


def read_labelme(path: Path, disk: Disk) -> Entry:
    document = _document(path, disk)
    if isinstance(flags := document.get("flags"), dict) and flags.get(MODEL_LABELLED):
        disk.problems.add(Cause.MODEL_LABELLED, str(path))
    size = parse_size(document.get("imageWidth"), document.get("imageHeight"))
    entry = Entry(path, stated_name=str(document.get("imagePath") or ""), stated_size=size)
    groups: dict[tuple[str, str], int] = {}
    for number, shape in enumerate(document["shapes"] or [], 1):
        if isinstance(shape, dict) and shape.get("shape_type") in ("point", "points"):
            disk.problems.add(Cause.KEY_POINT, f"{path}: shape {number}")
            continue
        try:
            box = _box(shape, f": shape {number}")
        except ValueError as error:
            disk.problems.add(Cause.BAD_ANNOTATION, f"{path}: shape {number}: {error}")
            continue
        # Polygons that share a label and a group are the visible pieces of one object.
        is_piece = shape.get("group_id") is not None and shape.get("shape_type") in ("polygon", None)
        end = len(entry.boxes)
        place = groups.setdefault((box.name, str(shape["group_id"])), end) if is_piece else end
        if place == end:
            entry.boxes.append(box)
        else:
            x1, y1, x2, y2 = bounds([*entry.boxes[place][1:5], *box[1:5]])
            entry.boxes[place] = box._replace(x1=x1, y1=y1, x2=x2, y2=y2)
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
        raise UserError(f"{path}: has no list of 'shapes', as a LabelMe file does")
    return document


def _box(shape: Any, where: str) -> Box:
    if not isinstance(shape, dict) or not (name := clean_name(shape.get("label"))):
        raise ValueError("it has no 'label'")
    points = shape.get("points")
    if not isinstance(points, list) or not all(isinstance(p, list) and len(p) == 2 for p in points):
        raise ValueError("'points' is not a list of [x, y] pairs")
    values = [parse_number(value) for point in points for value in point] or [0.0, 0.0]
    if shape.get("shape_type") == "circle" and len(points) == 2:  # the centre, and a point on the rim
        x, y, radius = *values[:2], math.dist(values[:2], values[2:])
        values = [x - radius, y - radius, x + radius, y + radius]
    flags = shape["flags"] if isinstance(shape.get("flags"), dict) else {}
    difficult = parse_flag(shape.get("difficult") or flags.get("difficult"))
    return Box(name, *bounds(values), where, bool(difficult))
