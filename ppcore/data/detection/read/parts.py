"""From what was drawn to objects: tools keep an object's pieces and its keypoints as shapes of their own."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.dataset import KeypointLayout
from ppcore.data.detection.geometry import turned_corners
from ppcore.data.detection.keypoints import in_name_order, keypoint_layout
from ppcore.data.detection.read.annotations import UNNAMED_CLASS, Box, RawAnnotations, bounds
from ppcore.data.detection.shape import Shape
from ppcore.data.files.class_list import PLACEHOLDERS
from ppcore.media.image import MAX_PIXELS
from ppcore.ops.run_lengths import fill_rings
from ppcore.structures import Array
from ppcore.structures.masks import Patch

_MOSTLY = 0.7  # a box that is drawn by hand may cut off the tips of its outline


class Part(NamedTuple):
    box: Box
    group: str | None = None
    is_piece: bool = False  # an area, which is one with the other shapes of its label and group
    layer: float = 0  # of two in one layer, the later is on top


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
    """A point belongs to the one object of its group, or with no group to the one rectangle around it.

    A group of points alone is an object too, which has no class until `name_boxless` gives it one.
    """
    objects = _with_skeletons(_join_groups(_cut_holes(parts)))
    if not points:
        return [part.box for part in objects]
    boxed, sizes = {part.group for part in objects}, Counter(point.group for point in points)
    for group, first in {point.group: point for point in points}.items():
        if group and group not in boxed and sizes[group] > 1:
            own = [value for point in points if point.group == group for value in point[1:3]]
            objects.append(Part(Box("", *bounds(own), first.where, shape=Shape()), group))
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


def name_boxless(raw: RawAnnotations, problems: Problems) -> None:
    """Points alone are of the set's one class with keypoints. If it has several, they are left out."""
    entries = [entry for entries in raw.splits.values() for entry in entries]
    if not (unnamed := [entry for entry in entries if not all(box.name for box in entry.boxes)]):
        return
    named = [box for entry in entries for box in entry.boxes if box.name]
    names = {box.name for box in named if box.shape and box.shape.layout} or {box.name for box in named}
    if not names:
        names, raw.class_names = {UNNAMED_CLASS}, None
    for entry in unnamed:
        if len(names) == 1:
            entry.boxes = [box._replace(name=box.name or min(names)) for box in entry.boxes]
        else:
            problems.add(Cause.KEY_POINT, f"{entry.origin}: a group of points has no box to give it a class")
            entry.boxes = [box for box in entry.boxes if box.name]


def _cut_holes(parts: Sequence[Part]) -> list[Part]:
    """An area that is labelled as background is no object, and is taken out of the areas below it."""
    holes = {n: p for n, p in enumerate(parts) if p.is_piece and p.box.name.lower() in PLACEHOLDERS}
    kept = []
    for place, part in enumerate(parts):
        if place in holes:
            continue
        above = (hole.box for n, hole in holes.items() if (hole.layer, n) > (part.layer, place))
        over = [box for box in above if part.is_piece and _share_within(box, part.box)]
        if over and (rest := _painted(part.box, [part.box], over)).runs:
            left, top, right, bottom = rest.box
            box = part.box._replace(x1=left, y1=top, x2=right, y2=bottom, shape=Shape(mask=rest))
            kept.append(part._replace(box=box))
        else:
            kept.append(part)
    return kept


def _join_groups(parts: Sequence[Part]) -> list[Part]:
    """Boxes alone stay apart, as people also group them to say that they are alike."""
    with_pieces = {(part.box.name, part.group) for part in parts if part.is_piece and part.group}
    groups: dict[object, list[Part]] = defaultdict(list)
    for place, part in enumerate(parts):
        key, shape = (part.box.name, part.group), part.box.shape
        joins = key in with_pieces and (part.is_piece or not shape or shape.is_rotated_box)
        groups[key if joins else place].append(part)
    return [
        own[0]._replace(box=_with_attributes(_joined(own), own)) if own[1:] else own[0]
        for own in groups.values()
    ]


def _with_attributes(box: Box, parts: Sequence[Part]) -> Box:
    return box._replace(attributes={k: v for part in parts for k, v in (part.box.attributes or {}).items()})


def _joined(parts: Sequence[Part]) -> Box:
    """A rectangle around the other shapes is the object's box. Any other rectangle is a piece of it."""
    extent = _around([part.box for part in parts if part.is_piece])
    frames = [p.box for p in parts if not p.is_piece and _share_within(extent, p.box) > _MOSTLY]
    pieces = [part.box for part in parts if not any(part.box is frame for frame in frames)]
    whole = _around([*pieces, *frames])
    if any(box.shape and box.shape.mask for box in pieces):
        return whole._replace(shape=Shape(mask=_painted(whole, pieces)))
    return whole._replace(shape=Shape(tuple(ring for box in pieces for ring in _rings(box))))


def _around(boxes: Sequence[Box]) -> Box:
    x1, y1, x2, y2 = bounds([value for box in boxes for value in box[1:5]])
    return boxes[-1]._replace(x1=x1, y1=y1, x2=x2, y2=y2)


def _share_within(box: Box, other: Box) -> float:
    own, others = bounds(box[1:5]), bounds(other[1:5])
    sides = [max(min(own[n + 2], others[n + 2]) - max(own[n], others[n]), 0) for n in (0, 1)]
    return math.prod(sides) / max((own[2] - own[0]) * (own[3] - own[1]), 1e-9)


def _rings(box: Box) -> tuple[Array, ...]:
    return box.shape.rings if box.shape else (turned_corners(box[1:5], 0),)


def _painted(extent: Box, areas: Sequence[Box], holes: Sequence[Box] = ()) -> Patch:
    """The pixels of the areas, less those of the holes. There are none if no image could be so large."""
    left, top = (max(math.floor(value), 0) for value in extent[1:3])
    right, bottom = (math.ceil(value) for value in extent[3:5])
    if right <= left or bottom <= top or right * bottom > MAX_PIXELS:
        return Patch()
    pixels = np.zeros((bottom - top, right - left), bool)
    for boxes, value in ((areas, True), (holes, False)):
        for box in boxes:
            mask = box.shape and box.shape.mask
            patch = mask if isinstance(mask, Patch) else fill_rings(_rings(box), (bottom, right))
            pixels[patch.within(left, top, right, bottom)] = value
    return Patch.of(pixels, left, top)


def _with_skeletons(parts: Sequence[Part]) -> list[Part]:
    """A skeleton that is grouped with another shape gives it its points."""
    objects = [part for part in parts if not _layout(part)]
    for skeleton in filter(_layout, parts):
        owners = (n for n, part in enumerate(objects) if part.group == skeleton.group and not _layout(part))
        if skeleton.group and (own := skeleton.box.shape) and (place := next(owners, None)) is not None:
            box = objects[place].box
            shape = (box.shape or Shape())._replace(keypoints=own.keypoints, layout=own.layout)
            objects[place] = Part(box._replace(shape=shape))
        else:
            objects.append(skeleton)
    return objects


def _layout(part: Part) -> KeypointLayout | None:
    return part.box.shape.layout if part.box.shape else None


def _with_points(box: Box, points: dict[str, Point]) -> Box:
    names = in_name_order(points)
    keypoints = np.array([points[name][1:4] for name in names], np.float64)
    return box._replace(
        shape=(box.shape or Shape())._replace(keypoints=keypoints, layout=keypoint_layout(names))
    )
