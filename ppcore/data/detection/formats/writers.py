"""Writing labels: a checked set as one COCO file, and predictions as pre-labels."""

import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO, Literal
from urllib.parse import quote_from_bytes

import numpy as np
import yaml

from ppcore.data.dataset import KeypointLayout, LabelledImage
from ppcore.data.detection import CheckedSet
from ppcore.data.detection.formats.renderers import RENDERERS, Labelled, score_field
from ppcore.data.detection.geometry import flat, ring_area
from ppcore.data.detection.keypoints import keypoint_layout
from ppcore.data.detection.read.annotations import MODEL_LABELLED
from ppcore.data.detection.read.survey import CHECKED_COPY
from ppcore.data.detection.shapes import shapes_of
from ppcore.data.files.disk import absolute
from ppcore.errors import UserError
from ppcore.files import read_bytes, write_atomically
from ppcore.media.image import write_image
from ppcore.outputs import replacing, unused_folder
from ppcore.structures import Array, Detections, Masks, as_json
from ppcore.structures.masks import Patch

log = logging.getLogger(__name__)

_NOT_TEXT = re.compile("[\x00-\x1f\udc80-\udcff]")  # what XML forbids, and a name's bytes that are not UTF-8

LabelFormat = Literal["voc", "coco", "yolo", "labelme", "dota"]


def write_checked_coco(checked: CheckedSet, path: Path) -> None:
    """All splits, with every shape that they have. File names start from the set's folder."""
    is_inside = path.is_file() and absolute(path).is_relative_to(checked.root)
    if is_inside and path.stat().st_size and CHECKED_COPY.encode() not in read_bytes(path)[:200]:
        raise UserError(f"{path}: is one of the data set's own files. Choose another name for --to-coco.")
    first_splits: dict[Path, tuple[str, LabelledImage]] = {}
    for name, split in checked.splits.items():
        for image in split.images:
            first_splits.setdefault(image.path, (name, image))
    images = [image for _, image in first_splits.values()]
    extras = [{"split": name} for name, _ in first_splits.values()]
    first = next(iter(checked.splits.values()))
    categories = dict(zip(checked.class_names, first.category_ids, strict=True))
    with replacing(path.parent, [path.name]):
        _write_coco(path, CHECKED_COPY, checked.root, images, categories, extras, first.keypoints)


class PreLabels:
    """A new data set of clean images and model-labelled objects, for a person to correct."""

    def __init__(
        self,
        parent: Path,
        label_format: LabelFormat,
        class_names: Sequence[str],
        keypoint_names: Sequence[str] = (),
        *,
        name: str = "",
    ) -> None:
        """The set is `parent / name`, or else a new folder that is named after the format."""
        self.folder = parent / name if name else unused_folder(parent, f"{label_format}_labels")
        self.label_format, self.class_names = label_format, class_names
        self._layout = keypoint_layout(keypoint_names) if keypoint_names else None
        self._images: list[LabelledImage] = []
        self._scores: dict[int | str, Array] = {}  # by image id
        self._stems = {self.folder / "classes"}

    def add(self, name: Path, pixels: Array, found: Detections, original: Path | None = None) -> None:
        """Add an image under a relative `name`, copied from its `original` file if it has one."""
        self._require_room(list(found.extras))
        if found.keypoints is not None and not self._layout:
            self._layout = keypoint_layout(found.keypoints.shape[1])
        path = self._place(name)
        if original:
            shutil.copyfile(original, path)
        else:
            write_image(path, pixels)

        image = LabelledImage.from_prediction(path, len(self._images), pixels.shape[:2], self.rounded(found))
        self._write(replace(image, areas=_areas(image), is_model_labelled=True))

    def put(self, name: Path, image: LabelledImage, scores: Array | None = None) -> LabelledImage:
        """Add a copy of an image with its labels as they are, and return that. A person's are not marked."""
        copy = replace(image, path=self._place(name), image_id=len(self._images))
        shutil.copyfile(image.path, copy.path)
        self._write(copy, scores)
        return copy

    def rounded(self, found: Detections) -> Detections:
        """A model's boxes as they will be written."""
        decimals = 0 if self.label_format == "voc" else 2  # many VOC readers take whole numbers only
        return replace(found, boxes=found.boxes.astype(np.float64).round(decimals))

    def _place(self, name: Path) -> Path:
        storable = _NOT_TEXT.sub(lambda found: quote_from_bytes(os.fsencode(found[0])), str(name))
        if storable != str(name):
            log.warning("A label file cannot hold the name %r, so its copy is %s.", str(name), storable)
        path = self.folder / storable
        while path.with_suffix("") in self._stems:  # a.jpg and a.png cannot share a.xml
            path = path.with_stem(f"{path.stem}_{path.suffix[1:]}")
        self._stems.add(path.with_suffix(""))
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _write(self, image: LabelledImage, scores: Array | None = None) -> None:
        if self.label_format == "coco":
            self._images.append(image)
            self._scores |= {} if scores is None else {image.image_id: scores}
            return
        suffix, render, _ = RENDERERS[self.label_format]
        objects = replace(image.objects, class_names=tuple(self.class_names))
        text = render(Labelled(image, objects, self._layout.names if self._layout else (), scores))
        image.path.with_suffix(suffix).write_text(text, encoding="utf-8")

    def _require_room(self, fields: list[str]) -> None:
        fitting = [name for name, each in RENDERERS.items() if len(fields) < 2 and {*fields} <= {*each.holds}]
        if self.label_format not in ("coco", *fitting):
            raise UserError(
                f"Pre-labels in {self.label_format} would lose this model's {', '.join(fields)}. "
                f"Use --save_labels {' or '.join(['coco', *fitting])}."
            )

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
                self._layout,
                self._scores,
            )
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "classes.txt").write_text(
            "".join(f"{name}\n" for name in self.class_names), encoding="utf-8"
        )
        if self.label_format == "yolo":  # its rows have no room for a mark
            settings: dict[str, Any] = {
                "labels": MODEL_LABELLED,
                "train": ".",
                "names": list(self.class_names),
            }
            if layout := self._layout:
                settings["kpt_shape"] = [len(layout.names), 3]
                settings["kpt_names"] = {
                    number: list(layout.names) for number in range(len(self.class_names))
                }
                settings |= {"flip_idx": list(layout.flip_order)} if layout.flip_order else {}
            (self.folder / "data.yaml").write_text(
                yaml.safe_dump(settings, allow_unicode=True), encoding="utf-8"
            )


def _objects(image: LabelledImage) -> Iterator[tuple[int, list[float]]]:
    return zip(image.class_ids.tolist(), image.boxes.tolist(), strict=True)


def _areas(image: LabelledImage) -> Array:
    """COCO's `area` is the shape's own."""
    objects = image.objects
    if objects.compact_masks:
        return np.array([np.count_nonzero(patch.pixels()) for patch in objects.compact_masks], np.float64)
    return image.areas if objects.corners is None else np.array(list(map(ring_area, objects.corners)))


def _labelled_shapes(image: LabelledImage) -> list[dict[str, Any]]:
    """What each object's own file gave it, under COCO's keys."""
    rows: list[dict[str, Any]] = []
    for shape in shapes_of(image):
        row: dict[str, Any] = {}
        rows.append(row)
        if isinstance(shape.mask, Patch):
            row["segmentation"] = Masks((shape.mask,), (image.height, image.width)).tolist()[0]
        elif shape.rings:
            row["segmentation"] = list(map(flat, shape.rings))
        if shape.keypoints is not None:
            row["keypoints"] = [n for point in shape.keypoints for n in (*flat(point[:2]), int(point[2]))]
    return rows


def _category(name: str, number: int, layout: KeypointLayout | None) -> dict[str, Any]:
    record: dict[str, Any] = {"id": number, "name": name}
    if layout:
        record |= {"keypoints": layout.names, "skeleton": [(a + 1, b + 1) for a, b in layout.skeleton]}
        optional = {"flip_idx": layout.flip_order, "sigmas": layout.sigmas}
        record |= {key: value for key, value in optional.items() if value}
    return record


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
    layout: KeypointLayout | None,
    scores: Mapping[int | str, Array] | None = None,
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
            shapes = coco_shapes(image.objects) if image.shapes else _labelled_shapes(image)
            if layout:  # COCO's tools expect both keys of every object
                for row in shapes:
                    points = row.setdefault("keypoints", [0, 0, 0] * len(layout.names))
                    row["num_keypoints"] = sum(map(bool, points[2::3]))
            own_scores = (scores or {}).get(image.image_id)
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
                    **score_field(own_scores, index),
                }

    with write_atomically(path) as file:
        file.write(b'{"info": ' + json.dumps({"description": description}).encode())
        _write_list(file, "categories", (_category(*each, layout) for each in categories.items()))
        _write_list(file, "images", image_records())
        _write_list(file, "annotations", box_records())
        file.write(b"}\n")


def _write_list(file: BinaryIO, key: str, records: Iterable[dict[str, Any]]) -> None:
    file.write(f',\n"{key}": ['.encode())
    for place, record in enumerate(records):
        file.write((b",\n" if place else b"\n") + json.dumps(record).encode())
    file.write(b"]")
