"""Writing labels: a checked set as one COCO file, and predictions as pre-labels."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, Literal
from xml.etree import ElementTree

import numpy as np
import yaml

from ppcore.data.dataset import LabelledImage
from ppcore.data.detection import CheckedSet
from ppcore.data.detection.annotations import MODEL_LABELLED
from ppcore.data.detection.disk import absolute
from ppcore.data.detection.survey import CHECKED_COPY
from ppcore.errors import UserError
from ppcore.files import read_bytes, write_atomically
from ppcore.outputs import replacing
from ppcore.processing.image import write_image
from ppcore.structures import Array, Detections, as_json

LabelFormat = Literal["voc", "coco", "yolo", "labelme"]


def write_checked_coco(checked: CheckedSet, path: Path) -> None:
    """All splits as training sees them. File names start from the set's folder."""
    is_inside = path.is_file() and absolute(path).is_relative_to(checked.root)
    if is_inside and path.stat().st_size and CHECKED_COPY.encode() not in read_bytes(path)[:200]:
        raise UserError(f"{path}: is one of the data set's own files. Choose another name for --to-coco.")
    first_splits: dict[Path, tuple[str, LabelledImage]] = {}
    for name, split in checked.splits.items():
        for image in split.images:
            first_splits.setdefault(image.path, (name, image))
    images = [image for _, image in first_splits.values()]
    extras = [{"split": name} for name, _ in first_splits.values()]
    category_ids = next(iter(checked.splits.values())).category_ids
    categories = dict(zip(checked.class_names, category_ids, strict=True))
    with replacing(path.parent, [path.name]):
        _write_coco(path, CHECKED_COPY, checked.root, images, categories, extras)


class PreLabels:
    """A new data set of clean images and model-labelled boxes, for a person to correct."""

    def __init__(self, parent: Path, label_format: LabelFormat, class_names: Sequence[str]) -> None:
        # Never an existing folder, which may hold corrections.
        names = (f"{label_format}_labels" + f"_{number}" * (number > 1) for number in count(1))
        self.folder = next(parent / name for name in names if not (parent / name).exists())
        self.label_format, self.class_names = label_format, class_names
        self._images: list[LabelledImage] = []
        self._stems = {self.folder / "classes"}

    def add(self, name: Path, pixels: Array, found: Detections, original: Path | None = None) -> None:
        """Add an image under a relative `name`, copied from its `original` file if it has one."""
        if found.extras and self.label_format != "coco":
            raise UserError(
                f"Pre-labels in {self.label_format} would lose this model's {', '.join(found.extras)}. "
                "Use --save_labels coco."
            )
        path = self.folder / name
        while path.with_suffix("") in self._stems:  # a.jpg and a.png cannot share a.xml
            path = path.with_stem(f"{path.stem}_{path.suffix[1:]}")
        self._stems.add(path.with_suffix(""))
        path.parent.mkdir(parents=True, exist_ok=True)
        if original:
            shutil.copyfile(original, path)
        else:
            write_image(path, pixels)

        decimals = 0 if self.label_format == "voc" else 2  # many VOC readers take whole numbers only
        rounded = replace(found, boxes=found.boxes.astype(np.float64).round(decimals))
        image = LabelledImage.from_prediction(path, len(self._images), pixels.shape[:2], rounded)
        self._images.append(image)
        if self.label_format != "coco":
            suffix, render = _RENDERERS[self.label_format]
            path.with_suffix(suffix).write_text(render(image, self.class_names), encoding="utf-8")

    def close(self) -> None:
        if self.label_format == "coco":
            categories = {name: index + 1 for index, name in enumerate(self.class_names)}
            extras: list[dict[str, str]] = [{}] * len(self._images)
            _write_coco(
                self.folder / "annotations.json",
                MODEL_LABELLED,
                self.folder,
                self._images,
                categories,
                extras,
            )
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "classes.txt").write_text(
            "".join(f"{name}\n" for name in self.class_names), encoding="utf-8"
        )
        if self.label_format == "yolo":  # its rows have no room for a mark
            settings = {"labels": MODEL_LABELLED, "train": ".", "names": list(self.class_names)}
            (self.folder / "data.yaml").write_text(
                yaml.safe_dump(settings, allow_unicode=True), encoding="utf-8"
            )


def _objects(image: LabelledImage) -> Iterator[tuple[int, list[float]]]:
    return zip(image.class_ids.tolist(), image.boxes.tolist(), strict=True)


def _voc(image: LabelledImage, names: Sequence[str]) -> str:
    def add(parent: ElementTree.Element, **children: Any) -> None:
        for name, value in children.items():
            child = ElementTree.SubElement(parent, name)
            if isinstance(value, dict):
                add(child, **value)
            else:
                child.text = str(value)

    root = ElementTree.Element("annotation")
    size = {"width": image.width, "height": image.height, "depth": 3}
    add(root, filename=image.path.name, source={"annotation": MODEL_LABELLED}, size=size)
    for class_id, box in _objects(image):
        corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), map(int, box), strict=True))
        add(root, object={"name": names[class_id], "difficult": 0, "bndbox": corners})
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _yolo(image: LabelledImage, names: Sequence[str]) -> str:
    corners = image.boxes / ([image.width, image.height] * 2)
    rows = np.hstack([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]])
    pairs = zip(image.class_ids, rows, strict=True)
    return "".join(f"{class_id} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n" for class_id, (x, y, w, h) in pairs)


def _labelme(image: LabelledImage, names: Sequence[str]) -> str:
    shapes: list[dict[str, Any]] = [
        {
            "label": names[i],
            "points": [box[:2], box[2:]],
            "group_id": None,
            "shape_type": "rectangle",
            "flags": {},
        }
        for i, box in _objects(image)
    ]
    document = {
        "version": "5.0.1",
        "flags": {MODEL_LABELLED: True},
        "shapes": shapes,
        "imagePath": image.path.name,
        "imageData": None,
        "imageHeight": image.height,
        "imageWidth": image.width,
    }
    return json.dumps(document, indent=2)


_RENDERERS = {"voc": (".xml", _voc), "yolo": (".txt", _yolo), "labelme": (".json", _labelme)}


def coco_shapes(found: Detections) -> list[dict[str, Any]]:
    """What each object has besides its box, under COCO's keys. A second outline keeps its own name."""
    rows: list[dict[str, Any]] = [{} for _ in range(len(found))]
    for name, column, (key, encode) in found.with_rules(_COCO_FIELDS, "writing"):
        for row, value in zip(rows, as_json(column), strict=True):
            row[name if key in row else key] = encode(value)
    return rows


def _flat(points: list[list[float]]) -> list[float]:
    return [number for point in points for number in point]


_COCO_FIELDS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "masks": ("segmentation", lambda encoded: encoded),
    "polygons": ("segmentation", lambda rings: list(map(_flat, rings))),
    "corners": ("segmentation", lambda corners: [_flat(corners)]),
    "keypoints": ("keypoints", lambda points: _flat([[x, y, 2 if seen else 0] for x, y, seen in points])),
    "track_ids": ("track_id", int),
}


def _write_coco(
    path: Path,
    description: str,
    root: Path,
    images: Sequence[LabelledImage],
    categories: dict[str, int],
    extras: Sequence[dict[str, str]],
) -> None:
    """Written a record at a time, so that memory does not grow with the set."""
    ids = [image.image_id for image in images]
    ids = ids if len(set(ids)) == len(ids) else list(range(len(ids)))
    category_ids, numbers = list(categories.values()), count(1)

    def image_records() -> Iterator[dict[str, Any]]:
        for image_id, image, extra in zip(ids, images, extras, strict=True):
            name = image.path.relative_to(root) if image.path.is_relative_to(root) else image.path
            yield {
                "id": image_id,
                "file_name": name.as_posix(),
                "width": image.width,
                "height": image.height,
                **extra,
            }

    def box_records() -> Iterator[dict[str, Any]]:
        for image_id, image in zip(ids, images, strict=True):
            shapes = coco_shapes(image.objects) if image.shapes else [{}] * len(image.boxes)
            for index, (class_id, (x1, y1, x2, y2)) in enumerate(_objects(image)):
                yield {
                    "id": next(numbers),
                    "image_id": image_id,
                    "category_id": category_ids[class_id],
                    "bbox": [round(value, 6) for value in (x1, y1, x2 - x1, y2 - y1)],
                    "area": round(float(image.areas[index]), 6),
                    "iscrowd": int(image.crowd[index]),
                    **({"difficult": 1} if image.difficult[index] else {}),
                    **shapes[index],
                }

    with write_atomically(path) as file:
        file.write(b'{"info": ' + json.dumps({"description": description}).encode())
        _write_list(file, "categories", ({"id": number, "name": name} for name, number in categories.items()))
        _write_list(file, "images", image_records())
        _write_list(file, "annotations", box_records())
        file.write(b"}\n")


def _write_list(file: BinaryIO, key: str, records: Iterable[dict[str, Any]]) -> None:
    file.write(f',\n"{key}": ['.encode())
    for place, record in enumerate(records):
        file.write((b",\n" if place else b"\n") + json.dumps(record).encode())
    file.write(b"]")
