"""Files that list the classes, one a line."""

import re
from pathlib import Path

from ppcore.data.detection.annotations import clean_name
from ppcore.data.detection.disk import Disk
from ppcore.data.detection.naming import closeness, is_image
from ppcore.errors import UserError

PLACEHOLDERS = ("__ignore__", "_background_", "__background__", "background")
"""Entries that tools add to a list. They are classes only if some box has them."""

_NAMES = ("label_list", "labellist", "classes", "class_names", "class_list", "labels", "names", "labelmap")


def is_class_list(path: Path) -> bool:
    suffix = path.suffix.lower()
    return suffix in (".names", ".labels") or (suffix == ".txt" and path.stem.lower().strip("_") in _NAMES)


def read_class_list(path: Path, disk: Disk) -> list[str]:
    names = [name for line in disk.text(path).split("\n") if (name := clean_name(line))]
    names = [name for name in names if not name.startswith("# ")]
    numbered = [re.fullmatch(rf"{index}\s*[\s:,]\s*(.+)", name) for index, name in enumerate(names)]
    coloured = [re.fullmatch(r"([^:]+):[\d,]*:[^:]*:[^:]*", name) for name in names]  # CVAT's labelmap.txt
    quoted = [re.fullmatch(r'"(.+)",?', name) for name in names]
    for matches in (numbered, coloured, quoted):
        if all(matches):
            return [match[1] for match in matches if match]
    return names


class ClassLists:
    """All the class lists in a set. labelImg leaves one in each folder, and they may differ."""

    def __init__(self, disk: Disk) -> None:
        lists = {file: read_class_list(file, disk) for file in disk.files if is_class_list(file)}
        self.lists = {file: names for file, names in lists.items() if names and not lists_files(names)}
        self._nearest: dict[Path, list[str] | None] = {}

    def all_names(self) -> list[str] | None:
        """Every name, in the order of the topmost list."""
        files = sorted(self.lists, key=lambda file: (len(file.parts), file.stem != "label_list"))
        return list(dict.fromkeys(name for file in files for name in self.lists[file])) or None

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
    first = Path(lines[0].split()[0])
    return is_image(first) or first.suffix.lower() in (".xml", ".txt", ".json")
