"""A checked set written out as a new one, in any format that holds its labels."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import yaml

from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.formats.coco_writer import write_coco
from ppcore.data.detection.formats.yolo import write_description
from ppcore.data.detection.model_labels import record_of, write_record
from ppcore.data.detection.pre_labels import RENDERERS, LabelFormat, PreLabels
from ppcore.data.detection.shapes import shape_counts, shapes_of, with_shape
from ppcore.data.files.naming import MARK_FILE, MODEL_LABELLED
from ppcore.errors import UserError
from ppcore.ops.contours import trace_outline
from ppcore.structures import Polygons
from ppcore.structures.masks import Patch

_FIELDS = {"mask": "polygons", "rotated": "corners", "keypoints": "keypoints"}
_FLAGS = {"coco": ("crowd", "difficult"), "voc": ("difficult",)}


def write_copy(splits: Mapping[str, LabelledImages], folder: Path, label_format: LabelFormat) -> None:
    """The photos go to `images/SPLIT/`. A set without splits of its own has the one name ""."""
    first = next(iter(splits.values()))
    fields = [_FIELDS[kind] for kind in shape_counts(*splits.values())]
    fields += [
        flag
        for flag in _FLAGS["coco"]
        if any(getattr(i, flag).any() for s in splits.values() for i in s.images)
    ]
    _require_room(fields, label_format)
    points = first.keypoints.names if first.keypoints else ()
    writer = PreLabels(folder.parent, label_format, first.class_names, points, name=folder.name)
    drafts: list[LabelledImage] = []
    for name, split in splits.items():
        home = os.path.commonpath([image.path.parent for image in split.images])
        images = split.images if label_format == "coco" else _with_fields(split, fields).images
        copies = [writer.put(Path("images", name, image.path.relative_to(home)), image) for image in images]
        drafts += (own := [image for image in copies if image.is_model_labelled])
        if label_format == "coco":
            file = folder / (f"annotations/{name}.json" if name else "annotations.json")
            categories = {each: number for number, each in enumerate(first.class_names, 1)}
            description = MODEL_LABELLED if own else "Edited in ppcore"
            write_coco(file, description, folder, copies, categories, [{}] * len(copies), first.keypoints)
    if label_format != "coco":
        (folder / "classes.txt").write_text("".join(f"{name}\n" for name in first.class_names), "utf-8")
    if label_format == "yolo":
        _describe(folder / "data.yaml", splits, is_marked=bool(drafts))
    if drafts and label_format == "dota":
        (folder / MARK_FILE).write_text("A model drew some of these boxes.\n", "utf-8")
    if drafts:
        write_record(folder, [record_of(image, first.class_names) for image in drafts])


def _require_room(fields: list[str], label_format: LabelFormat) -> None:
    def lost_in(name: str) -> list[str]:
        held = (*RENDERERS[name].holds, *_FLAGS.get(name, ()))
        is_too_much = name == "yolo" and "keypoints" in fields and len({*fields} & {*held}) > 1
        return [field for field in fields if field not in held or (is_too_much and field != "keypoints")]

    if label_format != "coco" and (lost := lost_in(label_format)):
        fitting = ["coco", *(name for name in RENDERERS if not lost_in(name))]
        what = " and ".join(f"{field} flags" if field in _FLAGS["coco"] else field for field in lost)
        raise UserError(f"{label_format} would lose the set's {what}. Write it as {' or '.join(fitting)}.")


def _with_fields(split: LabelledImages, fields: list[str]) -> LabelledImages:
    """With the shapes as fields of `Detections`. Unlike in training, an object may have only its box."""
    area = with_shape(split, "rotated", "") if "corners" in fields else split
    posed = with_shape(split, "keypoints", "") if "keypoints" in fields else split
    images = []
    for image, with_points in zip(area.images, posed.images, strict=True):
        shapes = {**(image.shapes or {}), **(with_points.shapes or {})}
        if "polygons" in fields:
            outlines = (
                trace_outline(s.mask) if isinstance(s.mask, Patch) else s.rings for s in shapes_of(image)
            )
            shapes["polygons"] = Polygons.of(outlines)
        images.append(replace(image, shapes=shapes))
    return replace(split, images=images)


def _describe(file: Path, splits: Mapping[str, LabelledImages], *, is_marked: bool) -> None:
    first = next(iter(splits.values()))
    write_description(file, first.class_names, first.keypoints)
    settings = yaml.safe_load(file.read_bytes()) | {name: f"images/{name}" for name in splits if name}
    if not is_marked:
        del settings["labels"]
    file.write_text(yaml.safe_dump(settings, allow_unicode=True), "utf-8")
