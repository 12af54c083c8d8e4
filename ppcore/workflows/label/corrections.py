"""Carrying what a person has done to a labelled set into the set that follows it."""

import json
import shutil
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppcore.data.dataset import LabelledImage
from ppcore.data.detection.model_labels import RECORD, copy_record, untouched_images
from ppcore.data.detection.pre_labels import PreLabels
from ppcore.data.detection.written_set import COCO_FILE, WrittenSet, label_path
from ppcore.data.edits.store import edited_photos
from ppcore.errors import UserError
from ppcore.files import absolute, read_text
from ppcore.media.image import read_image
from ppcore.structures import Detections
from ppcore.workflows.label.deleted import DELETED, missing_images
from ppcore.workflows.label.photos import Photo, short_hash

_COPIES = ".examples"  # a hash of the labels of each example that was copied in, which an edit changes


class Correction(NamedTuple):
    """An image of an earlier set whose labels are a person's."""

    photo: Photo
    source: WrittenSet
    is_copy: bool  # of an example, and not edited since: that example may have been, and then wins


def written_set(folder: Path) -> WrittenSet | None:
    return WrittenSet(absolute(folder)) if (absolute(folder) / RECORD).is_file() else None


def corrections_in(source: WrittenSet) -> list[Correction]:
    """An image that was edited in the page is one too. Its edit needs the same name, photo and label file."""
    folder, edited = source.folder, edited_photos(source.folder)
    untouched = untouched_images(source) - edited
    copies = set(read_text(folder / _COPIES).split()) if (folder / _COPIES).is_file() else ()
    return [
        Correction(
            Photo.of(path.relative_to(folder), path),
            source,
            is_copy=path not in edited and _hash_labels(source, path) in copies,
        )
        for path in source.images
        if path not in untouched
    ]


def put_correction(correction: Correction, writer: PreLabels) -> Path:
    """Copy the image, and its own label file as it is. Only plain boxes go into another format."""
    (name, path, _), source, _ = correction
    numbers = {name: number for number, name in enumerate(writer.class_names)}
    class_ids = [numbers[name] for name in source.names_in(path)]
    if source.format != writer.label_format:
        if source.has_more_than_boxes(path):
            raise UserError(
                f"{source.file_of(path)}: has more than boxes, which {writer.label_format} could lose. "
                "Leave --format out, or name this set as --examples and choose another --output_dir."
            )
        boxes = np.reshape(source.boxes_in(path), (-1, 4))
        found = Detections(boxes, np.ones(len(boxes)), np.array(class_ids, np.int64))
        return writer.put(
            name, LabelledImage.from_prediction(path, 0, read_image(path).shape[:2], found)
        ).path
    shutil.copyfile(path, copy := writer.place(name))
    if source.format != "coco" and (own := source.file_of(path)).is_file():
        shutil.copyfile(own, labels := label_path(writer.folder, copy, own.suffix, source.format))
        if source.format == "yolo":
            rows = zip(class_ids, source.labels_of(path), strict=True)
            labels.write_text("".join(f"{n} {' '.join(row[1:])}\n" for n, row in rows))
    return copy


def add_coco_records(folder: Path, copies: Sequence[tuple[Correction, Path]]) -> None:
    """Give the new COCO file the records of these images, of which only the numbers change."""
    if not (copies := [(each, copy) for each, copy in copies if each.source.format == "coco"]):
        return
    whole = WrittenSet(folder).coco
    categories = {each["name"]: each for each in whole["categories"]}
    for source in dict.fromkeys(each.source for each, _ in copies):
        whole = source.coco | whole | {"info": source.coco.get("info", {}) | whole["info"]}
        for old in source.coco["categories"]:
            if new := categories.get(old["name"]):
                new |= old | {"id": new["id"]}
    numbers = count(len(whole["annotations"]) + 1)
    for image_id, ((photo, source, _), copy) in enumerate(copies, len(whole["images"])):
        if labels := source.labels_of(photo.path):
            name = copy.relative_to(folder).as_posix()
            whole["images"].append(labels["image"] | {"id": image_id, "file_name": name})
            whole["annotations"] += [
                each | {"id": next(numbers), "image_id": image_id, "category_id": categories[label]["id"]}
                for each, label in zip(labels["objects"], source.names_in(photo.path), strict=True)
            ]
    (folder / COCO_FILE).write_text(json.dumps(whole), encoding="utf-8")


def note_copies(folder: Path, images: Iterable[Path]) -> None:
    written = WrittenSet(folder)
    (folder / _COPIES).write_text("".join(f"{_hash_labels(written, image)}\n" for image in images))


def copy_added_files(earlier: WrittenSet, folder: Path) -> None:
    """Whatever else a person keeps in the set, such as the page's edits."""
    # Under an edit the draft stays the model's, in case the edit is taken back.
    copy_record(earlier.folder, folder, edited_photos(earlier.folder) & {*earlier.images})
    images = [*earlier.images, *missing_images(earlier)]
    own = {*images, *map(earlier.file_of, images), earlier.folder / "data.yaml", earlier.folder / DELETED}
    for path in earlier.folder.rglob("*"):
        copy = folder / path.relative_to(earlier.folder)
        if path.is_file() and path not in own and path.name != "classes.txt" and not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy)


def _hash_labels(source: WrittenSet, image: Path) -> str:
    return short_hash(ascii((image.relative_to(source.folder).as_posix(), source.labels_of(image))).encode())
