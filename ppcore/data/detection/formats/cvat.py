"""CVAT's own XML, for images or for video: one file for a task or a project."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ppcore.data.checking.problems import Cause
from ppcore.data.detection.geometry import as_points, ellipse
from ppcore.data.detection.keypoints import keypoint_layout
from ppcore.data.detection.read.annotations import Box, Entry, bounds, parse_flag, parse_number, parse_size
from ppcore.data.detection.read.object_flags import apply_flags, attributes_of, marks_of
from ppcore.data.detection.read.parts import Part, Point, assemble_objects
from ppcore.data.detection.read.set_file import SetFile
from ppcore.data.detection.shape import Shape
from ppcore.data.files.class_list import PLACEHOLDERS
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import split_of
from ppcore.data.files.xml_file import Element, parse_xml
from ppcore.errors import UserError
from ppcore.media.folders import is_image
from ppcore.media.image import MAX_PIXELS
from ppcore.structures.masks import Patch


def read_cvat(path: Path, disk: Disk) -> list[SetFile]:
    """One for each of the file's subsets."""
    root = parse_xml(path, disk)
    splits = defaultdict(list)
    for image in root.all("image") + list(_frames(root, path, disk)):
        get = image.attributes.get
        if not get("name"):
            raise UserError(f"{path}:{image.line}: an <image> has no name, as in CVAT's files it does")
        size = parse_size(get("width"), get("height"))
        entry = Entry(path, _objects(image, path, disk), image.attributes["name"], size)
        splits[split_of(get("subset", ""))].append(entry)
    owners = meta.children if (meta := root.find("meta")) else []
    labels = [label for owner in owners for listed in owner.all("labels") for label in listed.children]
    declared = [clean_name(label.text_at("name")) for label in labels if _is_class(label)]
    used = {box.name for entries in splits.values() for entry in entries for box in entry.boxes}
    declared = [name for name in declared if name in used or name.lower() not in PLACEHOLDERS]
    names = dict.fromkeys(filter(None, (*declared, *sorted(used))))
    category_ids = {name: number for number, name in enumerate(names, 1)}
    return [SetFile(path, entries, category_ids, split=split) for split, entries in splits.items()]


def _is_class(label: Element) -> bool:
    """A skeleton's points are labels too, with it as their parent."""
    return not label.text_at("parent") and label.text_at("type") not in ("tag", "points", "polyline")


def _frames(root: Element, path: Path, disk: Disk) -> Iterator[Element]:
    """A video's tracks as images. CVAT writes each track's shape on every frame that it spans."""
    if not (tracks := root.all("track")):
        return
    saved = (file for file in disk.files if is_image(file) and file.is_relative_to(path.parent))
    numbered = [(int(m[1]), file) for file in saved if (m := re.fullmatch(r"frame_(\d{1,9})", file.stem))]
    files = dict(numbered)
    if not files or len(files) < len(numbered) or len({t.attributes.get("task_id") for t in tracks}) > 1:
        raise UserError(
            f"{path}: is in CVAT's format for video, and the frames of one task, such as frame_000000.png, "
            "are not with it. Export as 'CVAT for images', with 'Save images'."
        )
    shapes: dict[int, list[Element]] = {number: [] for number in files}
    for track in tracks:
        for shape in (child for child in track.children if child.tag != "attribute"):
            if not (frame := shape.attributes.get("frame", "")).isdecimal() or len(frame) > 9:
                raise UserError(f"{path}:{shape.line}: a shape of a CVAT track has no frame number")
            shape.attributes = track.attributes | shape.attributes
            if not parse_flag(shape.attributes.get("outside")):
                shapes.setdefault(int(frame), []).append(shape)
    for number, children in sorted(shapes.items()):
        name = files[number].name if number in files else f"frame_{number:06}.png"
        yield Element("image", root.line, children=children, attributes={"name": name})


def _objects(image: Element, path: Path, disk: Disk) -> list[Box]:
    parts: list[Part] = []
    grouped: dict[str, list[Element]] = defaultdict(list)
    for element in image.children:
        if (group := _group(element)) and element.tag == "points":
            grouped[group].append(element)
        elif element.tag in ("points", "polyline", "cuboid"):
            disk.problems.add(Cause.KEY_POINT, f"{path}:{element.line}: <{element.tag}>")
        if element.tag not in ("box", "polygon", "ellipse", "mask", "skeleton"):
            continue
        own = {each.attributes.get("name", ""): each.text.strip() for each in element.all("attribute")}
        marks = (
            marks_of(own) | marks_of(element.attributes, by_cvat=True)
            if element.tag == "box"
            else marks_of(own)
        )
        try:
            if (box := _box(element)) and (box := apply_flags(box, marks, path, disk.problems)):
                box = box._replace(attributes=attributes_of(own))
                layer = parse_number(element.attributes.get("z_order") or 0)
                parts.append(Part(box, group, element.tag in ("polygon", "ellipse", "mask"), layer))
        except ValueError as error:
            disk.problems.add(Cause.BAD_ANNOTATION, f"{path}:{element.line}: {error}")
    points: list[Point] = []
    for elements in grouped.values():
        try:
            points += _points(elements)
        except ValueError as error:
            disk.problems.add(Cause.BAD_ANNOTATION, f"{path}:{elements[0].line}: {error}")
    return assemble_objects(parts, points, path, disk.problems)


def _box(element: Element) -> Box | None:
    name, where = clean_name(element.attributes.get("label")), f":{element.line}"
    if not name:
        raise ValueError(f"a <{element.tag}> has no label")

    def numbers(*keys: str) -> list[float]:
        if missing := [key for key in keys if key not in element.attributes]:
            raise ValueError(f"the <{element.tag}> of '{name}' has no {missing[0]}")
        return [parse_number(element.attributes[key]) for key in keys]

    if element.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        return Box(name, x1, y1, x2, y2, where)
    if element.tag == "polygon":
        return Box.around(name, Shape((as_points(_listed(element, "points")),)), where)
    if element.tag == "ellipse":
        radians = math.radians(parse_number(element.attributes.get("rotation", 0)))
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        return Box.around(name, Shape((ellipse(x, y, radius_x, radius_y, radians),)), where)
    if element.tag == "mask":
        patch = _patch(_listed(element, "rle"), *map(int, numbers("left", "top", "width", "height")))
        return Box(name, *patch.box, where, shape=Shape(mask=patch))
    return _skeleton(element, name, where)


def _listed(element: Element, key: str) -> list[float]:
    return [parse_number(value) for value in re.findall(r"[^\s,;]+", element.attributes.get(key, ""))]


def _patch(runs: list[float], left: int, top: int, width: int, height: int) -> Patch:
    """The runs go along the rows of the mask's own rectangle."""
    if not 0 < width * height <= MAX_PIXELS or sum(runs) != width * height or min(*runs, width) < 0:
        raise ValueError(f"the runs of a mask do not add up to {width}x{height} pixels")
    pixels = np.repeat(np.arange(len(runs)) % 2 == 1, np.array(runs, np.int64))
    return Patch.of(pixels.reshape(height, width), left, top)


def _skeleton(element: Element, name: str, where: str) -> Box | None:
    """Its box is the one around the points that are labelled."""
    children = element.all("points")
    points = np.zeros((len(children), 3))
    for row, child in zip(points, children, strict=True):
        if not parse_flag(child.attributes.get("outside")):
            if len(place := as_points(_listed(child, "points"))) != 1:
                raise ValueError(f"a point of '{name}' is not one x and one y")
            row[:] = *place[0], 1 if parse_flag(child.attributes.get("occluded")) else 2
    if not points.any():
        return None
    layout = keypoint_layout([clean_name(child.attributes.get("label")) for child in children])
    x1, y1, x2, y2 = bounds(points[points[:, 2] > 0, :2].reshape(-1).tolist())
    return Box(name, x1, y1, x2, y2, where, shape=Shape(keypoints=points, layout=layout))


def _points(elements: list[Element]) -> Iterator[Point]:
    """A group's points go by their labels if each has its own, and otherwise by their order."""
    places = [(element, place) for element in elements for place in as_points(_listed(element, "points"))]
    labels = [clean_name(element.attributes.get("label")) for element, _ in places]
    for number, (element, (x, y)) in enumerate(places):
        name = labels[number] if len(set(labels)) == len(labels) else str(number + 1)
        visibility = 1 if parse_flag(element.attributes.get("occluded")) else 2
        yield Point(name, x, y, visibility, f":{element.line}", _group(element))


def _group(element: Element) -> str | None:
    return element.attributes.get("group_id", "").lstrip("0") or None
