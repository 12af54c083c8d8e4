"""From what was drawn to objects: tools keep an object's pieces and its keypoints as shapes of their own."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.detection.keypoints import in_name_order, keypoint_layout
from ppcore.data.detection.read.annotations import Box, bounds
from ppcore.data.detection.shape import Shape


class Part(NamedTuple):
    box: Box
    group: str | None = None
    is_piece: bool = False  # a polygon, which is one with the others of its label and group


class Point(NamedTuple):
    name: str
    x: float
    y: float
    visibility: int
    where: str
    group: str | None = None


def assemble_objects(
    parts: Sequence[Part], points: Sequence[Point], origin: Path, problems: Problems
) -> list[Box]:
    """A point belongs to the one object of its group, or with no group to the one rectangle around it."""
    objects: list[Part] = []
    places: dict[tuple[str, str], int] = {}
    for part in parts:
        end = len(objects)
        place = places.setdefault((part.box.name, part.group), end) if part.is_piece and part.group else end
        if place == end:
            objects.append(part)
        else:
            objects[place] = part._replace(box=_joined(objects[place].box, part.box))

    if not points:
        return [part.box for part in objects]
    members = defaultdict(list)
    for place, part in enumerate(objects):
        members[part.group].append(place)
    corners = np.array([part.box[1:5] for part in objects]).reshape(-1, 2, 2)
    low, high = corners.min(axis=1), corners.max(axis=1)
    is_rectangle = np.array([not part.box.shape for part in objects], bool)
    owned: dict[int, dict[str, Point]] = {}
    for point in points:
        if point.group:
            owners = members[point.group]
        else:
            is_around = ((low <= point[1:3]) & (high >= point[1:3])).all(axis=1)
            owners = np.flatnonzero(is_around & is_rectangle).tolist()
        if len(owners) != 1 or not point.name or point.name in owned.get(owners[0], ()):
            problems.add(Cause.KEY_POINT, f"{origin}{point.where}")
        else:
            owned.setdefault(owners[0], {})[point.name] = point
    return [_with_points(part.box, owned[n]) if n in owned else part.box for n, part in enumerate(objects)]


def _joined(one: Box, other: Box) -> Box:
    x1, y1, x2, y2 = bounds([*one[1:5], *other[1:5]])
    rings = tuple(ring for box in (one, other) if box.shape for ring in box.shape.rings)
    return other._replace(x1=x1, y1=y1, x2=x2, y2=y2, shape=Shape(rings))


def _with_points(box: Box, points: dict[str, Point]) -> Box:
    names = in_name_order(points)
    keypoints = np.array([points[name][1:4] for name in names], np.float64)
    return box._replace(
        shape=(box.shape or Shape())._replace(keypoints=keypoints, layout=keypoint_layout(names))
    )
