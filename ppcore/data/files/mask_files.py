"""Telling the pictures that are masks from those that are photos."""

import io
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import Image

from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import MASK_SUFFIX, fold, mask_role
from ppcore.errors import UserError
from ppcore.media.folders import is_image

_MOST_COLOURS = 32


class MaskFiles:
    """The pictures that their folders or names call masks. Any but PNGs must look the part too."""

    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        by_role: dict[str, list[Path]] = {"objects": [], "classes": [], "either": []}
        looks: dict[tuple[Path, str], bool] = {}  # the first of a folder speaks for the rest
        for file in disk.files:
            if is_image(file) and (role := _role(file, disk)):
                if (kind := (file.parent, file.suffix.lower())) not in looks:
                    looks[kind] = kind[1] == ".png" or looks_like_mask(file, disk)
                by_role[role] += [file] * looks[kind]
        self.all = [file for files in by_role.values() for file in files]
        self.of_objects = by_role["objects"]
        self.files = self.of_objects or by_role["either"] or by_role["classes"]
        self.classes = by_photo_stem(by_role["classes"] + (by_role["either"] if self.of_objects else []))

    def are_labels(self) -> bool:
        """Whether most are named after a photo, which the pictures of a class called `mask` are not."""
        masks = set(self.all)
        stems = {fold(file.stem) for file in self.disk.files if is_image(file) and file not in masks}
        return 2 * len(by_photo_stem(self.files).keys() & stems) > len(by_photo_stem(self.files))


def looks_like_mask(file: Path, disk: Disk) -> bool:
    """Whether a picture has only a few colours, or is nearly all black and white."""
    try:
        with Image.open(io.BytesIO(disk.read(file))) as picture:
            sample = picture.resize((64, 64), Image.Resampling.NEAREST).convert("RGB")
    except (UserError, OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False
    pixels = np.asarray(sample)
    is_extreme = (pixels.max(axis=2) < 16) | (pixels.min(axis=2) > 239)
    return bool(sample.getcolors(_MOST_COLOURS) or is_extreme.mean() > 0.9)


def masks_among(images: Sequence[Path], disk: Disk) -> list[Path]:
    """The masks that lie beside a photo of their name."""
    masks = []
    for namesakes in by_photo_stem(images).values():
        for files in (own for own in _by_folder(namesakes) if len(own) > 1):
            flat = [file for file in files if looks_like_mask(file, disk)]
            masks += flat if len(flat) < len(files) else []
    return masks


def _by_folder(files: Sequence[Path]) -> list[list[Path]]:
    return [list(own) for _, own in groupby(sorted(files, key=lambda f: f.parent), lambda f: f.parent)]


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
