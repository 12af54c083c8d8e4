"""Pascal VOC: one XML file an image, with what roLabelImg, CVAT and Roboflow add to it."""

import math
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ppcore.data.checking.problems import Cause
from ppcore.data.detection.formats.writing import Labelled, first_side_angle, score_field
from ppcore.data.detection.geometry import as_points
from ppcore.data.detection.read.annotations import Box, Entry, parse_number, parse_size
from ppcore.data.detection.read.object_flags import apply_flags, attributes_of, marks_of, rotate_box
from ppcore.data.detection.shape import Shape
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import MODEL_LABELLED
from ppcore.data.files.xml_file import Element, parse_xml
from ppcore.errors import UserError
from ppcore.ops.run_lengths import flat_points
from ppcore.structures import Array

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ROTATED = ("cx", "cy", "w", "h", "angle")

_OWN_TAGS = ("name", "attributes", "type", "date", "verified")  # of an object, in VOC's and LabelMe's XML


def read_voc(path: Path, disk: Disk) -> Entry:
    root = parse_xml(path, disk)
    if root.tag != "annotation" and not any(map(root.find, ("object", "filename", "size"))):
        raise UserError(f"{path}:{root.line}: starts with <{root.tag}>, where Pascal VOC has <annotation>")
    if root.text_at("source", "annotation") == MODEL_LABELLED:
        disk.problems.add(Cause.MODEL_LABELLED, str(path))
    size = parse_size(root.text_at("size", "width"), root.text_at("size", "height"))
    entry = Entry(path, stated_name=root.text_at("filename"), stated_size=size)
    for element in _objects(root):
        try:
            if box := apply_flags(_box(element), _marks(element), path, disk.problems):
                entry.boxes.append(box._replace(attributes=_attributes(element)))
        except ValueError as error:
            disk.problems.add(Cause.BAD_ANNOTATION, f"{path}:{element.line}: {error}")
    return entry


def _objects(parent: Element) -> list[Element]:
    """The objects at any depth, since some tools wrap them. Their own `part`s are not objects."""
    found = []
    for child in parent.children:
        is_object = child.tag == "object" or child.find("bndbox")
        wraps_items = child.tag == "object" and child.find("item")
        if wraps_items or not is_object:
            found += _objects(child)
        elif child.children:
            found.append(child)
    return found


def _box(element: Element) -> Box:
    name, where = clean_name(element.text_at("name")), f":{element.line}"
    if not name:
        raise ValueError("an object has no <name>")
    if len(element.all("bndbox")) > 1:
        raise ValueError(f"'{name}' has several <bndbox> elements; give each its own <object>")
    if (rotated := element.find("robndbox")) and rotated.children:
        if not rotated.find("cx"):
            return Box.around(name, _outline([rotated])._replace(is_rotated_box=True), where)
        x, y, width, height, radians = _numbers(rotated, _ROTATED, name)
        return rotate_box(
            Box(name, x - width / 2, y - height / 2, x + width / 2, y + height / 2, where), radians
        )
    polygons = element.all("polygon")
    if (corners := element.find("bndbox")) and corners.children:
        x1, y1, x2, y2 = _numbers(corners, _CORNERS, name)
        try:
            shape = _outline(polygons) if polygons else None
        except ValueError as error:
            shape = Shape(fault=str(error))
        return Box(name, x1, y1, x2, y2, where, shape=shape)
    if not polygons:
        raise ValueError(f"'{name}' has no <bndbox>")
    return Box.around(name, _outline(polygons), where)


def _numbers(element: Element, tags: tuple[str, ...], name: str) -> list[float]:
    if missing := [tag for tag in tags if not element.find(tag)]:
        raise ValueError(f"the box of '{name}' has no <{missing[0]}>")
    return [parse_number(element.text_at(tag)) for tag in tags]


def _outline(polygons: list[Element]) -> Shape:
    """From <x1>, <y1> and so on, or from points that each hold an <x> and a <y>."""
    leaves = ([leaf for child in each.children for leaf in child.children or [child]] for each in polygons)
    rings = (as_points([parse_number(leaf.text) for leaf in ring if leaf.tag[0] in "xy"]) for ring in leaves)
    return Shape(tuple(rings))


def _marks(element: Element) -> dict[str, Any]:
    """CVAT writes its attributes as elements for VOC, and as `name=value` in text for LabelMe's XML."""
    inner = corners.children if (corners := element.find("bndbox")) else []
    marks = marks_of({child.tag: child.text.strip() for child in (*element.children, *inner)})
    return marks | marks_of(_listed_attributes(element), by_cvat=True)


def _attributes(element: Element) -> dict[str, str]:
    own = {child.tag: child.text for child in element.children if child.tag not in _OWN_TAGS}
    return attributes_of(own | _listed_attributes(element))


def _listed_attributes(element: Element) -> dict[str, str]:
    if not (listed := element.find("attributes")):
        return {}
    pairs = {each.text_at("name"): each.text_at("value") for each in listed.children}
    return pairs | dict(re.findall(r"(\w{1,40})=([^,]*)", listed.text))


def write_voc(image: Labelled) -> str:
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
        shape = {"bndbox": corners} | ({} if one.corners is None else _robndbox(one.corners[0]))
        fields = {"name": one.labels[0], "difficult": int(image.source.difficult[row]), **shape}
        add(root, object=fields | score_field(image.scores, row))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _robndbox(corners: Array) -> dict[str, Any]:
    """roLabelImg's rotated box, and its corners for X-AnyLabeling, which reads only a polygon."""
    sides = [math.dist(corners[0], corners[1]), math.dist(corners[1], corners[2])]
    values = [
        *flat_points(corners.mean(axis=0)),
        *flat_points(np.array(sides)),
        round(first_side_angle(corners) % math.pi, 6),
    ]
    polygon = dict(zip((f"{axis}{n}" for n in "1234" for axis in "xy"), flat_points(corners), strict=True))
    return {"type": "robndbox", "robndbox": dict(zip(_ROTATED, values, strict=True)), "polygon": polygon}
