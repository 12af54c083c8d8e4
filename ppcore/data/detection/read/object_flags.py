"""Attributes that change an object or take it out. Every format has its own place for the same ones."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.detection.geometry import is_rectangle, is_upright, turned_corners
from ppcore.data.detection.read.annotations import Box, bounds, parse_flag, parse_number
from ppcore.data.detection.shape import Shape

_FLAGS = {
    "difficult": "difficult",
    **dict.fromkeys(("iscrowd", "is_crowd", "crowd", "group_of", "isgroupof"), "crowd"),
    **dict.fromkeys(("ignore", "ignored", "ignore_flag", "is_ignore"), "ignore"),
    **dict.fromkeys(("deleted", "outside"), "absent"),
}
_ANGLES = ("rotation", "angle", "rotation_angle", "theta")
_KNOWN = frozenset((*_FLAGS, *_ANGLES))
# What tools write on every object, and no model would be taught.
_BOOKKEEPING = _KNOWN | {"id", "track_id", "keyframe", "occluded", "truncated", "pose", "generated", "score"}
_CVAT_ROTATION = "CVAT's rotation"
_IGNORED_LABEL = "__ignore__"  # LabelMe's, for a region of no class


def marks_of(attributes: Any, *, by_cvat: bool = False) -> dict[str, Any]:
    """Those of a mapping's items that matter. Only CVAT is known to turn in degrees about the centre."""
    if not isinstance(attributes, dict):
        return {}
    marks = {key: value for name, value in attributes.items() if value and (key := name.lower()) in _KNOWN}
    if by_cvat and "rotation" in marks:
        marks[_CVAT_ROTATION] = marks.pop("rotation")
    return marks


def attributes_of(given: Any, *only: str) -> dict[str, str]:
    """Those of a mapping's items that describe the object, as texts. `only` names the ones to take."""
    if not isinstance(given, dict):
        return {}
    items = ((name, given.get(name)) for name in only or given if name.lower() not in _BOOKKEEPING)
    plain = ((name, str(value).lower() if isinstance(value, bool) else value) for name, value in items)
    return {
        name: text
        for name, value in plain
        if isinstance(value, str | int | float) and (text := str(value).strip())
    }


def apply_flags(box: Box, marks: Mapping[str, Any], origin: Path, problems: Problems) -> Box | None:
    """The object as its marks make it, if it is there at all. Raises ValueError with the reason."""
    if not marks and box.name != _IGNORED_LABEL:
        return box
    place, flags = f"{origin}{box.where}", set()
    for key, value in marks.items():
        if key in _FLAGS and (flag := parse_flag(value)) is not False:
            if flag:
                flags.add(_FLAGS[key])
            else:
                problems.add(Cause.ODD_FLAG, f"{place}: {key} is '{value}'")
        elif key in _ANGLES and _is_plain(box) and _is_turn(value):
            problems.add(Cause.UNREAD_ANGLE, f"{place}: {key} is {value}")
    if "absent" in flags:
        return None
    if "ignore" in flags or box.name == _IGNORED_LABEL:
        problems.add(Cause.IGNORED, f"{place}: '{box.name}'")
    if box.name == _IGNORED_LABEL:
        return None
    if (degrees := parse_number(marks.get(_CVAT_ROTATION, 0))) % 360 and _is_plain(box):
        box = rotate_box(box, math.radians(degrees))
    return box._replace(difficult="difficult" in flags, crowd=bool(flags & {"crowd", "ignore"}))


def rotate_box(box: Box, radians: float) -> Box:
    """The rotated box that an upright one becomes, clockwise about its centre."""
    corners = turned_corners(box[1:5], radians)
    x1, y1, x2, y2 = bounds(corners.reshape(-1).tolist())
    shape = (box.shape or Shape())._replace(rings=(corners,), is_rotated_box=True)
    return box._replace(x1=x1, y1=y1, x2=x2, y2=y2, shape=shape)


def _is_plain(box: Box) -> bool:
    """Whether an angle would be news. An outline shows how its object lies."""
    shape = box.shape or Shape()
    return not shape.mask and all(is_rectangle(ring, 0.01) and is_upright(ring) for ring in shape.rings)


def _is_turn(value: Any) -> bool:
    try:
        return parse_number(value) != 0
    except ValueError:
        return False  # such as a camera angle, in words
