"""The VGG Image Annotator, versions 1 and 2: an export or a project, with regions for each image."""

from pathlib import Path
from typing import Any

import numpy as np

from ppcore.data.checking.problems import Cause
from ppcore.data.detection.geometry import as_points, ellipse
from ppcore.data.detection.read.annotations import UNNAMED_CLASS, Box, Entry, parse_number, parse_word
from ppcore.data.detection.read.object_flags import apply_flags, attributes_of, marks_of
from ppcore.data.detection.read.set_file import SetFile
from ppcore.data.detection.shape import Shape
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk
from ppcore.data.files.json_file import parse_json
from ppcore.errors import UserError

_CLASS_KEYS = ("class", "label", "category", "class_name", "type", "object", "name", "names")


def read_via(path: Path, disk: Disk) -> list[SetFile]:
    document = parse_json(disk.text(path), path)
    document = document.get("_via_img_metadata", document) if isinstance(document, dict) else document
    images = _records(document)
    if not images or not all(isinstance(image.get("filename"), str) for image in images):
        raise UserError(f"{path}: is not a VIA file, in which each image has a 'filename' and 'regions'")
    key = _class_key([region for image in images for region in _records(image.get("regions"))], path)
    entries = []
    for image in images:
        entries.append(entry := Entry(path, stated_name=image["filename"]))
        for number, region in enumerate(_records(image.get("regions")), 1):
            where, attributes = f": {entry.stated_name}, region {number}", _attributes(region)
            drawn = region["shape_attributes"] if isinstance(region.get("shape_attributes"), dict) else {}
            try:
                if parse_word(drawn.get("name")) == "point":
                    disk.problems.add(Cause.KEY_POINT, f"{path}{where}")
                elif key and key not in attributes:
                    raise ValueError(f"it has no one value for '{key}', which names the class")
                else:
                    box = _box(attributes[key] if key else UNNAMED_CLASS, drawn, where)
                    box = box._replace(attributes=attributes_of(attributes | {key or "": ""}))
                    entry.boxes += filter(None, [apply_flags(box, marks_of(attributes), path, disk.problems)])
            except ValueError as error:
                disk.problems.add(Cause.BAD_ANNOTATION, f"{path}{where}: {error}")
    return [SetFile(path, entries)]


def _records(value: Any) -> list[dict[str, Any]]:
    """Version 1 keeps in a mapping what version 2 keeps in a list."""
    items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else []
    return [item if isinstance(item, dict) else {} for item in items]


def _attributes(region: dict[str, Any]) -> dict[str, str]:
    """Those that have one value. Checkboxes are a mapping of what is ticked."""
    given, values = region.get("region_attributes"), {}
    for key, value in given.items() if isinstance(given, dict) else ():
        choices = [each for each, ticked in value.items() if ticked] if isinstance(value, dict) else [value]
        if len(choices) == 1 and clean_name(choices[0]):
            values[key] = clean_name(choices[0])
    return values


def _class_key(regions: list[dict[str, Any]], path: Path) -> str | None:
    """VIA has no place for a class: each project makes an attribute for it."""
    keys = {key for region in regions for key in _attributes(region) if not marks_of({key: True})}
    usual = (key for wanted in _CLASS_KEYS for key in sorted(keys) if key.lower() == wanted)
    if len(keys) > 1 and not (key := next(usual, None)):
        raise UserError(
            f"{path}: any of the attributes {', '.join(sorted(keys))} could hold the class. "
            "In VIA, rename the one that does to 'class'."
        )
    return key if len(keys) > 1 else next(iter(keys), None)


def _box(name: str, drawn: dict[str, Any], where: str) -> Box:
    def numbers(*keys: str) -> list[float]:
        if missing := [key for key in keys if key not in drawn]:
            raise ValueError(f"its {kind} has no '{missing[0]}'")
        return [parse_number(drawn[key]) for key in keys]

    kind = parse_word(drawn.get("name"))
    if kind == "rect":
        x, y, width, height = numbers("x", "y", "width", "height")
        return Box(name, x, y, x + width, y + height, where)
    if kind == "circle":
        ring = ellipse(*numbers("cx", "cy", "r", "r"))
    elif kind == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        ring = ellipse(x, y, radius_x, radius_y, parse_number(drawn.get("theta", 0)))
    elif kind in ("polygon", "polyline"):
        xs, ys = (as_points(drawn.get(key, []), 1) for key in ("all_points_x", "all_points_y"))
        if len(xs) != len(ys):
            raise ValueError(f"it has {len(xs)} values of x and {len(ys)} of y")
        ring = np.hstack([xs, ys])
    else:
        raise ValueError(f"its shape is {kind[:40]!r}, which VIA does not draw")
    return Box.around(name, Shape((ring,)), where)
