"""The sets of classes that a config can name, and their check."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ppcore.config import register
from ppcore.data.checking.cache import probe_with_cache
from ppcore.data.checking.checked import NO_LABELS, CheckedSet, NoLabelsError
from ppcore.data.checking.probe import ImageProbe
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.checking.stray_images import note_unread_images, note_unused_images
from ppcore.data.classes import ClassChanges
from ppcore.data.classification.edited import with_edits
from ppcore.data.classification.folders import Label, read_folders
from ppcore.data.classification.images import ClassedImages, classed_image
from ppcore.data.classification.lists import find_lists, read_lists
from ppcore.data.dataset import LabelledImage
from ppcore.data.files.archive import is_archive, unpack_to_cache
from ppcore.data.files.class_names import look_alike_names
from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import fold, is_layout_folder
from ppcore.data.files.survey import survey_folder
from ppcore.data.files.unsupported_formats import name_foreign_labels
from ppcore.data.several import as_list
from ppcore.data.splits.duplicates import find_originals
from ppcore.data.splits.holdout import SplitBy
from ppcore.data.splits.images import BETWEEN_SPLITS, compare_splits, with_validation
from ppcore.data.splits.leaks import without_leaks
from ppcore.errors import UserError, is_too_many
from ppcore.files import absolute
from ppcore.media.folders import is_image

CLASSIFIER = "quick_cls"
"""The shipped config that learns these sets."""

_SPLITS = ("train", "val", "test")
_FOLDERS, _LISTS = "a folder for each class", "lists of classes"


@register
@dataclass(frozen=True)
class ClassFolder:
    """Images in a folder for each class, or in PaddleClas's lists.

    Args:
        path: The set's folder or archive, or one list. With several of these, the sets add up.
        split: The part to use. A set without a validation split is given one.
        encoding: That of the lists which are not Unicode; guessed if unset.
        split_by: What stays on one side of a split, as for a `LabelledFolder`.
    """

    __shared__ = ("encoding", "split_by")

    path: str | Sequence[str]
    split: Literal["train", "val", "test", "all"] = "train"
    encoding: str | None = None
    split_by: SplitBy = "auto"

    def __post_init__(self) -> None:
        if not as_list(self.path):
            raise ValueError("path is an empty list. Name a folder.")

    def check(self) -> CheckedSet:
        checked = check_classes(as_list(self.path), self.encoding, self.split_by)
        return without_leaks(checked) if self.split_by == "auto" and self.split != "all" else checked


@dataclass
class _Part:
    """One set, as its files describe it."""

    disk: Disk
    format: str
    labels: list[Label]
    class_names: list[str]


def holds_classes(paths: Iterable[Path]) -> bool:
    """Whether these sets give their images classes, and no shapes."""
    try:
        parts = (_read(path, Problems()) for path in paths)
        return all(len(part.class_names) > 1 and not _has_shapes(part.disk) for part in parts)
    except UserError:
        return False


def check_classes(
    paths: Iterable[Path | str],
    encoding: str | None = None,
    split_by: SplitBy = "auto",
    before: Path | None = None,
) -> CheckedSet:
    """Read each set with its own splits, and add them up by class name. Faults come back as problems.

    The edits that are stored in the folder `before` are left out.
    """
    places, problems = list({absolute(path).resolve(): absolute(path) for path in paths}.values()), Problems()
    try:
        parts = [_read(place, problems, encoding, before) for place in places]
    except UserError as error:
        problems.add(Cause.UNUSABLE, str(error))
        return CheckedSet(
            places[0], NO_LABELS if isinstance(error, NoLabelsError) else "unknown", {}, problems
        )
    names = list(dict.fromkeys(name for part in parts for name in part.class_names))
    images: dict[str, dict[Path, LabelledImage]] = {split: {} for split in _SPLITS}
    probes: dict[str, ImageProbe] = {}
    for part in parts:
        outcomes = probe_with_cache((label.image for label in part.labels), part.disk, "classes")
        probes |= {path: probe for path, probe in outcomes.items() if isinstance(probe, ImageProbe)}
        verified = _verify_splits(part, outcomes, names)
        for name, split in with_validation(part.disk.root, verified, probes, problems, split_by).items():
            images[name] |= {image.path: image for image in split.images}
    splits = {name: ClassedImages.of(list(own.values()), names) for name, own in images.items() if own}
    _compare(splits, probes, problems)
    root = Path(os.path.commonpath([part.disk.root for part in parts]))
    joined = [(part.disk.root, part.class_names) for part in parts] if parts[1:] else []
    formats = " and ".join(dict.fromkeys(part.format for part in parts))
    return CheckedSet(root, formats, {**splits}, problems, lambda: probes, joined)


def with_changes(checked: CheckedSet, changes: ClassChanges) -> CheckedSet:
    """The same splits, less the images whose class is dropped."""
    if not changes or checked.problems.has_errors:
        return checked
    labels = [changes.new_name(name) for name in checked.class_names]
    names = list(dict.fromkeys(filter(None, labels)))
    splits = {
        name: ClassedImages.of(split.images, split.class_names).relabelled(labels, names)
        for name, split in checked.splits.items()
    }
    found_anew = (*BETWEEN_SPLITS, Cause.TWO_CLASSES, Cause.SIMILAR_CLASSES)
    problems = Problems(*(problem for problem in checked.problems if problem.cause not in found_anew))
    _compare(splits, checked.probes(), problems)
    return replace(checked, splits={**splits}, problems=problems)


def _read(path: Path, problems: Problems, encoding: str | None = None, before: Path | None = None) -> _Part:
    if not path.exists():
        raise UserError(f"{path}: does not exist. Check the path of the data.")
    place = unpack_to_cache(path) if is_archive(path) else path
    disk = Disk(absolute(place if place.is_dir() else place.parent), problems, encoding)
    if place.is_dir():
        note_unread_images(disk)
    lists = find_lists(disk) if place.is_dir() else [absolute(place)]
    labels, names = read_lists(lists, disk)
    kind = _LISTS
    if place.is_dir() and all(label.split == "test" for label in labels) and not problems.has_errors:
        kind, labels, names = (_FOLDERS, own, []) if (own := read_folders(disk)) else (kind, labels, names)
    labels = _in_one_spelling(_assign_splits(labels, disk), problems)
    used = {label.name for label in labels if label.split != "test"}
    names = names or sorted(used, key=lambda name: (len(name) * name.isdigit(), name))
    if kind == _FOLDERS and all(map(is_layout_folder, names)) and (len(names) < 2 or _has_shapes(disk)):
        labels = []  # such as images/, which is no class
    labels, names = with_edits(labels, names if labels else [], disk, is_whole=place.is_dir(), before=before)
    if not (labels or problems.has_errors):
        raise NoLabelsError(_no_classes(path, disk))
    if len(labels) >= 20 and 2 * len(names) > len(labels) and 2 * len(used) > len(labels):
        raise UserError(f"{path}: most labels occur once, so they are not classes. Give each several images.")
    labels = [label for label in labels if label.name in used or label.name in names]
    if place.is_dir():
        note_unused_images({label.image for label in labels}, disk)
    return _Part(disk, kind, labels, names)


def _no_classes(path: Path, disk: Disk) -> str:
    has_shapes = _has_shapes(disk)
    if sentence := name_foreign_labels(disk, by_content_only=has_shapes):
        return f"{path}: gives no image a class. {sentence}"
    if has_shapes:
        return f"{path}: labels objects, and not whole images. Train a detector on it, with -c quick."
    return (
        f"{path}: gives no image a class ({sum(map(is_image, disk.files))} images found). Put them in a "
        "folder for each class, or write train_list.txt with a path and a class on each line."
    )


def _has_shapes(disk: Disk) -> bool:
    found = survey_folder(Disk(disk.root, Problems()))
    return bool(
        found.coco
        or found.labels
        or found.descriptions
        or found.of_tools
        or name_foreign_labels(disk, by_content_only=True)
    )


def _assign_splits(labels: Sequence[Label], disk: Disk) -> list[Label]:
    """With every label in train, val or test. What is in no split is for training."""
    if labels and all(label.split == "test" for label in labels):
        disk.problems.add(Cause.ASSIGNED_SPLIT, "the only split, test, is used for val")
        return [label._replace(split="val") for label in labels]
    taken = {label.image for label in labels if label.split in _SPLITS}
    loose = [label for label in labels if label.split not in _SPLITS and label.image not in taken]
    return [label for label in labels if label.split in _SPLITS] + [x._replace(split="train") for x in loose]


def _in_one_spelling(labels: Sequence[Label], problems: Problems) -> list[Label]:
    """`val/Cat` is `train/cat`. Within train, `A` and `a` may well be two classes."""
    learnt = {label.name for label in labels if label.split == "train"}
    folded = Counter(map(fold, learnt))
    spellings = {fold(name): name for name in learnt if folded[fold(name)] == 1}
    strays = {label.name: label.origin for label in labels if label.name not in learnt}
    respelt = {name: spellings[fold(name)] for name in strays if fold(name) in spellings}
    for name in respelt:
        problems.add(Cause.CLASS_CASE, f"{strays[name]}: '{name}'")
    return [label._replace(name=respelt.get(label.name, label.name)) for label in labels]


def _verify_splits(
    part: _Part, outcomes: Mapping[str, ImageProbe | str], class_names: Sequence[str]
) -> dict[str, ClassedImages]:
    problems, numbers = part.disk.problems, {name: index for index, name in enumerate(class_names)}
    splits = {}
    for split in _SPLITS:
        labels, skipped = [label for label in part.labels if label.split == split], 0
        kept: dict[Path, LabelledImage] = {}
        for label in labels:
            probe, number = outcomes.get(str(label.image)), numbers[label.name]
            if not isinstance(probe, ImageProbe):
                skipped += 1
                cause = Cause.UNREADABLE_IMAGE if probe else Cause.MISSING_IMAGE
                problems.add(cause, probe or f"{label.origin}: tried {label.image}")
            elif label.image not in kept:
                size = probe.facts.height, probe.facts.width
                kept[label.image] = classed_image(label.image, probe.digest, size, number)
            elif kept[label.image].class_ids[0] == number:
                problems.add(Cause.REPEATED_IMAGE, f"{label.origin}: {label.image}")
            else:
                problems.add(Cause.BAD_ANNOTATION, f"{label.origin}: gives {label.image} a second class")
        if split != "test" and is_too_many(skipped, len(labels)):
            problems.add(Cause.TOO_MUCH_SKIPPED, f"{skipped} of the {len(labels)} images in {split}")
        if kept:
            splits[split] = ClassedImages.of(list(kept.values()), class_names)
    return splits


def _compare(
    splits: Mapping[str, ClassedImages], probes: Mapping[str, ImageProbe], problems: Problems
) -> None:
    """Find the problems that depend on all the images and classes together."""
    originals, of_boxes = find_originals(splits, probes), Problems()
    compare_splits(splits, probes, of_boxes)
    for leak in (problem for problem in of_boxes if problem.cause is not Cause.CLASS_NOT_IN_SPLIT):
        problems.merge(leak)
    first_seen: dict[Path, tuple[Path, int]] = {}
    totals: Counter[str] = Counter()
    for name, split in splits.items():
        for image, number in zip(split.images, split.class_ids, strict=True):
            other, other_number = first_seen.setdefault(originals[image.path], (image.path, number))
            if other_number != number:
                problems.add(Cause.TWO_CLASSES, f"{image.path} shows the same as {other}")
        totals.update(counts := split.counts())
        for lacking in (each for each, count in counts.items() if not count and name != "test"):
            problems.add(Cause.CLASS_NOT_IN_SPLIT, f"'{lacking}' has no image in {name}")
    for rare, common in look_alike_names(+totals, list(totals), is_declared=False):
        place = f"'{rare}' ({totals[rare]} images) and '{common}' ({totals[common]})"
        problems.add(Cause.SIMILAR_CLASSES, place)
