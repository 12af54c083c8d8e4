"""Telling the PNGs that are masks from those that are photos."""

from collections.abc import Sequence
from pathlib import Path

from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import MASK_SUFFIX, fold, mask_role
from ppcore.media.folders import is_image


class MaskFiles:
    """The PNGs that their folders or names call masks."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        by_role: dict[str, list[Path]] = {"objects": [], "classes": [], "either": []}
        for file in disk.files:
            if file.suffix.lower() == ".png" and (role := _role(file, disk)):
                by_role[role].append(file)
        self.all = [file for files in by_role.values() for file in files]
        self.of_objects = by_role["objects"]
        self.files = self.of_objects or by_role["either"]
        self.classes = by_photo_stem(by_role["classes"] + by_role["either"] if self.of_objects else [])

    def are_labels(self) -> bool:
        """Whether most are named after a photo, which the pictures of a class called `mask` are not."""
        masks = set(self.all)
        stems = {fold(file.stem) for file in self.disk.files if is_image(file) and file not in masks}
        return 2 * len(by_photo_stem(self.files).keys() & stems) > len(by_photo_stem(self.files))


def _role(file: Path, disk: Disk) -> str:
    folders = file.parent.parts[len(disk.root.parts) :][::-1]
    if ending := MASK_SUFFIX.search(file.stem):
        folders = (ending[0], *folders)
    return next(filter(None, map(mask_role, folders)), "").removeprefix("photos")


def by_photo_stem(files: Sequence[Path]) -> dict[str, list[Path]]:
    index: dict[str, list[Path]] = {}
    for file in files:
        index.setdefault(fold(MASK_SUFFIX.sub("", file.stem)), []).append(file)
    return index
