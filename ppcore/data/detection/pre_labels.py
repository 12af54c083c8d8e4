"""A model's predictions as a new data set, in any format that can be written."""

import logging
import os
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import quote_from_bytes

import numpy as np

from ppcore.data.dataset import LabelledImage
from ppcore.data.detection.formats.coco_writer import (
    write_coco,
)
from ppcore.data.detection.formats.dota import write_dota
from ppcore.data.detection.formats.labelme import write_labelme
from ppcore.data.detection.formats.voc import write_voc
from ppcore.data.detection.formats.writing import Labelled
from ppcore.data.detection.formats.yolo import write_description, write_yolo
from ppcore.data.detection.geometry import ring_area
from ppcore.data.detection.keypoints import keypoint_layout
from ppcore.data.detection.written_set import label_path
from ppcore.data.files.naming import MARK_FILE, MODEL_LABELLED
from ppcore.errors import UserError
from ppcore.media.image import write_image
from ppcore.outputs import unused_folder
from ppcore.structures import Array, Detections

log = logging.getLogger(__name__)

_NOT_TEXT = re.compile("[\x00-\x1f\udc80-\udcff]")  # what XML forbids, and a name's bytes that are not UTF-8

LabelFormat = Literal["voc", "coco", "yolo", "labelme", "dota"]


class Renderer(NamedTuple):
    suffix: str
    render: Callable[[Labelled], str]
    holds: tuple[str, ...]  # the fields of `Detections` of which it can hold one


_ANY_SHAPE = ("masks", "polygons", "corners", "keypoints")
RENDERERS = {
    "voc": Renderer(".xml", write_voc, ("corners",)),
    "yolo": Renderer(".txt", write_yolo, _ANY_SHAPE),
    "labelme": Renderer(".json", write_labelme, _ANY_SHAPE),
    "dota": Renderer(".txt", write_dota, ("corners",)),
}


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
        self._parent, self._name = parent, name
        self.label_format, self.class_names = label_format, class_names
        self.layout = keypoint_layout(keypoint_names) if keypoint_names else None
        self.splits: Sequence[str] = ()  # the folders in `images` that are splits, if any are
        self._images: list[LabelledImage] = []
        self._scores: dict[int | str, Array] = {}  # by image id
        self._stems: set[Path] = set()

    @cached_property
    def folder(self) -> Path:
        """`parent / name`, or else a new one that is named after the format, made when it is first needed."""
        if self._name:
            return self._parent / self._name
        return unused_folder(self._parent, f"{self.label_format}_labels")

    def add(self, name: Path, pixels: Array, found: Detections, original: Path | None = None) -> None:
        """Add an image under a relative `name`, copied from its `original` file if it has one."""
        self._require_room(list(found.extras))
        if found.keypoints is not None and not self.layout:
            self.layout = keypoint_layout(found.keypoints.shape[1])
        path = self.place(name)
        if original:
            shutil.copyfile(original, path)
        else:
            write_image(path, pixels)

        image = LabelledImage.from_prediction(
            path, len(self._images), pixels.shape[:2], as_written(found, self.label_format)
        )
        self._write(replace(image, areas=_areas(image), is_model_labelled=True))

    def put(self, name: Path, image: LabelledImage, scores: Array | None = None) -> LabelledImage:
        """Add a copy of an image with its labels as they are, and return that. A person's are not marked."""
        copy = replace(image, path=self.place(name), image_id=len(self._images))
        shutil.copyfile(image.path, copy.path)
        self._write(copy, scores)
        return copy

    def place(self, name: Path) -> Path:
        """Reserve a path for an image and its label file, which a.jpg and a.png cannot share."""
        storable = _NOT_TEXT.sub(lambda found: quote_from_bytes(os.fsencode(found[0])), str(name))
        if storable != str(name):
            log.warning("A label file cannot hold the name %r, so its copy is %s.", str(name), storable)
        path = self.folder / storable
        self._stems.add(self.folder / "classes")
        while (stem := label_path(self.folder, path, "", self.label_format)) in self._stems:
            path = path.with_stem(f"{path.stem}_{path.suffix[1:]}")
        self._stems.add(stem)
        for folder in (path.parent, stem.parent):
            folder.mkdir(parents=True, exist_ok=True)
        return path

    def _write(self, image: LabelledImage, scores: Array | None = None) -> None:
        if self.label_format == "coco":
            self._images.append(image)
            self._scores |= {} if scores is None else {image.image_id: scores}
            return
        suffix, render, _ = RENDERERS[self.label_format]
        objects = replace(image.objects, class_names=tuple(self.class_names))
        text = render(Labelled(image, objects, self.layout.names if self.layout else (), scores))
        label_path(self.folder, image.path, suffix, self.label_format).write_text(text, encoding="utf-8")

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
            write_coco(
                self.folder / "annotations.json",
                MODEL_LABELLED,
                self.folder,
                self._images,
                categories,
                extras,
                self.layout,
                self._scores,
            )
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "classes.txt").write_text(
            "".join(f"{name}\n" for name in self.class_names), encoding="utf-8"
        )
        if self.label_format == "yolo":  # its rows have no room for a mark
            write_description(self.folder / "data.yaml", self.class_names, self.layout, self.splits)
        if self.label_format == "dota":
            note = "A model drew these boxes. Correct them, then remove this file.\n"
            (self.folder / MARK_FILE).write_text(note, encoding="utf-8")


def as_written(found: Detections, label_format: LabelFormat) -> Detections:
    """A model's boxes, rounded as that format's will be."""
    decimals = 0 if label_format == "voc" else 2  # many VOC readers take whole numbers only
    return replace(found, boxes=found.boxes.astype(np.float64).round(decimals))


def _areas(image: LabelledImage) -> Array:
    """COCO's `area` is the shape's own."""
    objects = image.objects
    if objects.compact_masks:
        return np.array([patch.area for patch in objects.compact_masks], np.float64)
    return image.areas if objects.corners is None else np.array(list(map(ring_area, objects.corners)))
