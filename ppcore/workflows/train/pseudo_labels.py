"""More training examples, labelled by a teacher's predictions."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import singledispatch
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from ppcore.data.classification.images import ClassedImages, classed_image
from ppcore.data.dataset import Dataset, LabelledImage, LabelledImages, ShapeKind
from ppcore.data.detection.shapes import CONFIGS, NOUNS
from ppcore.data.ocr.source import LabelledLine, LabelledLines
from ppcore.data.tabular.source import Rows
from ppcore.data.tabular.table import read_table
from ppcore.data.text.files import TEXT_SUFFIXES
from ppcore.data.text.source import TextDataSet, Texts
from ppcore.errors import UserError
from ppcore.experiment.core import Experiment
from ppcore.media.folders import images_in
from ppcore.media.image import read_image
from ppcore.ops.contours import traced
from ppcore.processors.rows import RowProcessor
from ppcore.runtime.predictor import Predictor
from ppcore.structures import Array, Detections, Polygons

log = logging.getLogger(__name__)


def with_unlabelled(labelled: Dataset, path: Path, teacher: Predictor, student: Experiment) -> Dataset:
    """A training set, and the examples at `path` that are in neither it nor the validation set."""
    if not path.exists():
        raise UserError(f"{path}: there is no such file or folder. Check the path given as --unlabeled.")
    known = [labelled]
    with suppress(UserError):  # a broken EvalDataset stops only the runs that use it
        known.append(student.dataset("EvalDataset"))
    extended = _extended(labelled, path, teacher, known, student.task)
    if len(extended) == len(labelled):
        raise UserError(f"{path}: holds nothing but training and validation examples. Name new ones.")
    log.info("The teacher has labelled the %d new examples of %s.", len(extended) - len(labelled), path)
    return extended


@singledispatch
def _extended(labelled: Any, path: Path, teacher: Predictor, known: list[Any], task: Any) -> Dataset:
    raise UserError(f"{type(task).__name__} cannot use --unlabeled. Add the examples to the training set.")


@_extended.register
def _(labelled: LabelledImages, path: Path, teacher: Predictor, known: list[Any], task: Any) -> Dataset:
    guessed = []
    for file, pixels in _new_images(path, teacher, (image.path for each in known for image in each.images)):
        labels = _as_labels(teacher.predict(pixels), task.shape, labelled)
        guessed.append(LabelledImage.from_prediction(file, file.name, pixels.shape[:2], labels))
    return replace(labelled, images=[*labelled.images, *guessed])


@_extended.register
def _(labelled: ClassedImages, path: Path, teacher: Predictor, known: list[Any], task: Any) -> Dataset:
    guessed = [
        classed_image(file, 0, pixels.shape[:2], teacher.predict(pixels).class_id)
        for file, pixels in _new_images(
            path, teacher, (image.path for each in known for image in each.images)
        )
    ]
    return replace(labelled, images=[*labelled.images, *guessed])


@_extended.register
def _(labelled: LabelledLines, path: Path, teacher: Predictor, known: list[Any], task: Any) -> Dataset:
    lines = list(labelled.lines)
    for file, pixels in _new_images(path, teacher, (line.image for each in known for line in each.lines)):
        if text := teacher.predict(pixels).text:
            lines.append(LabelledLine(file, text, str(file), pixels.shape[1] / pixels.shape[0]))
    return replace(labelled, lines=lines)


@_extended.register
def _(labelled: Texts, path: Path, teacher: Predictor, known: list[Any], task: Any) -> Dataset:
    if labelled.needs_masking:
        return _extended.dispatch(object)(labelled, path, teacher, known, task)
    seen = {(row.text, row.text_pair) for dataset in known for row in dataset.rows}
    files = (TextDataSet(file, encoding=task.encoding) for file in _files(path, TEXT_SUFFIXES))
    rows = [row for file in files for row in file.load(task.text_columns, labelled=False).rows]
    rows = [row for row in rows if (row.text, row.text_pair) not in seen]
    found = teacher.run(_progress([Texts(path, [row])[0] for row in rows]))
    guessed = [replace(row, label=prediction.label) for row, prediction in zip(rows, found, strict=True)]
    return replace(labelled, rows=[*labelled.rows, *guessed])


@_extended.register
def _(labelled: Rows, path: Path, teacher: Predictor, known: list[Any], task: Any) -> Dataset:
    def inputs(row: Any) -> str:
        return repr([row.get(name) for name in labelled.features])

    seen = {inputs(row) for dataset in known for row in dataset.rows}
    assert isinstance(teacher.processor, RowProcessor)
    categories = teacher.processor.categories
    tables = [
        read_table(file, task.decimal, categories, task.encoding) for file in _files(path, (".csv", ".tsv"))
    ]
    rows = [row for table in tables for row in table.rows if inputs(row) not in seen]
    guessed = [{**row, **found} for row, found in zip(rows, teacher.predict(rows), strict=True)]
    lines, paths = [*labelled.line_numbers, *[0] * len(rows)], [*labelled.paths, *[path] * len(rows)]
    return replace(labelled, rows=[*labelled.rows, *guessed], line_numbers=lines, paths=paths)


def _as_labels(found: Detections, shape: ShapeKind, others: LabelledImages) -> Detections:
    """With just the student's shape, held as its other labels hold it, since a collage joins them."""
    labels = Detections(found.boxes, found.scores, found.class_ids)
    if shape == "box":
        return labels
    if shape == "mask" and (masks := found.compact_masks) is not None:
        if others.has_crowd_masks:
            labels = replace(labels, polygons=Polygons.of(map(traced, masks)))
        else:
            labels = replace(labels, compact_masks=masks)
        return labels[np.array([bool(patch.runs) for patch in masks], bool)]
    if shape == "rotated" and found.corners is not None:
        return replace(labels, corners=found.corners)
    if shape == "keypoints" and found.keypoints is not None and others.keypoints:
        points = np.dstack([found.keypoints[..., :2], found.keypoints[..., 2] >= 0.5])
        return replace(labels, keypoints=points, flip_order=others.keypoints.flip_order)
    raise UserError(
        f"The teacher predicts no {NOUNS[shape]}, so it cannot label the student's photos. "
        f"Choose a teacher that was trained with -c {CONFIGS[shape]}, or leave out --unlabeled."
    )


def _new_images(folder: Path, teacher: Predictor, known: Iterable[Path]) -> Iterator[tuple[Path, Array]]:
    seen = {file.resolve() for file in known}
    for file in _progress([file for file in images_in(folder) if file.resolve() not in seen]):
        yield file, read_image(file, stretch=teacher.processor.stretch)


def _files(path: Path, suffixes: Any) -> list[Path]:
    return [path] if path.is_file() else sorted(f for f in path.iterdir() if f.suffix.lower() in suffixes)


def _progress(items: list[Any]) -> Any:
    return tqdm(items, "labelling", leave=False, disable=None)
