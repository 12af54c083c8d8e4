"""Telling good photos, bad photos and masks apart by the folders that they lie in."""

import os
from collections.abc import Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from ppcore.data.anomaly.images import GOOD
from ppcore.data.classes import listed
from ppcore.data.files.class_names import clean_name
from ppcore.data.files.disk import Disk
from ppcore.data.files.mask_files import MaskFiles, by_photo_stem, looks_like_mask, masks_among
from ppcore.data.files.naming import (
    fold,
    is_plain_split,
    mask_role,
    means_bad,
    means_good,
    split_of,
    topic_of,
)
from ppcore.errors import UserError
from ppcore.media.folders import is_image


class Photo(NamedTuple):
    """What its place says of one photo."""

    path: Path
    kind: str  # `good`, or a kind of defect
    split: str
    mask: Path | None


def read_layout(disk: Disk) -> list[Photo]:
    """The photos of a folder. Those below one called `good` are good, and those in its neighbours are bad."""
    images = list(filter(is_image, disk.files))
    masks = _masks(images, disk)
    if not (photos := [image for image in images if image not in masks]):
        raise UserError(f"{disk.root}: holds no photos. Name a folder of photos of good parts.")
    disk.leave_out(sorted(masks))
    steps = {folder: folder.relative_to(disk.root).parts for folder in {photo.parent for photo in photos}}
    kinds, by_stem = _kinds(disk.root, steps), by_photo_stem(sorted(masks))
    return [
        Photo(photo, kinds[photo.parent], _split(steps[photo.parent]), _mask_of(photo, by_stem))
        for photo in photos
        if photo.parent in kinds
    ]


def _masks(images: Sequence[Path], disk: Disk) -> Set[Path]:
    """A name does not settle it: `solder_mask` may be a kind of defect."""
    called = MaskFiles(disk).all
    samples = {file.parent: file for file in called}  # one of a folder speaks for the rest
    folders = {folder for folder, file in samples.items() if looks_like_mask(file, disk)}
    return {*(file for file in called if file.parent in folders), *masks_among(images, disk)}


def _split(steps: Sequence[str]) -> str:
    return split_of(*(step for step in steps if is_plain_split(step) or means_good(step) or means_bad(step)))


def _kinds(root: Path, steps: Mapping[Path, Sequence[str]]) -> dict[Path, str]:
    """The kind of each folder's photos. Those that lie loose beside `good/` have none."""
    wrappers = Path(os.path.commonpath(list(steps))).relative_to(root).parts
    # Dates, lots' numbers and splits say nothing of what a photo shows.
    names = {folder: list(filter(topic_of, own[len(wrappers) :])) for folder, own in steps.items()}
    good = {folder for folder, own in names.items() if any(map(means_good, own))}
    if len(products := sorted({names[folder][0] for folder in good if not means_good(names[folder][0])})) > 1:
        raise UserError(
            f"{root}: holds the sets of several products ({listed(products)}). Name one of them in --data."
        )
    learnt = {folder for folder, own in names.items() if not own and _split(steps[folder]) == "train"}
    if good or learnt:
        bad = {folder: clean_name(own[-1]) for folder, own in names.items() if own}
        return bad | dict.fromkeys(good | learnt, GOOD)
    told = [name for name in (root.name, *wrappers) if means_good(name) or means_bad(name)]
    if told and means_bad(told[-1]):
        return {folder: clean_name([told[-1], *own][-1]) for folder, own in names.items()}
    topics = {topic_of(own[0]) if own else "" for own in names.values()}
    has_bad = any(means_bad(name) for own in names.values() for name in own)
    if has_bad or (len(topics) > 1 and not told):
        folders = sorted({own[0] for own in names.values() if own})
        raise UserError(
            f"{root}: has the folders {listed(folders)}, and none is called good. Put the photos of good "
            "parts in a folder of that name, or name their folder alone in --data."
        )
    return dict.fromkeys(steps, GOOD)


def _mask_of(photo: Path, by_stem: Mapping[str, Sequence[Path]]) -> Path | None:
    """MVTec AD numbers each kind's photos from 000, so the folders must go together too."""
    masks = by_stem.get(fold(photo.stem), ())
    of_its_kind = (mask for mask in masks if photo.parent.name in (mask.parent.name, mask.parent.parent.name))
    return next(of_its_kind, masks[0] if len(masks) == 1 and mask_role(masks[0].parent.name) else None)
