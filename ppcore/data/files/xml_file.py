"""XML with faults that name their line."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl, Locator

from defusedxml import DefusedXmlException, sax

from ppcore.data.files.disk import Disk
from ppcore.errors import UserError

MAX_XML_DEPTH = 100


@dataclass(slots=True)
class Element:
    """An XML element that knows its line. Tags are in lower case, without a namespace."""

    tag: str
    line: int
    text: str = ""
    children: list["Element"] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)

    def find(self, *tags: str) -> "Element | None":
        matches = [child for child in self.children if child.tag == tags[0]]
        if not matches:
            return None
        return matches[0].find(*tags[1:]) if tags[1:] else matches[0]

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def text_at(self, *tags: str) -> str:
        return found.text.strip() if (found := self.find(*tags)) else ""


class _TreeBuilder(ContentHandler):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.open = [Element("", 0)]

    def setDocumentLocator(self, locator: Locator) -> None:
        self.locator = locator

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        element = Element(name.rpartition(":")[2].lower(), self.locator.getLineNumber() or 0)
        element.attributes.update(attrs.items())
        if len(self.open) > MAX_XML_DEPTH:
            raise UserError(f"{self.path}:{element.line}: is nested over {MAX_XML_DEPTH} deep, the limit")
        self.open[-1].children.append(element)
        self.open.append(element)

    def endElement(self, name: str) -> None:
        self.open.pop()

    def characters(self, content: str) -> None:
        if not self.open[-1].children:
            self.open[-1].text += content


def parse_xml(path: Path, disk: Disk) -> Element:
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
