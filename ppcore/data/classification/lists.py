"""PaddleClas's lists, and tables like them: on each line an image's path, and its class by number or name."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ppcore.data.checking.problems import Cause
from ppcore.data.classification.folders import Label
from ppcore.data.classification.tables import Row, read_table
from ppcore.data.files.class_list import is_class_list, lists_files, read_class_list
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk
from ppcore.data.files.lists import list_lines
from ppcore.data.files.naming import SPLIT_WORDS, UNSPLIT, split_of, words
from ppcore.errors import UserError
from ppcore.media.image import IMAGE_SUFFIXES

_TABLES = (".txt", ".csv", ".tsv")
_LIST_WORDS = {"list", "label", "labels", "annotations", "gt", *SPLIT_WORDS}
_TABLE_WORDS = {"annotation", "classes", "data", "dataset", "metadata", "split", "splits", "truth"}
_IMAGE = "|".join(map(re.escape, sorted(IMAGE_SUFFIXES)))
_ROW = re.compile(rf"[\s,;]*(.*?(?:{_IMAGE}))[\"']?(?:[\s,;|\uff0c]+(.*?))?[\s,;]*", re.IGNORECASE)
_ANOTHER_FILE = re.compile(rf"({_IMAGE}|\.xml|\.json|\.txt)$", re.IGNORECASE)
_NUMBER = re.compile(r"(\d{1,9})(\.0*)?", re.ASCII)
_NUMBERED_NAME = re.compile(r"(\d{1,9})\s*[\s:,;]\s*(.+)", re.ASCII)
_SEVERAL_VALUES = re.compile(r"[\d.]+([\s,;]+[\d.]+)+|.*\t.*|[^,]*,\S.*|.*;.*")


def find_lists(disk: Disk) -> list[Path]:
    """The topmost lists, one for each split. A licence that names every image is not one."""
    tables = [file for file in disk.files if file.suffix.lower() in _TABLES]
    files = [file for file in tables if _is_list(file, disk)]
    by_split: dict[str, Path] = {}
    for file in sorted(files, key=lambda file: (len(file.parts), len(file.name))):
        by_split.setdefault(_split_of(file, disk), file)
    if "train" in by_split:  # these would restate it
        by_split = {split: file for split, file in by_split.items() if split not in (UNSPLIT, "trainval")}
    for file in files:
        if file not in by_split.values():
            disk.problems.add(Cause.UNUSED_LABELS, str(file))
    return list(by_split.values())


def read_lists(files: Sequence[Path], disk: Disk) -> tuple[list[Label], list[str]]:
    """The labels, and the classes in order if they are numbered."""
    labels = [label for file in files for label in _read_list(file, disk)]
    numbers = [int(found[1]) for label in labels if (found := _NUMBER.fullmatch(label.name))]
    if not labels or len(numbers) < len(labels):
        return labels, []
    if class_list := _class_list(files[0].parent, disk):
        names = _numbered_names(class_list, disk)
    else:
        names = _names_from_folders(labels, numbers, disk)
    named = []
    for label, number in zip(labels, numbers, strict=True):
        if number in names:
            named.append(label._replace(name=names[number]))
        else:
            known = f"{class_list} numbers its classes from {min(names)} to {max(names)}"
            disk.problems.add(Cause.UNKNOWN_CLASS, f"{label.origin}: the class is {number}, but {known}")
    return named, list(dict.fromkeys(names[number] for number in sorted(names)))


def _split_of(file: Path, disk: Disk) -> str:
    return disk.split_of(file.parent, file.stem)


def _is_list(file: Path, disk: Disk) -> bool:
    """Under a vaguer name, it takes a header to show that the rows give classes."""
    own = set(words(file.stem))
    if own & _LIST_WORDS:
        return _gives_classes(file, disk)
    return bool(own & _TABLE_WORDS and read_table(file, _head(file, disk), disk))


def _head(file: Path, disk: Disk) -> str:
    head = disk.read(file)[:65536].replace(b"\0", b"").decode(errors="replace")
    return "\n".join(head.lstrip("\ufeff\ufffd").splitlines()).replace('"', "")


def _gives_classes(file: Path, disk: Disk) -> bool:
    head = _head(file, disk)
    lines = [row.line for row in read_table(file, head, disk)] or head[:4096].split("\n")
    row = next(filter(None, map(_ROW.fullmatch, lines)), None)
    return bool(row and row[2] and not _ANOTHER_FILE.search(row[2]))


def _read_list(file: Path, disk: Disk) -> Iterator[Label]:
    own_split, has_begun = _split_of(file, disk), False
    rows = read_table(file, disk.text(file), disk) or [Row(*line) for line in list_lines(file, disk)]
    if unknown := next((row for row in rows if row.split and not split_of(row.split)), None):
        disk.problems.add(Cause.UNREAD_SPLIT, f"{file}:{unknown.number}: the split is '{unknown.split}'")
    folders = disk.folders_in(file.parent)
    homes = {split: [f for f in folders if split_of(f.name) == split] for split in SPLIT_WORDS.values()}
    for number, line, stated in rows:
        split = split_of(stated) or own_split
        # ImageNet's paths start in the split's folder.
        bases = [file.parent, *homes.get(own_split or split, ()), disk.root]
        origin, row = f"{file}:{number}", _ROW.fullmatch(line)
        if not (row or has_begun):  # a title, or the columns' names
            continue
        has_begun, written = True, (row and row[2]) or ""
        quoted = re.fullmatch(r'"([^"]*)"', written)
        if not (row and (name := clean_name(quoted[1] if quoted else written))):
            disk.problems.add(Cause.BAD_ANNOTATION, f"{origin}: is not an image's path and then its class")
        elif not quoted and _SEVERAL_VALUES.fullmatch(written):
            place = f"{origin}: has several values after the path, and an image takes one class"
            disk.problems.add(Cause.BAD_ANNOTATION, place)
        else:
            yield Label(disk.locate(bases, row[1], origin, own_split or split), name, split, origin)


def _class_list(folder: Path, disk: Disk) -> Path | None:
    """Such as `label_list.txt`, `flowers102_label_list.txt` or PaddleX's `label.txt`."""
    names = {}
    for file in dict.fromkeys([*disk.files_in(folder), *disk.files_in(disk.root)]):
        is_named_so = file.suffix.lower() == ".txt" and {"label", "labels", "classes"} & set(words(file.stem))
        lines = read_class_list(file, disk) if is_named_so or is_class_list(file) else []
        if lines and not (lists_files(lines) or _gives_classes(file, disk)):
            names[file] = lines
    first = next(iter(names), None)
    if first and (rival := next((file for file in names if names[file] != names[first]), None)):
        raise UserError(f"{first} and {rival.name} number the classes differently. Remove one of them.")
    return first


def _numbered_names(file: Path, disk: Disk) -> dict[int, str]:
    """By the number that each line starts with, or else by its place from 0."""
    rows = [_NUMBERED_NAME.fullmatch(line) for _, line in list_lines(file, disk)]
    stated = {int(row[1]): clean_name(row[2]) for row in rows if row}
    is_numbered = len(stated) == len(rows) and max(stated) - min(stated) < len(stated) and min(stated) <= 1
    return stated if is_numbered else dict(enumerate(read_class_list(file, disk)))


def _names_from_folders(labels: Sequence[Label], numbers: Sequence[int], disk: Disk) -> dict[int, str]:
    """Each number's folder, if it has one to itself. Otherwise the numbers are the names."""
    homes = defaultdict(set)
    for label, number in zip(labels, numbers, strict=True):
        homes[number].add(clean_name(label.image.parent.name))
    names = {number: min(folders) for number, folders in homes.items() if len(folders) == 1}
    if len(set(names.values())) == len(homes) > 1:
        return names
    disk.problems.add(Cause.UNNAMED_CLASSES, str(disk.root))
    return {number: str(number) for number in homes}
