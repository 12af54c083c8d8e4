"""Pascal VOC: one XML file an image."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl, Locator

from defusedxml import DefusedXmlException, sax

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
from ppcore.data.detection.problems import Cause
from ppcore.errors import UserError

MAX_XML_DEPTH = 100
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclass(slots=True)
class _Element:
    """An XML element that knows its line. Tags are in lower case, without a namespace."""

    tag: str
    line: int
    text: str = ""
    children: list["_Element"] = field(default_factory=list)

    def find(self, *tags: str) -> "_Element | None":
        matches = [child for child in self.children if child.tag == tags[0]]
        if not matches:
            return None
        return matches[0].find(*tags[1:]) if tags[1:] else matches[0]

    def text_at(self, *tags: str) -> str:
        return found.text.strip() if (found := self.find(*tags)) else ""


class _TreeBuilder(ContentHandler):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.open = [_Element("", 0)]

    def setDocumentLocator(self, locator: Locator) -> None:
        self.locator = locator

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        element = _Element(name.rpartition(":")[2].lower(), self.locator.getLineNumber() or 0)
        if len(self.open) > MAX_XML_DEPTH:
            raise UserError(f"{self.path}:{element.line}: is nested over {MAX_XML_DEPTH} deep, the limit")
        self.open[-1].children.append(element)
        self.open.append(element)

    def endElement(self, name: str) -> None:
        self.open.pop()

    def characters(self, content: str) -> None:
        if not self.open[-1].children:
            self.open[-1].text += content


def read_voc(path: Path, disk: Disk) -> Entry:
    root = _parse(path, disk)
    if root.tag != "annotation" and not any(map(root.find, ("object", "filename", "size"))):
        raise UserError(f"{path}:{root.line}: starts with <{root.tag}>, where Pascal VOC has <annotation>")
    if root.text_at("source", "annotation") == MODEL_LABELLED:
        disk.problems.add(Cause.MODEL_LABELLED, str(path))
    size = parse_size(root.text_at("size", "width"), root.text_at("size", "height"))
    entry = Entry(path, stated_name=root.text_at("filename"), stated_size=size)
    for element in _objects(root):
        try:
            entry.boxes.append(_box(element, path, disk))
        except ValueError as error:
            disk.problems.add(Cause.BAD_ANNOTATION, f"{path}:{element.line}: {error}")
    return entry


def _parse(path: Path, disk: Disk) -> _Element:
    declared = re.match(rb"\s*<\?xml[^>]*encoding=[\"']([\w.-]+)", disk.read(path)[:200])
    text = disk.text(path, declared[1].decode() if declared else None)
    text = re.sub(r"\A(\s*)<\?xml[^>]*\?>", r"\1", text)  # it may name an encoding that is now gone
    if "<![CDATA[" not in text:
        text = re.sub(r"&(?!#?\w+;)", "&amp;", text)  # as scripts leave it in a path such as R&D
    builder = _TreeBuilder(path)
    try:
        sax.parseString(text.encode(), builder)
    except DefusedXmlException:
        raise UserError(
            f"{path}: declares XML entities, of which none are allowed; write the text out"
        ) from None
    except SAXParseException as error:
        raise UserError(f"{path}:{error.getLineNumber()}: is not valid XML ({error.getMessage()})") from None
    return builder.open[0].children[0]


def _objects(parent: _Element) -> list[_Element]:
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


def _box(element: _Element, path: Path, disk: Disk) -> Box:
    name = clean_name(element.text_at("name"))
    if not name:
        raise ValueError("an object has no <name>")
    if sum(child.tag == "bndbox" for child in element.children) > 1:
        raise ValueError(f"'{name}' has several <bndbox> elements; give each its own <object>")
    if (corners := element.find("bndbox")) and corners.children:
        if missing := [tag for tag in _CORNERS if not corners.find(tag)]:
            raise ValueError(f"the box of '{name}' has no <{missing[0]}>")
        x1, y1, x2, y2 = (parse_number(corners.text_at(tag)) for tag in _CORNERS)
    elif polygon := element.find("polygon"):
        values = [leaf for child in polygon.children for leaf in child.children or [child]]
        x1, y1, x2, y2 = bounds([parse_number(leaf.text) for leaf in values if leaf.tag[0] in "xy"])
    else:
        raise ValueError(f"'{name}' has no <bndbox>")
    difficult = parse_flag(written := element.text_at("difficult"))
    if difficult is None:
        disk.problems.add(Cause.ODD_FLAG, f"{path}:{element.line}: difficult is '{written}'")
    return Box(name, x1, y1, x2, y2, f":{element.line}", bool(difficult))
