"""The sets of good and bad parts that a config can name, and their check."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ppcore.config import register
from ppcore.data.anomaly.images import GOOD, InspectedImages
from ppcore.data.anomaly.layout import Photo, read_layout
from ppcore.data.checking.cache import probe_with_cache
from ppcore.data.checking.checked import CheckedSet
from ppcore.data.checking.probe import ImageProbe
from ppcore.data.checking.problems import Cause, Problems
from ppcore.data.checking.stray_images import note_unread_images, note_unused_images
from ppcore.data.classification.images import classed_image
from ppcore.data.dataset import LabelledImage
from ppcore.data.files.archive import is_archive, unpack_to_cache
from ppcore.data.files.disk import Disk
from ppcore.data.files.naming import means_good
from ppcore.data.files.survey import survey_folder
from ppcore.data.several import as_list
from ppcore.data.splits.holdout import SplitBy
from ppcore.data.splits.images import related_groups, with_validation
from ppcore.errors import UserError, is_too_many
from ppcore.files import absolute

INSPECTOR = "quick_anomaly"
"""The shipped config that learns these sets."""

GOOD_AND_BAD = "good and bad parts"
LEAST_PHOTOS = 3


@register
@dataclass(frozen=True)
class AnomalyFolder:
    """A folder of photos of good parts, or `good/` beside folders of bad ones, or MVTec AD's layout.

    Args:
        path: The set's folder or archive. With several of these, the sets add up.
        split: `train` has good photos alone. `val` has the bad ones, and good ones that `train` lacks.
            `unseen` is every photo that the model was not fitted on.
        split_by: What stays on one side of a split, as for a `LabelledFolder`.
    """

    __shared__ = ("split_by",)

    path: str | Sequence[str]
    split: Literal["train", "val", "test", "all", "unseen"] = "train"
    split_by: SplitBy = "auto"

    def __post_init__(self) -> None:
        if not as_list(self.path):
            raise ValueError("path is an empty list. Name a folder.")

    def check(self) -> CheckedSet:
        return check_parts(as_list(self.path), self.split_by)


def holds_good_parts(paths: Iterable[Path]) -> bool:
    """Whether these sets have a folder called good, no boxes, and too few bad photos for a classifier."""
    try:
        disks = [_disk_of(path, Problems()) for path in paths]
        folders = (
            each.relative_to(disk.root.parent) for disk in disks for each in {f.parent for f in disk.files}
        )
        if not any(means_good(name) for folder in folders for name in folder.parts):
            return False
        photos = [photo for disk in disks for photo in read_layout(disk) if photo.split in ("train", "")]
    except UserError:
        return False
    are_most = 3 * sum(photo.kind == GOOD for photo in photos) > 2 * len(photos)
    return are_most and not any(_has_boxes(disk.root) for disk in disks)


def _has_boxes(root: Path) -> bool:
    found = survey_folder(Disk(root, Problems()))
    return bool(found.coco or found.descriptions or found.of_tools or (found.labels and not found.masks))


def check_parts(paths: Iterable[Path | str], split_by: SplitBy = "auto") -> CheckedSet:
    """Read the sets, add them up, and split them. Faults come back as problems."""
    places, problems = list({absolute(path).resolve(): absolute(path) for path in paths}.values()), Problems()
    photos: list[Photo] = []
    probes: dict[str, ImageProbe] = {}
    try:
        disks = [_disk_of(place, problems) for place in places]
        for disk in disks:
            photos += _readable_photos(disk, probes)
    except UserError as error:
        problems.add(Cause.UNUSABLE, str(error))
        return CheckedSet(places[0], "unknown", {}, problems)
    root = Path(os.path.commonpath([disk.root for disk in disks]))
    splits = _split(root, _without_copies(photos, probes, problems, split_by), probes, problems, split_by)
    joined = [(disk.root, ()) for disk in disks] if disks[1:] else []
    return CheckedSet(root, GOOD_AND_BAD, {**splits}, problems, lambda: probes, joined)


def _disk_of(path: Path, problems: Problems) -> Disk:
    if not path.exists():
        raise UserError(f"{path}: does not exist. Check the path of the data.")
    if not (place := unpack_to_cache(path) if is_archive(path) else path).is_dir():
        raise UserError(f"{path}: is one file. Name a folder of photos of good parts, or an archive of one.")
    return Disk(absolute(place), problems)


def _readable_photos(disk: Disk, probes: dict[str, ImageProbe]) -> list[Photo]:
    """Those that can be decoded, each with its mask if that fits it. It adds to `probes`."""
    note_unread_images(disk)
    photos, problems, kept = read_layout(disk), disk.problems, []
    note_unused_images({photo.path for photo in photos}, disk)
    files = [file for photo in photos for file in (photo.path, photo.mask) if file]
    outcomes = probe_with_cache(files, disk, "parts")
    for path, probe in outcomes.items():
        if isinstance(probe, ImageProbe):
            probes[path] = probe
        else:
            problems.add(Cause.UNREADABLE_IMAGE, probe)
    for photo in (photo for photo in photos if str(photo.path) in probes):
        mask = probes.get(str(photo.mask))
        if mask and (size := _size(mask)) != (own := _size(probes[str(photo.path)])):
            problems.add(Cause.MISFIT_MASK, f"{photo.mask}: is {size[1]}x{size[0]}, not {own[1]}x{own[0]}")
            mask = None
        kept.append(photo if mask else photo._replace(mask=None))
    if is_too_many(skipped := len(photos) - len(kept), len(photos)) or not kept:
        problems.add(Cause.TOO_MUCH_SKIPPED, f"{skipped} of the {len(photos)} images in {disk.root}")
    return kept


def _size(probe: ImageProbe) -> tuple[int, int]:
    return probe.facts.height, probe.facts.width


def _without_copies(
    photos: Sequence[Photo], probes: Mapping[str, ImageProbe], problems: Problems, split_by: SplitBy
) -> list[Photo]:
    """Of files with the same bytes, a bad one is kept before a good one, and a scored one before the rest.

    Likeness proves nothing here: under a fixed camera, a bad part looks much like a good one.
    """
    first: dict[object, Photo] = {}
    for photo in sorted(photos, key=lambda photo: (photo.kind == GOOD, photo.split not in ("val", "test"))):
        kept = first.setdefault((probes[str(photo.path)].digest, split_by == "given" and photo.split), photo)
        if kept is not photo:
            is_leak = kept.split != photo.split
            same_kind = Cause.LEAK_LEFT_OUT if is_leak else Cause.REPEATED_IMAGE
            cause = same_kind if kept.kind == photo.kind else Cause.TWO_CLASSES
            problems.add(cause, f"{photo.path} is the same as {kept.path}")
    return sorted(first.values())


def _split(
    root: Path,
    photos: Sequence[Photo],
    probes: Mapping[str, ImageProbe],
    problems: Problems,
    split_by: SplitBy,
) -> dict[str, InspectedImages]:
    """Bad photos are never learnt, so they are scored. Without a val, test is: no checkpoint is chosen."""
    names = [GOOD, *sorted({photo.kind for photo in photos} - {GOOD})]
    has_val = any(photo.split == "val" for photo in photos)
    sides: dict[str, list[LabelledImage]] = {"train": [], "val": [], "test": []}
    for photo in photos:
        probe, is_learnt = probes[str(photo.path)], photo.kind == GOOD and photo.split not in ("val", "test")
        side = "train" if is_learnt else "test" if photo.split == "test" and has_val else "val"
        sides[side].append(classed_image(photo.path, probe.digest, _size(probe), names.index(photo.kind)))
    masks = {photo.path: photo.mask for photo in photos if photo.mask}
    whole = replace(InspectedImages.of([], names), masks=masks)
    train, val = (replace(whole, images=sides[side]) for side in ("train", "val"))
    if len(val) and val.is_bad.all() and len(train) > LEAST_PHOTOS:
        made = with_validation(root, {"train": train}, probes, problems, split_by)
        if len(made["train"]) >= LEAST_PHOTOS and "val" in made:
            sides |= {"train": [*made["train"].images], "val": [*made["val"].images, *val.images]}
    scenes = related_groups({"train": replace(whole, images=sides["train"])}, probes) if len(train) else []
    whole = replace(whole, groups={path: number for number, paths in enumerate(scenes) for path in paths})
    return {side: replace(whole, images=images) for side, images in sides.items() if images}
