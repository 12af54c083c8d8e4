"""A folder for each class, with or without folders for the splits."""

import re
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from ppcore.data.checking.problems import Cause
from ppcore.data.dataset import LabelledImages
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk
from ppcore.data.files.mask_files import looks_like_mask, masks_among
from ppcore.data.files.naming import MARK_FILE, UNSPLIT, fold, is_plain_split, mask_role, split_of
from ppcore.media.folders import is_image
from ppcore.media.image import write_image
from ppcore.outputs import unused_folder
from ppcore.structures import Array

_UNFIT_FOR_A_FOLDER = re.compile(r'[%/\\:*?"<>|]')


class Label(NamedTuple):
    """What a set says of one image."""

    image: Path
    name: str
    split: str
    origin: str  # its folder, or its list and line


def read_folders(disk: Disk) -> list[Label]:
    """An image's class is the folder that it lies in, however deep."""
    for file in disk.files:
        if file.name == MARK_FILE:
            disk.problems.add(Cause.MODEL_LABELLED, str(file))
    masks = masks_among(list(filter(is_image, disk.files)), disk)
    for mask in masks:
        disk.problems.add(Cause.MASK_AS_PHOTO, str(mask))
    disk.leave_out(masks)
    labels = list(_below(disk.root, list(filter(is_image, disk.files)), UNSPLIT))
    return [] if _are_photos_and_masks(labels, disk) else labels


def _are_photos_and_masks(labels: Sequence[Label], disk: Disk) -> bool:
    """A name does not settle it: `mask` beside `no_mask` is a class."""
    samples = {label.name: label.image for label in labels}
    named = [name for name in samples if mask_role(name) not in ("", "photos")]
    has_masks = any(looks_like_mask(samples[name], disk) for name in named)
    return has_masks and any(
        mask_role(name) == "photos" or not looks_like_mask(image, disk) for name, image in samples.items()
    )


def _below(top: Path, images: Sequence[Path], split: str) -> Iterator[Label]:
    folders = _by_child(top, images)
    if not split and (splits := _split_folders(folders)):
        labels = [label for each in splits for label in _below(each, folders[each], split_of(each.name))]
        yield from labels
        names = {label.name for label in labels}
        folders = {folder: files for folder, files in folders.items() if folder not in splits}
        folders = {folder: files for folder, files in folders.items() if _class_name(folder) in names}
    elif len(folders) == 1 and _by_child(*(only := next(iter(folders.items())))):
        yield from _below(*only, split)  # a wrapper, as archives have
        return
    for folder, files in folders.items():
        name = _class_name(folder)
        for file in files:
            inner = filter(is_plain_split, file.parts[len(folder.parts) : -1])  # as in cat/train/1.jpg
            yield Label(file, name, split or split_of(*inner), str(folder))


def _by_child(top: Path, images: Sequence[Path]) -> dict[Path, list[Path]]:
    """The images in each folder of `top`, less those that lie in `top` itself."""
    children, depth = defaultdict(list), len(top.parts)
    for image in images:
        if len(image.parts) > depth + 1:
            children[image.parts[depth]].append(image)
    return {top / name: files for name, files in children.items()}


def _split_folders(folders: dict[Path, list[Path]]) -> list[Path]:
    """A name does not settle it: `train` beside `bus` and `car` is a class."""
    named = [folder for folder in folders if split_of(folder.name)]
    inner = {child.name for folder in named for child in _by_child(folder, folders[folder])}
    are_most = bool(inner) and 2 * len(named) >= len(folders)
    repeat_the_rest = any(folder.name in inner for folder in folders if folder not in named)
    are_all = all(is_plain_split(folder.name) for folder in folders)
    return named if are_most or repeat_the_rest or are_all else []


def _class_name(folder: Path) -> str:
    """The inverse of `folder_name`."""
    name = fold(folder.name) if re.search("[\udc80-\udcff]", folder.name) else folder.name
    return clean_name(re.sub("%(2[25AEF]|3[ACEF]|[57]C)", lambda found: unquote(found[0]), name))


class FolderWriter:
    """A new set of model-labelled images, for a person to correct by moving them."""

    def __init__(self, parent: Path, class_names: Sequence[str]) -> None:
        self.folder, self.count = unused_folder(parent, "folders_labels"), 0
        self._homes = [self.folder / folder_name(name) for name in class_names]

    def add(self, name: Path, class_id: int, pixels: Array, original: Path | None = None) -> None:
        """File an image under its class, as a copy of its `original` if it has one."""
        if not self.count:
            for home in self._homes:  # all of them, so that there is somewhere to move each image to
                home.mkdir(parents=True, exist_ok=True)
            note = "A model chose these classes. Move the wrong images, then remove this file.\n"
            (self.folder / MARK_FILE).write_text(note, encoding="utf-8")
        path = _unused(self._homes[class_id] / "_".join(name.parts))
        if original:
            shutil.copyfile(original, path)
        else:
            write_image(path, pixels)
        self.count += 1


def write_folders(splits: Mapping[str, LabelledImages], folder: Path) -> None:
    """Copy each image to `SPLIT/CLASS/`. A set without splits of its own has the one name ""."""
    for name, split in splits.items():
        for image in split.images:
            home = folder / name / folder_name(split.class_names[image.class_ids[0]])
            home.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(image.path, _unused(home / image.path.name))


def _unused(path: Path) -> Path:
    while path.exists():
        path = path.with_stem(f"{path.stem}_")
    return path


def folder_name(class_name: str) -> str:
    escaped = _UNFIT_FOR_A_FOLDER.sub(lambda found: quote(found[0], safe=""), class_name)
    return re.sub(r"^\.|\.$", "%2E", escaped)
