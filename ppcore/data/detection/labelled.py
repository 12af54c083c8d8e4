"""The detection data sets that a config can name."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ppcore.config import register
from ppcore.data.checking.checked import CheckedSet, log_once, log_problems, with_classes
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.classes import UNCHANGED, ClassChanges
from ppcore.data.dataset import LabelledImages, ShapeKind
from ppcore.data.detection.combining import join_sets, unlabelled_classes, with_changes
from ppcore.data.detection.edited import with_edits
from ppcore.data.detection.formats.coco import read_coco
from ppcore.data.detection.formats.voc import read_voc
from ppcore.data.detection.model_labels import with_examples_in_train, with_model_labels
from ppcore.data.detection.pipeline import check
from ppcore.data.detection.read.annotations import RawAnnotations
from ppcore.data.detection.read.data_yaml import project_of
from ppcore.data.detection.read.discover import discover
from ppcore.data.detection.read.listed import read_list
from ppcore.data.detection.read.pairing import LabelFiles
from ppcore.data.detection.read.set_file import find_images
from ppcore.data.detection.shapes import require_shape, shapes_in_words, with_shape
from ppcore.data.files.archive import is_archive, unpack_to_cache
from ppcore.data.files.class_list import read_class_list
from ppcore.data.files.disk import Disk, portable
from ppcore.data.files.naming import is_label_folder, split_of
from ppcore.data.several import as_list
from ppcore.data.splits.holdout import SplitBy
from ppcore.data.splits.leaks import without_leaks
from ppcore.errors import UserError, did_you_mean
from ppcore.files import absolute
from ppcore.media.folders import is_image

log = logging.getLogger(__name__)


def check_folder(
    path: Path | str,
    needs_images: bool = True,
    *,
    encoding: str | None = None,
    split_by: SplitBy = "auto",
    before: Path | None = None,
) -> CheckedSet:
    """Check the set in a folder or an archive, or the one that a COCO, YAML or list file describes.

    Edits are read on top of it, but for those that are stored in the folder `before`.
    """
    place = _existing(path)
    if is_archive(place):
        place = unpack_to_cache(place)
    chosen = None if place.is_dir() else place
    root = place if chosen is None else _root_of(chosen)
    read = partial(discover, chosen=chosen)
    checked = check(
        root,
        read,
        str(chosen),
        is_whole=True,
        needs_images=needs_images,
        encoding=encoding,
        split_by=split_by,
    )
    return with_edits(with_model_labels(checked), split_by, is_whole=chosen is None, before=before)


def check_folders(
    paths: Iterable[Path | str],
    needs_images: bool = True,
    *,
    encoding: str | None = None,
    split_by: SplitBy = "auto",
) -> CheckedSet:
    """Check each set on its own, with its own splits and class list, and add them up."""
    distinct = {_existing(path).resolve(): path for path in paths}
    return join_sets(
        [check_folder(path, needs_images, encoding=encoding, split_by=split_by) for path in distinct.values()]
    )


class DetectionSource:
    """A recipe for one split. It touches no file until it is checked or loaded."""

    split: str = "all"
    shape: ShapeKind = "box"
    encoding: str | None = None

    def check(self, needs_images: bool = True) -> CheckedSet:
        """Read the files, or recall them from the cache, and collect their problems."""
        raise NotImplementedError

    def load(
        self,
        class_names: Sequence[str] | None = None,
        needs_images: bool = True,
        *,
        changes: ClassChanges = UNCHANGED,
        facts: Mapping[str, Any] | None = None,
        leave_out: bool = False,
        shape: ShapeKind | None = None,
    ) -> LabelledImages:
        """The split, with its classes numbered as in `class_names` if those are given.

        Args:
            changes: To the classes, on top of those that a model's `facts` say it was trained with.
            leave_out: Drop the boxes of classes that are not in `class_names`, and do not refuse them.
            shape: What each object has besides its box, in place of the source's own setting.
        """
        checked = self.check(needs_images)
        checked.raise_errors()
        changes.check_names(checked.class_names, facts, checked.place)
        checked = with_changes(checked, changes.over(facts))
        shape = shape or self.shape
        require_shape(checked.splits.values(), shape, checked.place)
        moot = [Cause.BROKEN_SHAPE] * (shape == "box") + [Cause.HELD_OUT] * (self.split == "all")
        log_problems(problem for problem in checked.problems if problem.cause not in moot)
        if shape == "box" and (unused := shapes_in_words(checked.splits.values())):
            log_once(logging.INFO, f"{checked.place}: only the boxes are used. {' '.join(unused)}")
        split = checked.split(self.split)
        if class_names:
            split = with_classes(split, class_names, checked.place, leave_out=leave_out)
        split = with_shape(split, shape, checked.place)
        return replace(
            split,
            digests=checked.digests(),
            thumbnails=checked.thumbnails(),
            unlabelled=unlabelled_classes(checked),
        )


@register
@dataclass(frozen=True)
class LabelledFolder(DetectionSource):
    """A labelled set as it is: Pascal VOC, COCO, YOLO, DOTA, LabelMe, CVAT, VIA, text boxes or PNG masks.

    Args:
        path: Its folder or archive, or the COCO file, data.yaml or list file that describes it. With a list
            of these, the sets add up.
        split: The part to use. A set without a validation split is given one.
        shape: What each object has besides its box.
        encoding: That of the files which are not Unicode; guessed if unset.
        split_by: What stays on one side of a split. `given` keeps the set's own, or else each video and its
            near copies. `auto` also takes out what leaks between the set's own. `group` splits train and val
            anew, and `folder` also keeps each folder whole. `image` is `given` with only copies together.
    """

    __shared__ = ("encoding", "split_by")

    path: str | Sequence[str]
    split: Literal["train", "val", "test", "all"] = "train"
    shape: ShapeKind = "box"
    encoding: str | None = None
    split_by: SplitBy = "auto"

    def __post_init__(self) -> None:
        if not as_list(self.path):
            raise ValueError("path is an empty list. Name a folder.")

    def check(self, needs_images: bool = True) -> CheckedSet:
        checked = check_folders(
            as_list(self.path), needs_images, encoding=self.encoding, split_by=self.split_by
        )
        return (
            without_leaks(with_examples_in_train(checked))
            if self.split_by == "auto" and self.split != "all"
            else checked
        )


_AFTER_READING = ("sample_num", "allow_empty", "empty_ratio", "repeat", "shape")  # no part of the cache's key


@dataclass(frozen=True, kw_only=True)
class _AnnotationFile(DetectionSource):
    """PaddleDetection's way to name a split."""

    __shared__ = ("encoding",)

    anno_path: str
    dataset_dir: str | None = None
    image_dir: str | None = None
    sample_num: int = -1
    allow_empty: bool = True
    empty_ratio: float = 1.0
    repeat: int = 1

    def __post_init__(self) -> None:
        if self.repeat < 1:
            raise ValueError(f"repeat must be at least 1, not {self.repeat}.")

    def check(self, needs_images: bool = True) -> CheckedSet:
        root = _existing(self.dataset_dir or ".")
        files = repr({key: value for key, value in vars(self).items() if key not in _AFTER_READING})
        checked = check(
            root, self._read, files, is_whole=False, needs_images=needs_images, encoding=self.encoding
        )
        checked = with_edits(with_model_labels(checked), None)
        if not checked.problems.has_errors:
            checked.splits = {self.split: self._take_sample(checked.splits[self.split])}
        return checked

    def _read(self, disk: Disk) -> RawAnnotations:
        raise NotImplementedError

    def _take_sample(self, split: LabelledImages) -> LabelledImages:
        images = split.images[: self.sample_num] if self.sample_num > 0 else split.images
        empty = [index for index, image in enumerate(images) if not len(image.boxes)]
        allowed = len(empty) if self.allow_empty else 0
        if self.allow_empty and 0 <= self.empty_ratio < 1:
            allowed = int((len(images) - len(empty)) * self.empty_ratio / (1 - self.empty_ratio))
        dropped = set(np.random.default_rng(0).permutation(empty)[allowed:].tolist())
        if dropped:
            log.info("%s: allow_empty and empty_ratio leave out %d images.", self.anno_path, len(dropped))
        return replace(split, images=[im for i, im in enumerate(images) if i not in dropped] * self.repeat)


@register
@dataclass(frozen=True, kw_only=True)
class VOCDataSet(_AnnotationFile):
    """Pascal VOC files, named by a list of `image annotation` lines.

    Args:
        anno_path: The list, relative to `dataset_dir`.
        dataset_dir: The folder of the data set.
        image_dir: The folder, within it, from which the listed paths start.
        sample_num: Use only this many images; -1 uses all.
        allow_empty: Keep the images that have no objects.
        empty_ratio: The largest share of such images; 1 keeps them all.
        repeat: How many times an epoch goes through the set.
        label_list: The class names, one a line. Without it they come from the labels, sorted.
        shape: What each object has besides its box.
        encoding: That of the files which are not Unicode; guessed if unset.
    """

    label_list: str | None = None
    shape: ShapeKind = "box"
    encoding: str | None = None

    def _read(self, disk: Disk) -> RawAnnotations:
        list_file = _named_file(disk, "anno_path", self.anno_path)
        class_list = _named_file(disk, "label_list", self.label_list) if self.label_list else None
        labels = LabelFiles(disk, ".xml", None, partial(read_voc, disk=disk))
        bases = [absolute(disk.root / portable(self.image_dir or "")), disk.root, list_file.parent]
        entries = read_list(list_file, labels, bases, split_of(list_file.stem))
        names = list(dict.fromkeys(filter(None, read_class_list(class_list, disk)))) if class_list else None
        return RawAnnotations("Pascal VOC", {self.split: entries}, names, class_list)


@register
@dataclass(frozen=True, kw_only=True)
class COCODataSet(_AnnotationFile):
    """One COCO annotation file. Crowd regions are not trained on, and excuse detections in evaluation.

    Args:
        anno_path: The JSON file, relative to `dataset_dir`.
        dataset_dir: The folder of the data set.
        image_dir: The folder of the images, within it.
        sample_num: Use only this many images; -1 uses all.
        allow_empty: Keep the images that have no objects.
        empty_ratio: The largest share of such images; 1 keeps them all.
        repeat: How many times an epoch goes through the set.
        shape: What each object has besides its box.
        encoding: That of the files which are not Unicode; guessed if unset.
    """

    shape: ShapeKind = "box"
    encoding: str | None = None

    def _read(self, disk: Disk) -> RawAnnotations:
        coco = read_coco(_named_file(disk, "anno_path", self.anno_path), disk)
        folder = disk.resolve(disk.root, self.image_dir or "") or disk.root / (self.image_dir or "")
        find_images(coco, disk, split_of(coco.path.stem), folder)
        return RawAnnotations(
            "COCO", {self.split: coco.entries}, list(coco.category_ids), None, {self.split: coco.category_ids}
        )


def _existing(path: Path | str) -> Path:
    full = absolute(path)
    found = full if full.exists() else Disk(Path.cwd(), Problems()).resolve(Path.cwd(), str(path))
    if not found:
        raise UserError(f"{full}: does not exist.{_nearest_sibling(full) or ' Check the path of the data.'}")
    return found


def _named_file(disk: Disk, key: str, written: str) -> Path:
    tried = absolute(disk.root / portable(written))
    if found := disk.resolve(disk.root, written):
        return found
    raise UserError(f"{tried}: does not exist.{_nearest_sibling(tried)} Check {key} and dataset_dir.")


def _nearest_sibling(path: Path) -> str:
    return did_you_mean(path.name, (sibling.name for sibling in path.parent.glob("*")))


def _root_of(file: Path) -> Path:
    """The folder of the set that a file describes: its own, or the one above `annotations` and the like."""
    folder = file.parent
    has_images = any(map(is_image, folder.iterdir()))
    for above in (folder.parent, folder):
        if not has_images and is_label_folder(above.name):
            return above.parent
    return project_of(file) if file.suffix.lower() in (".yaml", ".yml", ".data") else folder
