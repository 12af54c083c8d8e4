"""A set that `ppcore label` wrote, as its files stand now, with the fields that no model learns."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import yaml
from defusedxml import ElementTree

from ppcore.data.files.naming import MODEL_LABELLED
from ppcore.errors import UserError
from ppcore.files import read_text
from ppcore.media.folders import images_in, is_image
from ppcore.media.image import read_image

COCO_FILE = "annotations.json"
SUFFIXES = {"labelme": ".json", "voc": ".xml", "yolo": ".txt"}

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# What ppcore writes of an image with plain boxes, and what a tool fills in by itself as it saves one.
_PLAIN_KEYS = {
    *("version", "imagePath", "imageData", "imageHeight", "imageWidth", "label", "points", "score"),
    *("folder", "filename", "path", "database", "annotation", "width", "height", "depth", "name", *_CORNERS),
    *("id", "file_name", "license", "date_captured", "image_id", "category_id", "bbox", "area"),
    MODEL_LABELLED,
}
_OF_SHAPES = ("points", "bbox")
_DEFAULTS = (None, "", 0, "0", "Unspecified", "rectangle")


def label_path(folder: Path, image: Path, suffix: str, label_format: str) -> Path:
    """Beside the image. But for one in `images`, Ultralytics looks only in `labels`."""
    head, found, tail = f"/{image.relative_to(folder).as_posix()}".rpartition("/images/")
    twin = folder / head[1:] / "labels" / tail if found and label_format == "yolo" else image
    return twin.with_suffix(suffix)


class WrittenSet:
    """The check's readers keep what training needs. This one is for finding and keeping a person's edits."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @cached_property
    def format(self) -> Literal["coco", "yolo", "voc", "labelme"]:
        if (self.folder / COCO_FILE).is_file():
            return "coco"
        if (self.folder / "data.yaml").is_file():
            return "yolo"
        counts = Counter(path.suffix for path in self.folder.rglob("*"))
        return "voc" if counts[".xml"] > counts[".json"] else "labelme"

    @cached_property
    def images(self) -> list[Path]:
        return (
            images_in(self.folder / "images") if any(map(is_image, self.folder.glob("images/**/*"))) else []
        )

    def file_of(self, image: Path) -> Path:
        """One beside the image comes first, as LabelImg saves there."""
        if self.format == "coco":
            return self.folder / COCO_FILE
        beside = image.with_suffix(SUFFIXES[self.format])
        return beside if beside.is_file() else label_path(self.folder, image, beside.suffix, self.format)

    @cached_property
    def coco(self) -> dict[str, Any]:
        return json.loads(read_text(self.folder / COCO_FILE))

    @cached_property
    def class_names(self) -> dict[int, str]:
        """By their numbers in COCO or YOLO. LabelImg adds a new class to the list beside the images."""
        if self.format == "coco":
            return {each["id"]: each["name"] for each in self.coco["categories"]}
        lists = [read_text(path).splitlines() for path in self.folder.rglob("classes.txt")]
        longest = max([[], *lists], key=len)
        names = yaml.safe_load(read_text(self.folder / "data.yaml"))["names"]
        stated = names if isinstance(names, dict) else dict(enumerate(names))
        return dict(enumerate(longest)) | stated

    @cached_property
    def _coco_images(self) -> dict[Path, dict[str, Any]]:
        objects = defaultdict(list)
        for each in self.coco["annotations"]:
            objects[each["image_id"]].append(each)
        return {
            self.folder / each["file_name"]: {"image": each, "objects": objects[each["id"]]}
            for each in self.coco["images"]
        }

    def labels_of(self, image: Path) -> Any:
        """All that the set says of an image, as plain data. None if that is nothing."""
        with self._reading(image):
            if self.format == "coco":
                return self._coco_images.get(image)
            if not self.file_of(image).is_file():
                return None
            text = read_text(self.file_of(image))
            if self.format == "yolo":
                return [line.split() for line in text.splitlines() if line.strip()]
            return json.loads(text) if self.format == "labelme" else _as_data(ElementTree.fromstring(text))

    def has_more_than_boxes(self, image: Path) -> bool:
        """Such as an outline, a point, a flag or a note."""
        labels = self.labels_of(image)
        if self.format == "yolo":
            return any(len(row) != 5 for row in labels or ())
        return any(
            value is not None if key == "group_id" else key not in _PLAIN_KEYS and value not in _DEFAULTS
            for key, value in _leaves(labels)
        )

    def fingerprint(self, image: Path) -> str:
        """Of all that a person can say of an image. It stays the same when a tool only saves the file."""
        labels, said = self.labels_of(image), defaultdict(list)
        if self.format == "yolo":
            with self._reading(image):
                labels = {"points": [list(map(float, row[1:])) for row in labels or ()]}
        for key, value in _leaves(labels):
            if key in _OF_SHAPES or (key not in _PLAIN_KEYS and value not in _DEFAULTS):
                said[key].append(round(float(value), 4) if isinstance(value, int | float) else value)
        return hashlib.sha256(ascii([self.names_in(image), sorted(said.items())]).encode()).hexdigest()[:16]

    def names_in(self, image: Path) -> list[str]:
        """The class of each object."""
        if not (labels := self.labels_of(image)):
            return []
        with self._reading(image):
            if self.format == "coco":
                return [self.class_names[each["category_id"]] for each in labels["objects"]]
            if self.format == "yolo":
                return [self.class_names[int(row[0])] for row in labels]
            if self.format == "voc":
                return [each["name"][0] for each in labels.get("object", ())]
            return [each["label"] for each in labels["shapes"] if each.get("shape_type") != "point"]

    def boxes_in(self, image: Path) -> list[list[float]]:
        """The corners of each object, in an image that has no more than boxes."""
        if not (labels := self.labels_of(image)):
            return []
        with self._reading(image):
            if self.format == "coco":
                return [[x, y, x + w, y + h] for x, y, w, h in (each["bbox"] for each in labels["objects"])]
            if self.format == "voc":
                boxes = (each["bndbox"][0] for each in labels.get("object", ()))
                return [[float(box[key][0]) for key in _CORNERS] for box in boxes]
            if self.format == "labelme":
                sides = (list(zip(*each["points"], strict=True)) for each in labels["shapes"])
                return [[min(xs), min(ys), max(xs), max(ys)] for xs, ys in sides]
            height, width = read_image(image, stretch="auto").shape[:2]
            return [
                [(x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height]
                for _, x, y, w, h in (map(float, row) for row in labels)
            ]

    @contextmanager
    def _reading(self, image: Path) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, SyntaxError, yaml.YAMLError):
            raise UserError(
                f"{self.file_of(image)}: is damaged, and may hold corrections. `ppcore check` says where."
            ) from None


def _as_data(element: Any) -> Any:
    """An XML element's text, or else its attributes, and a list of its children for each tag."""
    data = dict(element.attrib)
    for child in element:
        data.setdefault(child.tag, []).append(_as_data(child))
    return data or (element.text or "").strip()


def _leaves(data: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(data, dict | list):
        for name, value in data.items() if isinstance(data, dict) else ((key, each) for each in data):
            yield from _leaves(value, name)
    else:
        yield key, data
