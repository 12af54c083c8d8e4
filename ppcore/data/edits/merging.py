"""What a store's changes mean for the labels that the files give now."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.edits.store import Edit, EditStore, Objects

_ROUNDING = 0.05  # pixels by which a label may move as it is written in another format


class ClassHistory:
    """The changes to a set's classes. Each applies to the files' labels, and to the edits before it."""

    def __init__(self, store: EditStore) -> None:
        undone = {change["undo"] for change in store.changes.values() if "undo" in change}
        self.changes = {revision: c for revision, c in store.changes.items() if revision not in undone}
        self.renames = {revision: c for revision, c in self.changes.items() if "rename" in c}
        self.keypoints = [change["keypoint"] for change in self.changes.values() if "keypoint" in change]

    def name_now(self, name: str, since: int = 0) -> str:
        for revision, change in self.renames.items():
            if revision > since and change["rename"] == name:
                name = change["to"]
        return name

    def objects_now(self, objects: Objects, since: int = 0) -> Objects:
        return [each | {"label": self.name_now(each["label"], since)} for each in objects]

    def classes_now(self, of_files: Sequence[str], used: Iterable[str]) -> list[str]:
        names = list(of_files)
        for change in self.changes.values():
            names = [change["to"] if name == change.get("rename") else name for name in names]
            names = [name for name in names if name != change.get("remove")]
            names += [change["add"]] if "add" in change else []
        return list(dict.fromkeys([*names, *sorted(used)]))


def is_in_conflict(edit: Edit, filed: Objects, classes: ClassHistory) -> bool:
    """Whether the label file has changed since the edit, and to something else than the edit."""
    return not (
        _are_same(edit.base, filed)
        or _are_same(classes.objects_now(edit.objects or [], edit.revision), classes.objects_now(filed))
    )


def _are_same(objects: Objects, others: Objects) -> bool:
    def place(each: dict[str, Any]) -> tuple[object, ...]:
        return each["label"], *map(round, each.get("box", ()))

    return objects == others or _is_close(sorted(objects, key=place), sorted(others, key=place))


def _is_close(one: Any, other: Any) -> bool:
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_close(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_is_close, one, other))
    if isinstance(one, int | float) and isinstance(other, int | float):
        return abs(one - other) <= _ROUNDING
    return one == other


def note_edits(store: EditStore, root: Path, applied: Sequence[Path], problems: Problems) -> None:
    """Say what is read from the store, and which of its edits have lost their photo."""
    renames = [f"'{change['rename']}' is '{change['to']}'" for change in ClassHistory(store).renames.values()]
    if told := [f"{len(applied)} photos are edited or accepted"] * bool(applied) + renames:
        problems.add(Cause.EDITED, f"{store.file}: {', '.join(told)}")
    for path in sorted(store.edits.keys() - set(applied)):
        if path.is_relative_to(root) and not path.exists():
            problems.add(Cause.EDITED_IMAGE_GONE, str(path))
