"""The classes of a set's images with a person's edits on top."""

from collections.abc import Sequence
from pathlib import Path

from ppcore.data.checking.problems import Cause
from ppcore.data.classification.folders import Label
from ppcore.data.edits.merging import ClassHistory, is_in_conflict, note_edits
from ppcore.data.edits.store import EditStore, store_folders
from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import is_plain_split, split_of
from ppcore.media.folders import is_image


def with_edits(
    labels: Sequence[Label], names: Sequence[str], disk: Disk, *, is_whole: bool, before: Path | None = None
) -> tuple[list[Label], list[str]]:
    """The labels and the class names, with the edits of every store that has some for the set.

    Args:
        is_whole: It is a folder and not one list, so it gains the photos that only edits label.
        before: Leave out the store in this folder.
    """
    photos = filter(is_image, disk.files) if is_whole else (label.image for label in labels)
    for folder in store_folders(disk.root, photos):
        if folder != before and (store := EditStore(folder, "classes")):
            labels, names = _with_store(labels, names, disk, store, is_whole)
    return list(labels), list(names)


def _with_store(
    labels: Sequence[Label], names: Sequence[str], disk: Disk, store: EditStore, is_whole: bool
) -> tuple[list[Label], list[str]]:
    if len(names) < 2 and store.folder == disk.root:  # a folder around all the photos is no class
        labels, names = [], []
    classes, known = ClassHistory(store), {label.image for label in labels}
    files = filter(store.edits.__contains__, disk.files) if is_whole else ()
    added = [Label(file, "", _split_of(file, disk), str(store.file)) for file in files if file not in known]
    edited = []
    for label in [*labels, *added]:
        if not (edit := store.edits.get(label.image)):
            edited.append(label._replace(name=classes.name_now(label.name)))
            continue
        if is_in_conflict(edit, [{"label": label.name}] if label.name else [], classes):
            disk.problems.add(Cause.EDIT_CONFLICT, str(label.image))
        edited += [
            label._replace(name=classes.name_now(o["label"], edit.revision)) for o in edit.objects or ()
        ]
    applied = [label.image for label in [*labels, *added] if label.image in store.edits]
    note_edits(store, disk.root, applied, disk.problems)
    used, renamed = {label.name for label in edited}, set(map(classes.name_now, names))
    return edited, [name for name in classes.classes_now(names, used) if name in used or name in renamed]


def _split_of(file: Path, disk: Disk) -> str:
    named = split_of(*filter(is_plain_split, file.relative_to(disk.root).parts[:-1]))
    return named if named in ("val", "test") else "train"
