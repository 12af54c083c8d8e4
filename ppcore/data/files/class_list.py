"""Files that list the classes, one a line."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from ppcore.data.checking.problems import Cause
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk
from ppcore.data.files.json_file import parse_json
from ppcore.data.files.naming import closeness
from ppcore.errors import UserError
from ppcore.media.folders import is_image

PLACEHOLDERS = ("__ignore__", "_background_", "__background__", "background")
"""Entries that tools add to a list. They are classes only if some box has them."""

_NAMES = ("label_list", "labellist", "classes", "class_names", "class_list", "labels", "names", "labelmap")
_RARER_FILES = ("predefined_classes.txt", "classes.csv", "classes.json", "labels.json", "notes.json")
_NUMBERED = (  # each with the number that it starts from
    (0, r"(?P<number>\d{1,6})\s*[\s:,]\s*(?P<name>.+)"),
    (1, r"(?P<number>\d{1,6})\s*([:,]|\. )\s*(?P<name>.+)"),
    (0, r"(?P<name>.*[^\s:,=])\s*[\s:,=]\s*(?P<number>\d{1,6})"),
)


def is_class_list(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in (".names", ".labels") or (suffix == ".txt" and path.stem.lower().strip("_") in _NAMES)


def read_class_list(path: Path, disk: Disk) -> list[str]:
    """The name of each class number. One that stands for no class has an empty name."""
    if path.suffix.lower() == ".json":
        return _json_names(path, disk)
    lines = {number: clean_name(line) for number, line in enumerate(disk.text(path).split("\n"), 1)}
    lines = {number: name for number, name in lines.items() if not name.startswith("# ")}
    names = list(filter(None, lines.values()))
    if bracketed := re.fullmatch(r"(?:names ?[:=] ?)?\[(.+,.+)\]", " ".join(names)):
        return [name for item in bracketed[1].split(",") if (name := item.strip(" '\""))]
    if numbered := _numbered(names):
        return numbered if numbered[0] else _counting_gaps(numbered, f"{path}: it counts from 1", path, disk)
    coloured = [re.fullmatch(r"([^:]+):[\d,]*:[^:]*:[^:]*", name) for name in names]  # CVAT's labelmap.txt
    quoted = [re.fullmatch(r'"(.+)",?', name) for name in names]
    for matches in (coloured, quoted):
        if all(matches):
            return [match[1] for match in matches if match]
    filled = [number for number, name in lines.items() if name]
    inner = {number: name for number, name in lines.items() if filled[0] <= number <= filled[-1]}
    gap = next((number for number, name in inner.items() if not name), None)
    is_double_spaced = len(names) > 2 and not any(list(inner.values())[1::2])
    if gap is None or is_double_spaced:
        return names
    return _counting_gaps(list(inner.values()), f"{path}:{gap}: the line is empty", path, disk)


def _numbered(lines: list[str]) -> list[str] | None:
    """Such as `0 cat`, `1: cat` or `cat,0`, in any order. But `size 0` and `size 1` are names."""
    for first, pattern in _NUMBERED:
        matches = [match for line in lines if (match := re.fullmatch(pattern, line))]
        names = {int(match["number"]): match["name"].strip("'\",") for match in matches}
        is_plain = pattern == _NUMBERED[0][1] or len(set(names.values())) == len(lines) > 1
        if lines and is_plain and sorted(names) == list(range(first, first + len(lines))):
            return [""] * first + [names[number] for number in sorted(names)]
    return None


def _counting_gaps(names: list[str], place: str, path: Path, disk: Disk) -> list[str]:
    """labelImg counts an empty line, and people do not. The numbers that the rows use tell which it was."""
    files = [file for file in disk.files if file.suffix.lower() == ".txt" and not is_class_list(file)]
    near = [file for file in files if file.is_relative_to(path.parent)] or files
    rows = re.compile(rb"^\W*(\d{1,6})[ \t,;]+[\d.]*\.\d", re.MULTILINE)
    used = {int(number) for file in near for number in rows.findall(disk.read(file).replace(b"\0", b""))}
    gaps = {number for number, name in enumerate(names) if not name}
    if used & gaps or max(used, default=0) <= min(gaps):
        return list(filter(None, names))
    disk.problems.add(Cause.CLASS_GAP, place)
    return names


def _json_names(path: Path, disk: Disk) -> list[str]:
    """A list of names, names by number, numbers by name, or Label Studio's `categories`. Else nothing."""
    document: Any = None
    with suppress(UserError, KeyError, TypeError, ValueError):
        document = parse_json(disk.text(path), path)
        if isinstance(document, dict) and "categories" in document:
            document = {each["id"]: each["name"] for each in document["categories"]}
        if isinstance(document, dict):
            is_by_name = all(isinstance(value, int) for value in document.values())
            pairs = (pair[::-1] if is_by_name else pair for pair in document.items())
            by_number = {int(number): name for number, name in pairs}
            document = [by_number[number] for number in range(len(by_number))]
    is_list = isinstance(document, list) and all(isinstance(name, str) and name.strip() for name in document)
    return list(map(clean_name, document)) if is_list else []


class ClassLists:
    """All the class lists in a set. labelImg leaves one in each folder, and they may differ."""

    def __init__(self, disk: Disk, for_numbers: bool = False) -> None:
        """Labels that are only numbers need names so much that rarer files are tried too."""
        files = list(filter(is_class_list, disk.files))
        if for_numbers and not files:
            files = [file for file in disk.files if file.name.lower() in _RARER_FILES]
        lists = {file: read_class_list(file, disk) for file in files}
        self.lists = {file: names for file, names in lists.items() if names and not lists_files(names)}
        self._nearest: dict[Path, list[str] | None] = {}

    def all_names(self) -> list[str] | None:
        """Every name, in the order of the topmost list."""
        files = sorted(self.lists, key=lambda file: (len(file.parts), file.stem != "label_list"))
        return list(dict.fromkeys(name for file in files for name in self.lists[file] if name)) or None

    def nearest(self, folder: Path) -> list[str] | None:
        """The list that the class numbers in `folder` refer to."""
        if self.lists and folder not in self._nearest:
            rank = {file: closeness(folder, file.parent)[:3] for file in self.lists}
            first, *others = (file for file in self.lists if rank[file] == max(rank.values()))
            if rival := next((file for file in others if self.lists[file] != self.lists[first]), None):
                raise UserError(
                    f"{first} and {rival.name} number the classes differently. Remove one of them."
                )
            self._nearest[folder] = self.lists[first]
        return self._nearest.get(folder)


def lists_files(lines: list[str]) -> bool:
    first = Path(next(filter(None, lines)).split()[0])
    return is_image(first) or first.suffix.lower() in (".xml", ".txt", ".json")
