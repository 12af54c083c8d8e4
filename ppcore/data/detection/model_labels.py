"""Which images of a set are still as a model labelled them, and what that model was in doubt of.

`ppcore label` keeps both in a record beside the labels, since no label format has room for them.
"""

import json
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ppcore.data.checking.checked import CheckedSet, with_distinct_ids
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.dataset import LabelledImage, LabelledImages
from ppcore.data.detection.written_set import COCO_FILE, SUFFIXES, WrittenSet
from ppcore.data.files.naming import MODEL_LABELLED
from ppcore.errors import UserError
from ppcore.files import read_bytes, read_text, write_atomically
from ppcore.structures import Array, Detections

RECORD = "model_labels.jsonl"

_OWN_FILES = {"Pascal VOC": "voc", "LabelMe": "labelme"}  # the formats that mark each image
_FEW_EXAMPLES = 50  # a fifth of fewer gives no score to go by, and is missed in training
_RESAVED = 0.02  # pixels: the digits that a label file drops


class ModelLabels(NamedTuple):
    """What a model made of one image."""

    image: LabelledImage
    sure: Detections
    doubtful: Detections


class _Line(NamedTuple):
    names: list[str]
    sure: Array
    doubtful: Array
    fingerprint: str | None  # of labels that are more than boxes


def record_of(image: LabelledImage, class_names: tuple[str, ...]) -> ModelLabels:
    """For an image whose boxes were given, and thus have no scores."""
    doubts = np.zeros((0, 4)) if image.doubtful is None else image.doubtful
    doubtful = Detections(doubts, np.zeros(len(doubts)), np.zeros(len(doubts), np.int64), class_names)
    return ModelLabels(
        image, Detections(image.boxes, np.ones(len(image.boxes)), image.class_ids, class_names), doubtful
    )


def write_record(folder: Path, labels: Sequence[ModelLabels]) -> None:
    """The label files must be whole by now."""
    written = WrittenSet(folder)
    with write_atomically(folder / RECORD) as file:
        for image, sure, doubtful in labels:
            name = image.path.relative_to(folder).as_posix()
            boxes = replace(sure, polygons=None).to_dicts()
            line = {"image": name, "sure": boxes, "doubtful": doubtful.to_dicts()}
            if written.has_more_than_boxes(image.path):
                line["fingerprint"] = written.fingerprint(image.path)
            file.write(json.dumps(line).encode() + b"\n")


def copy_record(source: Path, folder: Path, images: Container[Path]) -> None:
    """Add the lines that the set at `source` has for these of its images to the record in `folder`."""
    lines = filter(str.strip, read_text(source / RECORD).split("\n"))
    with (folder / RECORD).open("a", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines if source / json.loads(line)["image"] in images)


def with_model_labels(checked: CheckedSet) -> CheckedSet:
    """The set with its model-labelled images known as such, and a warning if validation has any.

    An image is a person's once its mark is gone, any field has changed, or its line has left the record.
    """
    if checked.problems.has_errors or not any(p.cause is Cause.MODEL_LABELLED for p in checked.problems):
        return checked
    written = WrittenSet(checked.root)
    try:
        record = _read(checked.root / RECORD) if (checked.root / RECORD).is_file() else None
        changed = {path for path, line in (record or {}).items() if _has_other_fields(written, path, line)}
    except UserError as error:
        checked.problems.add(Cause.UNUSABLE, str(error))
        return checked

    def known(image: LabelledImage) -> LabelledImage:
        if not _is_marked(image.path, _OWN_FILES.get(checked.format)):
            return image
        if record is None:
            return replace(image, is_model_labelled=True)
        line, names = record.get(image.path), [checked.class_names[each] for each in image.class_ids]
        if (
            line
            and image.path not in changed
            and (line.fingerprint or _has_same_boxes(line, names, image.boxes))
        ):
            return replace(image, is_model_labelled=True, doubtful=line.doubtful)
        return image

    splits = {
        name: replace(split, images=list(map(known, split.images))) for name, split in checked.splits.items()
    }
    # A tool keeps the mark on a file that a person has corrected, so only the record can name the images.
    note_model_labels(checked.root, splits, checked.problems, each_image=record is not None)
    return replace(checked, splits=splits)


def note_model_labels(
    root: Path, splits: Mapping[str, LabelledImages], problems: Problems, *, each_image: bool
) -> None:
    """Say how much of validation is model-labelled, and with `each_image` name those in place of files."""
    if each_image:
        problems.discard(Cause.MODEL_LABELLED)
        for path in sorted(
            {i.path for split in splits.values() for i in split.images if i.is_model_labelled}
        ):
            problems.add(Cause.MODEL_LABELLED, str(path))
    problems.discard(Cause.AGREEMENT)
    if "val" in splits and (count := sum(image.is_model_labelled for image in splits["val"].images)):
        problems.add(Cause.AGREEMENT, f"{root}: {count} of its {len(splits['val'])} images")


def untouched_images(written: WrittenSet) -> set[Path]:
    """Those that are still the model's by the same rule, also in a set that could not be trained on."""
    if written.format in ("coco", "yolo"):  # the mark is the whole set's
        description = written.folder / (COCO_FILE if written.format == "coco" else "data.yaml")
        if MODEL_LABELLED not in read_text(description):
            return set()
    return {
        path
        for path, line in _read(written.folder / RECORD).items()
        if path.is_file()
        and _is_marked(path, written.format)
        and not _has_other_fields(written, path, line)
        and (
            line.fingerprint
            or _has_same_boxes(line, written.names_in(path), np.reshape(written.boxes_in(path), (-1, 4)))
        )
    }


def recorded_images(folder: Path) -> list[Path]:
    """Those that the model labelled, whether they are still there or not."""
    return list(_read(folder / RECORD))


def with_examples_in_train(checked: CheckedSet) -> CheckedSet:
    """Where a person has labelled only a few images, ppcore holds out none of those."""
    if not (checked.is_unsplit and "val" in checked.splits):
        return checked
    train, val = checked.splits["train"], checked.splits["val"]
    own = [val.images[index] for index in val.own_labelled()]
    if not 0 < len(own) < len(val) or len(own) + len(train.own_labelled()) >= _FEW_EXAMPLES:
        return checked
    train = replace(train, images=with_distinct_ids([*train.images, *own]))
    splits = checked.splits | {"train": train, "val": val.without({image.path for image in own})}
    problems = Problems(*checked.problems)
    problems.add(
        Cause.ASSIGNED_SPLIT, f"{len(own)} held-out images go back to train, as your own labels are few"
    )
    return replace(checked, splits=splits, problems=problems)


def _read(path: Path) -> Mapping[Path, _Line]:
    record = {}
    for number, text in enumerate(read_text(path).split("\n"), start=1):
        try:
            if text.strip():
                line = json.loads(text)
                sure, doubtful = ([row["box"] for row in line[key]] for key in ("sure", "doubtful"))
                boxes = (np.array(rows, np.float32).reshape(len(rows), 4) for rows in (sure, doubtful))
                names = [row["label"] for row in line["sure"]]
                record[path.parent / line["image"]] = _Line(
                    names, next(boxes), next(boxes), line.get("fingerprint")
                )
        except (ValueError, KeyError, TypeError):
            raise UserError(
                f"{path}:{number}: is damaged. Restore the line, or label the photos again."
            ) from None
    return record


def _is_marked(image: Path, label_format: str | None) -> bool:
    """Where the mark is the whole set's, or the image's own file is not beside it, it is taken to be."""
    own = image.with_suffix(SUFFIXES[label_format]) if label_format in ("voc", "labelme") else None
    if not (own and own.is_file()):
        return True
    content = read_bytes(own).replace(b"\0", b"").replace(b" ", b"")
    return MODEL_LABELLED.encode() in content and f'"{MODEL_LABELLED}":false'.encode() not in content


def _has_other_fields(written: WrittenSet, image: Path, line: _Line) -> bool:
    return (
        written.fingerprint(image) != line.fingerprint
        if line.fingerprint
        else written.has_more_than_boxes(image)
    )


def _has_same_boxes(line: _Line, names: Sequence[str], boxes: Array) -> bool:
    """As they were written, or as a tool that knows only whole pixels saves them. A nudge is neither."""
    if len(boxes) != len(line.sure):
        return False
    is_alike = np.array(names, object)[:, None] == np.array(line.names, object)
    shifts = boxes[:, None] - line.sure
    is_whole = np.abs(boxes - boxes.round())[:, None] <= _RESAVED
    is_clamped = (np.abs(boxes - 1)[:, None] <= _RESAVED) & (line.sure < 1)  # LabelImg counts from 1
    ways = (
        np.abs(shifts) <= _RESAVED,
        is_clamped | (is_whole & (np.abs(shifts) <= 0.5 + _RESAVED)),
        is_clamped | (np.abs(boxes[:, None] - np.floor(line.sure)) <= _RESAVED),
    )
    pairings = (is_kept.all(axis=2) & is_alike for is_kept in ways)
    return any(pairs.any(axis=0).all() and pairs.any(axis=1).all() for pairs in pairings)
