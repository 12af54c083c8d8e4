"""A checked set with a person's edits on top. The check of its files stays cached, whatever is edited."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from ppcore.data.checking.cache import probe_with_cache
from ppcore.data.checking.checked import NO_LABELS, CheckedSet, relabelled, with_distinct_ids
from ppcore.data.checking.places import PhotoFinder, without_places
from ppcore.data.checking.probe import ImageProbe
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.dataset import KeypointLayout, LabelledImage, LabelledImages
from ppcore.data.detection.combining import recheck_set
from ppcore.data.detection.keypoints import keypoint_layout, merged_layout
from ppcore.data.detection.model_labels import note_model_labels
from ppcore.data.detection.objects import objects_of, with_objects
from ppcore.data.detection.shapes import with_layout
from ppcore.data.edits.merging import ClassHistory, is_in_conflict, note_edits
from ppcore.data.edits.store import Edit, EditStore, store_folders
from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import is_plain_split, split_of
from ppcore.data.splits.holdout import SplitBy
from ppcore.data.splits.images import with_validation
from ppcore.errors import UserError
from ppcore.media.folders import all_files, is_image

_EDITS_ALONE = "ppcore's edits"
_MENDED = {  # by an edit, which replaces all of a photo's labels
    *(Cause.EMPTY_BOX, Cause.BROKEN_SHAPE, Cause.KEY_POINT, Cause.UNREAD_ANGLE, Cause.ODD_FLAG),
    *(Cause.CLIPPED_BOX, Cause.REPEATED_BOX, Cause.BACKWARD_BOX, Cause.WRONG_SIZE, Cause.TURNED_BOXES),
    *(Cause.UNLABELLED, Cause.UNUSED_IMAGE, Cause.MISSING_ANNOTATION),
}


def with_edits(
    checked: CheckedSet, split_by: SplitBy | None, *, is_whole: bool = False, before: Path | None = None
) -> CheckedSet:
    """With the edits of every store that has some for the set.

    Args:
        split_by: None for one split, which gains neither photos nor a validation split.
        is_whole: It was named by its folder, and not by one of its files.
        before: Leave out the store in this folder.
    """
    if checked.problems.has_errors and not lacks_labels(checked):
        return checked
    photos: Iterable[Path] = (image.path for split in checked.splits.values() for image in split.images)
    if lacks_labels(checked):
        photos = filter(is_image, all_files(checked.root))
    for folder in store_folders(checked.root, photos):
        try:
            if folder != before and (store := EditStore(folder, "objects")):
                checked = with_store(checked, store, split_by, is_whole=is_whole)
        except UserError as error:
            checked.problems.add(Cause.UNUSABLE, str(error))
    return checked


def lacks_labels(checked: CheckedSet) -> bool:
    """Whether all that is wrong with a set is that nothing in it is labelled yet."""
    errors = {problem.cause for problem in checked.problems if problem.cause.severity == "error"}
    is_empty = bool(checked.splits) and not any(s.box_counts().any() for s in checked.splits.values())
    return errors == {Cause.UNUSABLE} and (checked.format == NO_LABELS or is_empty)


def layout_with(layout: KeypointLayout | None, added: Sequence[str]) -> KeypointLayout | None:
    names = list(dict.fromkeys([*(layout.names if layout else ()), *added]))
    if not names or (layout and len(names) == len(layout.names)):
        return layout
    return merged_layout(filter(None, [layout, keypoint_layout(names)]))


def conflicts(edit: Edit, image: LabelledImage, split: LabelledImages, classes: ClassHistory) -> bool:
    """Whether the photo or its label file has changed under an edit. A model's new draft yields to it."""
    if edit.size != [image.width, image.height]:
        return True
    return image.doubtful is None and is_in_conflict(edit, objects_of(image, split), classes)


def bare_image(path: Path, width: int, height: int, image_id: int = 0) -> LabelledImage:
    unset = np.zeros(0, bool)
    return LabelledImage(
        path, image_id, width, height, np.zeros((0, 4)), np.zeros(0, np.int64), unset, unset, np.zeros(0)
    )


def with_store(
    checked: CheckedSet, store: EditStore, split_by: SplitBy | None, *, is_whole: bool
) -> CheckedSet:
    classes, problems = ClassHistory(store), Problems(*checked.problems)
    splits, probes = dict(checked.splits), checked.probes()
    if split_by:
        added = _probe_added(checked, store, is_whole, problems)
        splits, probes = _with_added(checked, added), {**probes, **added}
    edits = {i.path: store.edits[i.path] for s in splits.values() for i in s.images if i.path in store.edits}
    if not splits or (lacks_labels(checked) and not any(edit.objects for edit in edits.values())):
        return checked
    if lacks_labels(checked):
        problems.discard(Cause.UNUSABLE)
    splits = _with_labels(splits, edits, classes, problems)

    finder = PhotoFinder(path for split in splits.values() for path in split.paths)
    problems = without_places(problems, _MENDED, edits.keys(), finder)
    note_edits(store, checked.root, list(edits), problems)
    if split_by and (added or "val" not in splits):
        splits = _split_anew(checked, splits, probes, problems, split_by)
    note_model_labels(checked.root, splits, problems, each_image=True)
    label_format = _EDITS_ALONE if checked.format == NO_LABELS else checked.format
    edited = replace(checked, format=label_format, splits=splits, problems=problems, probes=lambda: probes)
    return recheck_set(edited)


def _probe_added(
    checked: CheckedSet, store: EditStore, is_whole: bool, problems: Problems
) -> dict[str, ImageProbe]:
    """The photos that only edits label. Unless the set `is_whole`, not those that another file labelled."""
    known = {path for split in checked.splits.values() for path in split.paths}
    paths = [
        path
        for path, edit in store.edits.items()
        if path not in known and path.is_relative_to(checked.root) and (is_whole or not edit.base)
    ]
    outcomes = probe_with_cache(sorted(paths), Disk(checked.root, problems), "edits")
    for fault in (outcome for outcome in outcomes.values() if isinstance(outcome, str)):
        problems.add(Cause.UNREADABLE_IMAGE, fault)
    return {path: probe for path, probe in sorted(outcomes.items()) if isinstance(probe, ImageProbe)}


def _with_added(checked: CheckedSet, added: Mapping[str, ImageProbe]) -> dict[str, LabelledImages]:
    """Each goes to the split that its folder is named after, or else to train."""
    images = {name: list(split.images) for name, split in checked.splits.items()}
    ids = (image.image_id for own in images.values() for image in own)
    numbers = count(1 + max((number for number in ids if isinstance(number, int)), default=-1))
    for name, probe in added.items():
        named = split_of(*filter(is_plain_split, Path(name).relative_to(checked.root).parts[:-1]))
        split = named if named in ("val", "test") and not checked.is_unsplit else "train"
        if split in checked.splits or not checked.splits:
            image = bare_image(Path(name), probe.facts.width, probe.facts.height, next(numbers))
            images.setdefault(split, []).append(image)
    empty, names = LabelledImages([], (), ()), (name for name in ("train", "val", "test") if name in images)
    return {name: replace(checked.splits.get(name, empty), images=images[name]) for name in names}


def _with_labels(
    splits: Mapping[str, LabelledImages],
    edits: Mapping[Path, Edit],
    classes: ClassHistory,
    problems: Problems,
) -> dict[str, LabelledImages]:
    objects = {path: classes.objects_now(edit.objects or [], edit.revision) for path, edit in edits.items()}
    first = next(iter(splits.values()))
    labels = list(map(classes.name_now, first.class_names))
    unedited = (image for split in splits.values() for image in split.images if image.path not in edits)
    used = {labels[number] for number in {n for image in unedited for n in image.class_ids.tolist()}}
    used |= {each["label"] for own in objects.values() for each in own}
    # A class that was added and has no object yet is nothing to learn.
    names = [name for name in classes.classes_now(first.class_names, used) if name in used or name in labels]
    placed = {name for own in objects.values() for each in own for name in each.get("keypoints", ())}
    layout = layout_with(first.keypoints, [*classes.keypoints, *sorted(placed)] if placed else [])

    result = {}
    for name, split in splits.items():
        for image in split.images:
            if image.path in edits and conflicts(edits[image.path], image, split, classes):
                problems.add(Cause.EDIT_CONFLICT, str(image.path))
        is_as_filed = names == labels == list(split.class_names)
        new = with_layout(split if is_as_filed else relabelled(split, labels, names), layout)
        images = [with_objects(i, objects[i.path], new) if i.path in edits else i for i in new.images]
        result[name] = replace(new, images=images)
    return result


def _split_anew(
    checked: CheckedSet,
    splits: dict[str, LabelledImages],
    probes: Mapping[str, ImageProbe],
    problems: Problems,
    split_by: SplitBy,
) -> dict[str, LabelledImages]:
    """What ppcore holds out is chosen again with the new photos, which may be near copies of the others."""
    if checked.is_unsplit and "val" in splits:
        images = with_distinct_ids([*splits["train"].images, *splits.pop("val").images])
        splits["train"] = replace(splits["train"], images=images)
    problems.discard(Cause.HELD_OUT)
    problems.discard(Cause.SPLIT_ANEW)
    return with_validation(checked.root, splits, probes, problems, split_by)
